// Balances, agents, what waits for the owner, and history.

import { badge, empty, figures, h, sentence, time } from "./dom.js";
import { decision, previewView } from "./run.js";

const runLink = (key) => `#/run/${encodeURIComponent(key)}`;

function holdingView({ symbol, balance, budget, budgetLeft }) {
  const meter = { max: Number(budget) || 1, value: Number(budgetLeft), "aria-label": `Left of ${budget} ${symbol} a day` };
  const left = budgetLeft?.replace(/(\.\d{4})\d+/, "$1");
  return h(
    "li",
    h("div.row", h("strong", symbol), h("span.amount", figures(balance ?? "unknown"))),
    budget === null
      ? h("small.muted", "No budget: you are always asked")
      : h("div.row", h("progress", meter), h("small.muted", figures(`Budget left: ${left}`))),
  );
}

export function holdingsView(chains) {
  if (chains.length === 0) return h("p.muted", "No chain is set up. Add one to remit.toml.");
  return chains.map(({ chain, address, tokens, problem }) => [
    h("div.chain", h("h3", chain), h("code.muted", address)),
    problem && h("p.banner.bad", sentence(problem)),
    h("ul.list", tokens.map(holdingView)),
  ]);
}

export function agentsView({ agents, problem }) {
  if (problem) return h("p.banner.bad", sentence(problem));
  if (agents.length === 0) return h("p.muted", "No agent is connected. Start one with ", h("code", "remit agent"), ".");
  const agent = ({ id, name, capabilities }) =>
    h("li.row", h("bdi.name", { title: id }, name), h("small.muted", capabilities.join(", ").toLowerCase()));
  return h("ul.list.tight", agents.map(agent));
}

export function waitingView(requests) {
  const card = ({ id, key, verdict, createdAt }) =>
    h(
      "section.card",
      { "aria-label": `Request ${id}` },
      h("div.row", h("h2", h("a", { href: runLink(key) }, `Request ${id}`)), time(createdAt)),
      previewView(verdict),
      decision(id, verdict, () => (location.hash = runLink(key))),
    );
  const none = empty("Nothing waits for you", "What your policy does not cover appears here, unsigned, until you decide.");
  return [h("h1", "Waiting for you"), requests.length > 0 ? requests.map(card) : none];
}

export function historyView({ runs, more }, page) {
  const row = ({ key, summary, status, createdAt }) =>
    h("li", h("a.row", { href: runLink(key) }, h("bdi.name", summary), time(createdAt), badge(status)));
  const none = empty("No requests yet", h("a", { href: "#/" }, "Start one"), ", and its timeline is kept here.");
  return [
    h("h1", "History"),
    runs.length > 0 ? h("ul.card.history", runs.map(row)) : none,
    h(
      "div.actions",
      page > 0 && h("a", { href: `#/history/${page - 1}` }, "Newer"),
      more && h("a", { href: `#/history/${page + 1}` }, "Older"),
    ),
  ];
}
