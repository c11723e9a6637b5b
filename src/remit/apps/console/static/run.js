// One request: its quotes, its preview or refusal, its receipt and its timeline.

import { api } from "./api.js";
import { badge, figures, h, sentence, shortId, time, tone } from "./dom.js";

const BID_STATES = { quoted: "Quoted", accepted: "Working", delivered: "Chosen", failed: "Failed", refused: "Refused" };

const section = (title, ...content) => h("section.card", { "aria-label": title }, h("h2", title), content);

// Buttons that each post once, and show what went wrong beside themselves.
function actions(choices, then) {
  const problem = h("p.banner.bad", { role: "alert", hidden: true });
  const buttons = choices.map(([spec, label, path, query]) =>
    h(spec, { type: "button", click: () => post(path, query) }, label),
  );
  async function post(path, query) {
    buttons.forEach((button) => (button.disabled = true));
    try {
      then(await api("POST", path, query));
    } catch (error) {
      problem.textContent = sentence(error.message);
      problem.hidden = false;
    }
    buttons.forEach((button) => (button.disabled = false));
  }
  return [problem, h("div.actions", buttons)];
}

export function previewView(verdict) {
  const line = ({ label, text }) =>
    h(label === "Warning" ? "div.warn" : "div", h("dt", label), h("dd", figures(text)));
  return h("dl.preview", verdict.lines.map(line));
}

export function decision(id, verdict, then) {
  const why = verdict.reasons.map(({ message }) => h("li", figures(sentence(message))));
  const choices = [
    ["button.primary", "Approve and sign", "approve", { id }],
    ["button", "Deny", "deny", { id }],
  ];
  return [
    why.length > 0 && h("div.banner.warn", h("strong", "Your policy does not cover this"), h("ul", why)),
    actions(choices, then),
    h("p.muted", "If the quote has expired by now, a new one is taken only within these bounds."),
  ];
}

function bidView(bid) {
  return h(
    `li.bid.${tone(bid.state)}`,
    h("div.row", h("bdi.name", { title: bid.agentName }, bid.agentName), badge(bid.state, BID_STATES[bid.state])),
    h("p.offer", bid.output ? figures(bid.output) : `Fee ${bid.fee}`),
    h("div.row", shortId(bid.agentId), bid.output && h("span.muted", `Fee ${bid.fee}`)),
    bid.problem && h("p.why", h("bdi", figures(sentence(bid.problem.message)))),
  );
}

function resultView(run, refresh) {
  if (run.status === "answered") return section("Answer", h("p.answer", { dir: "auto" }, run.response.content));
  if (run.problem) {
    const signed = run.kind === "swap" || run.kind === "send" ? "Nothing was signed. " : "";
    return section(
      run.status === "refused" ? "Refused" : "Failed",
      h("p.banner.bad", sentence(run.problem.message)),
      h("p.muted", signed, "Code: ", h("code", run.problem.code)),
    );
  }
  if (!run.receipt) return null;
  const query = { key: run.key };
  const choices = [
    ["button", "Speed up", "speed-up", query],
    ["button", "Try to cancel", "cancel", query],
  ];
  const transaction = ({ role, hash, status }) =>
    h("li", h("span", role === "action" ? run.kind : role), h("code", hash), badge(status));
  return section(
    "Receipt",
    h(`p.banner.${tone(run.status)}`, figures(run.outcome)),
    h("ul.transactions", run.receipt.transactions.map(transaction)),
    run.status === "pending" && run.receipt.chain.startsWith("eip155:") && actions(choices, refresh),
  );
}

export function runView(run, refresh) {
  const step = ({ at, kind, text }) =>
    h(`li.${tone(kind)}`, time(at, { timeStyle: "medium" }), h("bdi", figures(text)));
  const quotes = run.bids.length > 0 ? h("ul.bids", run.bids.map(bidView)) : h("p.muted", "Waiting for quotes…");
  return [
    h("div.row.title", h("h1", h("bdi", run.summary)), badge(run.status)),
    resultView(run, refresh),
    (run.bids.length > 0 || run.status === "running") && section("Quotes", quotes),
    run.verdict?.lines.length > 0 &&
      section(
        "Preview",
        previewView(run.verdict),
        run.status === "waiting" && decision(run.requestId, run.verdict, refresh),
      ),
    section("Timeline", h("ol.timeline", run.timeline.map(step))),
  ];
}
