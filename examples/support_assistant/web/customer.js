// Draws the AG-UI events of GET /chat. A POST only sends the message, and says whether it was answered.
const byId = (id) => document.getElementById(id);
const form = document.querySelector("form");
let unanswered = null; // The same text again keeps its id, so that it cannot be acted on twice.

function addMessage({ messageId, id = messageId, role, content = "", metadata = {} }) {
  const item = Object.assign(document.createElement("li"), { className: role });
  const label = document.createElement("small");
  const time = metadata.at ? new Date(metadata.at * 1000).toLocaleTimeString() : "";
  label.textContent = `${metadata.operator ?? (role === "user" ? "You" : "Assistant")} ${time}`;
  item.dataset.id = id;
  item.append(label, content);
  byId("log").append(item);
}

function describe({ banned, paused, waiting, unfinished }) {
  if (banned) return "This chat is closed.";
  if (paused) return "A colleague has this chat.";
  if (waiting.length) return "Your refund waits for a colleague.";
  return unfinished ? "Working on it…" : "";
}

const handlers = {
  MESSAGES_SNAPSHOT({ messages }) {
    byId("log").replaceChildren();
    messages.forEach(addMessage);
  },
  TEXT_MESSAGE_START: addMessage,
  TEXT_MESSAGE_CONTENT: ({ delta }) => byId("log").lastChild.append(delta),
  STATE_SNAPSHOT({ snapshot }) {
    const refunds = Object.entries(snapshot.refunded).map(([order, amount]) => `${amount} for ${order}`);
    byId("refunded").textContent = refunds.length ? `Refunded so far: ${refunds.join(", ")}` : "";
  },
  CUSTOM({ name, value }) {
    if (name === "remit.conversation") byId("status").textContent = describe(value);
  },
};

async function send(message) {
  const response = await fetch("chat", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ threadId: "support", runId: crypto.randomUUID(), messages: [message] }),
  }).catch(() => null);
  if (!response?.ok) throw new Error("That may not have reached us. It is safe to send it again.");
  const last = JSON.parse((await response.text()).trim().split("\n").at(-1).slice("data: ".length));
  if (last.type !== "RUN_FINISHED") throw new Error(last.message);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const content = form.text.value;
  const message = unanswered?.content === content ? unanswered : { id: crypto.randomUUID(), role: "user", content };
  form.text.value = byId("error").textContent = "";
  try {
    await send(message);
    unanswered = null;
  } catch (error) {
    unanswered = message;
    form.text.value ||= content;
    byId("error").textContent = error.message;
  }
};

byId("erase").onclick = async () => {
  if (!confirm("Erase this chat for good?")) return;
  if (!(await fetch("me", { method: "DELETE" })).ok) byId("error").textContent = "Not erased yet. Try again.";
};

await fetch("me", { method: "POST" });
form.querySelector("button").disabled = false;
new EventSource("chat").onmessage = ({ data }) => {
  const event = JSON.parse(data);
  handlers[event.type]?.(event);
};
