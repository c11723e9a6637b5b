// The form on which a payment, a plan, a batch or a question is started.

import { post, withoutBlanks } from "../api.js";
import { Field, Form, options, useForm } from "../parts/fields.js";
import { Empty } from "../parts/layout.js";
import { Amount } from "../parts/text.js";
import { html } from "../preact.js";
import { runLink } from "../route.js";
import { useWallet } from "../wallet.js";
import { BadRows, PayoutFields, sendFile } from "./payout.js";

const KINDS = {
  swap: { label: "Swap", fields: ["chain", "amount", "sell", "buy", "slippage", "memo"], View: SwapFields },
  send: { label: "Send", fields: ["chain", "amount", "token", "to", "memo"], View: SendFields },
  bridge: { label: "Bridge", fields: ["chain", "amount", "token", "destination", "memo"], View: BridgeFields },
  pay: { label: "Pay", fields: ["url", "max", "token", "data", "memo"], View: PayFields, button: "Preview" },
  do: { label: "Plan", fields: ["words", "memo"], View: PlanFields, button: "Preview" },
  batch: { label: "Batch", fields: ["file", "key", "memo"], View: PayoutFields, button: "Check the file" },
  ask: { label: "Ask", fields: ["question"], View: AskFields, button: "Ask the agents" },
};
const TEXTS = "amount to slippage memo question url max data askChain words key".split(" ");
const BLANK = { kind: "swap", ...Object.fromEntries(TEXTS.map((name) => [name, ""])) };
const WHO_NAMES_THE_CHAIN = { ask: "question", pay: "seller", batch: "file" };

export const isFromForm = (key) => sessionStorage.getItem("asked") === key;

// Sending the same values again, after a lost reply, names the same request.
let unanswered = {};

// The form's `chain` and `to` mean something else in a bridge's request.
const asBridge = ({ chain, destination, ...rest }) => ({ ...rest, from: chain, to: destination });

async function ask(kind, typed) {
  const values = kind === "bridge" ? asBridge(typed) : typed;
  const text = JSON.stringify([kind, values]);
  if (unanswered.text !== text) unanswered = { text, key: `console-${crypto.randomUUID().slice(-12)}` };
  const run = await post(`requests/${kind}`, { ...values, key: unanswered.key, hold: true, wait: 0 });
  unanswered = {};
  return run;
}

async function start(kind, typed) {
  const run = await (kind === "batch" ? sendFile(typed) : ask(kind, typed));
  sessionStorage.setItem("asked", run.key);
  location.hash = runLink(run.key);
}

// What is typed, with defaults. A chosen token that this chain lacks is left open, and never becomes another.
function filledIn(typed, { chains, defaultChain }) {
  const named = (wanted) => chains.find(({ name }) => name === wanted);
  const chain = named(typed.chain) ?? named(defaultChain) ?? chains[0];
  const symbols = [...chain.tokens, chain.native].map(({ symbol }) => symbol);
  const token = (name, usual) => (typed[name] ? (symbols.includes(typed[name]) ? typed[name] : "") : usual);
  const sell = token("sell", symbols[0]);
  const buy = token("buy", symbols.find((symbol) => symbol !== sell) ?? "");
  const sent = typed.kind === "pay" ? typed.token || "USDC" : token("token", symbols[0]);
  const destination = chain.bridgesTo.includes(typed.destination) ? typed.destination : (chain.bridgesTo[0] ?? "");
  return { symbols, values: { ...typed, chain: chain.name, sell, buy, token: sent, destination } };
}

