// The staff's inbox. A card stays in its place once it is dealt with, so that no click lands on another.
const cards = new Map();

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

async function call(path, body) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" };
  const response = await fetch(`staff/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const complain = (error) => (document.getElementById("error").textContent = error?.message ?? "");
const button = (name, path) => make("button", { onclick: () => call(path, {}).then(complain, complain) }, name);

// Each message has an element of its own, so that a customer's text cannot pass for a colleague's.
const transcript = ({ client, said }) => [
  `Customer ${client}`,
  ...said.map(([who, text]) => make("p", {}, make("b", {}, who), text)),
];

function entryControls({ id, client_id }) {
  const decisions = [button("Approve", `entries/${id}/approve`), button("Deny", `entries/${id}/deny`)];
  return [make("div", {}, ...decisions, button("Take over", `clients/${client_id}/pause`))];
}

function chatControls({ client }) {
  const input = make("input", { ariaLabel: "Reply", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    call(`clients/${client}/reply`, { text: input.value }).then(() => (input.value = ""), complain);
  };
  return [
    make("form", { onsubmit }, input, make("button", {}, "Send")),
    make("div", {}, button("Hand back", `clients/${client}/unpause`), button("Ban", `clients/${client}/ban`)),
  ];
}

async function refresh() {
  const { entries, chats } = await call("inbox");
  const open = new Map([
    ...entries.map((entry) => [entry.id, [[`${entry.summary ?? entry.action} (${entry.status})`], entryControls(entry)]]),
    ...chats.map((chat) => [chat.client, [transcript(chat), chatControls(chat)]]),
  ]);
  for (const [id, [content, controls]] of open) {
    if (!cards.has(id)) cards.set(id, document.querySelector("main").appendChild(make("article", {}, make("section"), ...controls)));
    const shown = cards.get(id).firstChild, next = make("section", {}, ...content);
    if (!shown.isEqualNode(next)) shown.replaceWith(next);
  }
  for (const [id, card] of cards) {
    card.inert = !open.has(id);
    card.style.opacity = card.inert ? 0.4 : 1;
  }
}

for (;;) {
  const failure = await refresh().catch((error) => error);
  document.getElementById("status").textContent = failure?.message ?? "";
  await new Promise((resolve) => setTimeout(resolve, 500));
}
