// The page on which a swap, a transfer or a question is started.

import { api } from "./api.js";
import { h, sentence } from "./dom.js";

const KINDS = { swap: "Swap", send: "Send", ask: "Ask" };

const field = (label, control, hint) =>
  h("div.field", h("label", { for: control.id }, label), control, hint && h("small.muted", hint));
const input = (name, more) => h("input", { id: name, name, autocomplete: "off", spellcheck: "false", ...more });
const select = (name, options, chosen = 0) =>
  h("select", { id: name, name }, options.map((option, n) => h("option", { selected: n === chosen }, option)));

function fields(kind, tokens) {
  const amount = input("amount", { required: true, inputmode: "decimal", placeholder: "0.00", class: "big" });
  if (kind === "ask") {
    const question = { id: "question", name: "question", required: true, rows: 3, maxlength: 8000 };
    const hint = "The agents that bid see the question, and your address on this chain.";
    return [field("Question", h("textarea", question, { placeholder: "What is my balance?" }), hint)];
  }
  if (kind === "send") {
    return [
      h("div.pair", field("Amount", amount), field("Token", select("token", tokens))),
      field("Recipient", input("to", { required: true, placeholder: "Address", class: "mono" })),
    ];
  }
  const slippage = input("slippage", { inputmode: "decimal", placeholder: "0.5" });
  return [
    h("div.pair", field("Amount", amount), field("Sell", select("token", tokens))),
    h("div.pair", field("Slippage, in percent", slippage), field("Buy", select("buy", tokens, 1))),
  ];
}

export function formView(chains) {
  const body = h("div.fields");
  const problem = h("p.banner.bad", { role: "alert", hidden: true });
  const button = h("button.primary", { type: "submit" });
  const promise = h("p.muted");
  const kinds = Object.entries(KINDS).map(([value, label], n) =>
    h("label", h("input.unseen", { type: "radio", name: "kind", value, checked: n === 0, change: draw }), label),
  );
  const chain = h("select", { id: "chain", name: "chain", change: draw }, chains.map(({ name }) => h("option", name)));
  const tabs = h("fieldset.tabs", h("legend.unseen", "What to do"), kinds);
  const top = h("div.pair", tabs, chains.length > 0 && field("Chain", chain));
  const form = h("form.card.fields", { submit, input: () => (key = null) }, top, body, problem, button, promise);
  let key = null; // Sending the same form again, after a lost reply, names the same request.

  function draw() {
    const kind = form.elements.kind.value;
    body.replaceChildren(...fields(kind, chains[chain.selectedIndex]?.tokens ?? []));
    button.textContent = kind === "ask" ? "Ask the agents" : "Get quotes";
    promise.textContent = kind === "ask" ? "" : "Nothing is signed until you have read the preview and approved it.";
    problem.hidden = true;
  }

  async function submit(event) {
    event.preventDefault();
    key ??= crypto.randomUUID();
    button.disabled = true;
    try {
      const run = await api("POST", "run", {}, { key, ...Object.fromEntries(new FormData(form)) });
      location.hash = `#/run/${encodeURIComponent(run.key)}`;
    } catch (error) {
      problem.textContent = sentence(error.message);
      problem.hidden = false;
    }
    button.disabled = false;
  }

  draw();
  return [h("h1", "New request"), form];
}