export function NewView() {
  const wallet = useWallet();
  const typed = useForm("request", BLANK);
  if (wallet.chains.length === 0) return html`<${Empty} title="No chain is set up">Add one to remit.toml.<//>`;

  const { symbols, values } = filledIn(typed.values, wallet);
  const form = { ...typed, values };
  const { kind } = values;
  const { fields, View, button = "Get quotes" } = KINDS[kind];
  const isChainOpen = !fields.includes("chain");
  const isQuestion = kind === "ask";
  const asked = { chain: kind === "do" ? "" : values.askChain, ...Object.fromEntries(fields.map((name) => [name, values[name]])) };
  const canBridge = wallet.chains.some(({ bridgesTo }) => bridgesTo.length > 0);
  const kinds = Object.entries(KINDS).filter(([name]) => canBridge || name !== "bridge");
  const tab = ([name, { label }]) => html`
    <label>
      <input class="unseen" type="radio" name="kind" checked=${name === kind} onChange=${() => form.set({ kind: name })} />
      ${label}
    </label>`;
  return html`
    <h1>New request</h1>
    <div class="card">
      <${Form} form=${form} fields=${fields} label="New request" button=${button}
        onSubmit=${() => start(kind, withoutBlanks(asked))}>
        <fieldset class="tabs"><legend class="unseen">What to do</legend>${kinds.map(tab)}</fieldset>
        ${kind !== "do" && html`
          <${Field} form=${form} name=${isChainOpen ? "askChain" : "chain"} label="Chain" as="select">
            ${isChainOpen && html`<option value="">As the ${WHO_NAMES_THE_CHAIN[kind]} says</option>`}
            ${options(wallet.chains.map(({ name }) => name))}
          <//>`}
        <${View} form=${form} symbols=${symbols} />
        ${form.error?.problems && html`<${BadRows} problems=${form.error.problems} />`}
        ${!isQuestion && html`<${Field} form=${form} name="memo" label="Memo" placeholder="What it is for (optional)" maxlength="280" />`}
      <//>
      ${!isQuestion && html`<p class="muted">Nothing is signed until you have read the preview and approved it.</p>`}
    </div>`;
}

const TokenField = ({ form, name, label, symbols }) => html`
  <${Field} form=${form} name=${name} label=${label} as="select" required>
    ${form.values[name] === "" && html`<option value="">Choose…</option>`}${options(symbols)}
  <//>`;

function AmountField({ form, symbol }) {
  const held = useWallet().holdings?.find(({ chain }) => chain === form.values.chain);
  const balance = held?.tokens.find((token) => token.symbol === symbol)?.balance;
  const hint = balance ? html`You hold <${Amount} value=${balance} /> ${symbol}.` : "In whole tokens.";
  return html`<${Field} form=${form} name="amount" label="Amount" hint=${hint} class="big" inputmode="decimal" placeholder="0.00" required />`;
}

function SwapFields({ form, symbols }) {
  const { maxSlippage } = useWallet();
  return html`
    <div class="pair">
      <${AmountField} form=${form} symbol=${form.values.sell} />
      <${TokenField} form=${form} name="sell" label="Sell" symbols=${symbols} />
    </div>
    <div class="pair">
      <${Field} form=${form} name="slippage" label="Slippage, in percent" inputmode="decimal"
        placeholder=${Math.min(0.5, maxSlippage)} hint="Your policy allows up to ${maxSlippage}%." />
      <${TokenField} form=${form} name="buy" label="Buy" symbols=${symbols} />
    </div>`;
}

function SendFields({ form, symbols }) {
  const { contacts } = useWallet();
  const names = Object.keys(contacts).filter((name) => contacts[name][form.values.chain]);
  return html`
    <div class="pair">
      <${AmountField} form=${form} symbol=${form.values.token} />
      <${TokenField} form=${form} name="token" label="Token" symbols=${symbols} />
    </div>
    <${Field} form=${form} name="to" label="Recipient" class="mono" list="contacts" placeholder="A contact or an address" required />
    <datalist id="contacts">${options(names)}</datalist>`;
}

function BridgeFields({ form, symbols }) {
  const { bridgesTo } = useWallet().chains.find(({ name }) => name === form.values.chain);
  const hint = bridgesTo.length > 0 ? "It arrives at this wallet's own address." : "No bridge leaves this chain.";
  return html`
    <div class="pair">
      <${AmountField} form=${form} symbol=${form.values.token} />
      <${TokenField} form=${form} name="token" label="Token" symbols=${symbols} />
    </div>
    <${Field} form=${form} name="destination" label="Destination" as="select" hint=${hint} required>${options(bridgesTo)}<//>`;
}

function PayFields({ form }) {
  const symbols = [...new Set(useWallet().chains.flatMap(({ tokens }) => tokens.map(({ symbol }) => symbol)))];
  return html`
    <${Field} form=${form} name="url" label="URL" class="mono" inputmode="url" placeholder="https://" required />
    <div class="pair">
      <${Field} form=${form} name="max" label="At most" hint="The seller names its price." class="big" inputmode="decimal" placeholder="0.00" required />
      <${TokenField} form=${form} name="token" label="Token" symbols=${symbols} />
    </div>
    <${Field} form=${form} name="data" label="Body" as="textarea" rows="2" class="mono" placeholder="Sent by POST (optional)" />`;
}

function PlanFields({ form }) {
  return html`
    <${Field} form=${form} name="words" label="What do you want done?" as="textarea" rows="3" maxlength="2000" required
      placeholder="Swap 100 USDC for WETH and send half to bob" hint="Every planner that could bid sees these words." />`;
}

function AskFields({ form }) {
  return html`
    <${Field} form=${form} name="question" label="Question" as="textarea" rows="3" maxlength="8000" required
      placeholder="What is my balance?" hint="The agents that bid see the question, and your address on one chain." />`;
}
