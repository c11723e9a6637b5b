// Beside every page: balances with their budgets, and the agents that are connected.

import { useGet } from "../api.js";
import { Card, Loading } from "../parts/layout.js";
import { Amount, sentence } from "../parts/text.js";
import { html } from "../preact.js";

export function Balances({ holdings: { data, error } }) {
  const chain = ({ chain, address, tokens, problem }) => html`
    <div key=${chain}>
      <div class="chain"><h3>${chain}</h3><code class="muted">${address}</code></div>
      ${problem && html`<p class="banner bad">${sentence(problem)}</p>`}
      <ul class="holdings">${tokens.map(holding)}</ul>
    </div>`;
  return html`<${Card} title="Balances">${data ? data.map(chain) : html`<${Loading} error=${error} />`}<//>`;
}

const holding = ({ symbol, balance, budget, budgetLeft }) => html`
  <li key=${symbol}>
    <div class="row"><strong>${symbol}</strong>${balance === null ? "unknown" : html`<${Amount} value=${balance} />`}</div>
    ${budget === null
      ? html`<small class="muted">No budget: you are always asked</small>`
      : html`<${Budget} left=${budgetLeft} total=${budget} symbol=${symbol} />`}
  </li>`;

export const Budget = ({ left, total, symbol }) => html`
  <div class="row budget">
    <progress max=${Number(total) || 1} value=${Number(left)} aria-label="Budget left of ${symbol}"></progress>
    <small class="muted"><${Amount} value=${left} /> left of <${Amount} value=${total} /> per 24 h</small>
  </div>`;

export function Agents() {
  const { data, error } = useGet("agents", {}, { pauseMs: () => 5000 });
  const agent = ({ id, name, capabilities }) => html`
    <li key=${id} class="row">
      <bdi class="name" title=${id}>${name}</bdi><small class="muted name">${capabilities.join(", ").replaceAll("remit:", "").toLowerCase()}</small>
    </li>`;
  function content() {
    if (!data) return html`<${Loading} error=${error} />`;
    if (data.problem) return html`<p class="banner bad">${sentence(data.problem)}</p>`;
    if (data.agents.length === 0) return html`<p class="muted">No agent is connected. Start one with <code>remit agent</code>.</p>`;
    return html`<ul class="agents">${data.agents.map(agent)}</ul>`;
  }
  return html`<${Card} title="Connected agents">${content()}<//>`;
}
