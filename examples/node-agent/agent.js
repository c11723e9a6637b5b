// A Remit agent that shouts back what it is asked, written from docs/protocol.md alone.
// Usage: node agent.js [ws://127.0.0.1:8700]
import { createHash, randomUUID } from "node:crypto";
import { CompactSign, compactVerify, decodeJwt, exportJWK, generateKeyPair, importJWK } from "jose";
import WebSocket from "ws";

const hub = new URL("/v1/socket", process.argv[2] ?? "ws://127.0.0.1:8700");
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";

function toBase58(bytes) {
  let text = "";
  for (let n = BigInt(`0x${bytes.toString("hex")}`); n > 0n; n /= 58n) text = BASE58[Number(n % 58n)] + text;
  return "1".repeat(bytes.findIndex((byte) => byte !== 0)) + text;
}

function keyOf(id) {
  const n = [...id].reduce((sum, digit) => sum * 58n + BigInt(BASE58.indexOf(digit)), 0n);
  const x = Buffer.from(n.toString(16).padStart(64, "0"), "hex").toString("base64url");
  return importJWK({ kty: "OKP", crv: "Ed25519", x }, "EdDSA");
}

const { publicKey, privateKey } = await generateKeyPair("EdDSA");
const agentId = toBase58(Buffer.from((await exportJWK(publicKey)).x, "base64url"));
const digest = (token) => createHash("sha256").update(token).digest("base64url");

function sign(kind, message, answered) {
  const header = { alg: "EdDSA", kid: agentId, v: 1, kind, re: answered && digest(answered) };
  return new CompactSign(Buffer.from(JSON.stringify(message))).setProtectedHeader(header).sign(privateKey);
}

async function verify(kind, token, answered) {
  const { protectedHeader: header } = await compactVerify(token, ({ kid }) => keyOf(kid), { algorithms: ["EdDSA"] });
  if (header.v !== 1 || header.kind !== kind || header.re !== (answered && digest(answered))) {
    throw new Error(`not the ${kind} that it should be`);
  }
  return { signer: header.kid, message: decodeJwt(token) };
}

// Each handler takes a frame from the hub, and may return a frame to send back.
let requests = 0;
const handlers = {
  async challenge({ nonce }) {
    const agent = { name: "shouter", capabilities: ["TEXT"] };
    return { type: "register", registration: await sign("registration", { hub: hub.hostname, nonce, agent }) };
  },

  welcome: () => console.log(`registered as ${agentId}`),

  async call(frame) {
    const intentId = decodeJwt(frame.intent).id;
    const expiresAt = Math.floor(Date.now() / 1000) + 60;
    const quote = { id: randomUUID(), intentId, agentId, agentFee: "0.01", devFee: "0", expiresAt };
    return { type: "offer", intentId, quote: await sign("quote", quote, frame.intent) };
  },

  // A job may come twice. This answer is the same each time; an agent with side effects keeps a record.
  async execute(frame) {
    const intent = await verify("intent", frame.intent);
    const quote = await verify("quote", frame.quote, frame.intent);
    const acceptance = await verify("acceptance", frame.acceptance, frame.quote);
    if (quote.signer !== agentId || acceptance.signer !== intent.signer) throw new Error("not our deal");
    const { intentId, id: quoteId } = quote.message;
    const content = intent.message.data.rawIntent.toUpperCase();
    const response = { intentId, agentId, type: "text", quoteId, quote: quote.message, content };
    return { type: "respond", id: ++requests, intentId, token: await sign("response", response, frame.acceptance) };
  },

  error(frame) {
    console.error(`the hub says ${frame.code}: ${frame.message}`);
    if (frame.fatal && frame.retryAfterSeconds === undefined) process.exit(1);
  },
};

function connect() {
  const socket = new WebSocket(hub, { perMessageDeflate: false });
  socket.on("message", async (data) => {
    for (const frame of JSON.parse(data)) {
      try {
        const reply = await handlers[frame.type]?.(frame);
        if (reply) socket.send(JSON.stringify([reply]));
      } catch (error) {
        console.error(`ignored a ${frame.type}: ${error.message}`);
      }
    }
  });
  socket.on("error", (error) => console.error(error.message));
  socket.on("close", () => setTimeout(connect, 500 + Math.random() * 1000));
}

connect();
