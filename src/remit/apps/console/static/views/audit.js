// Who decided what, and when.

import { useGet } from "../api.js";
import { Empty, Loading } from "../parts/layout.js";
import { Figures, Time } from "../parts/text.js";
import { html } from "../preact.js";
import { link, runLink, usePlace } from "../route.js";

const PAGE_SIZE = 50;
const ON_PAYMENTS = { approve: "Approved", deny: "Denied", cancel: "Cancelled", retry: "Retried", resolve: "Resolved" };
const OTHERS = {
  "add grant": "Made the grant",
  "replace grant": "Replaced the grant",
  "revoke grant": "Revoked the grant",
  "add contact": "Added the contact",
  "remove contact": "Removed the contact",
  freeze: "Froze the wallet",
  unfreeze: "Unfroze the wallet",
};

export function AuditView({ route: { query } }) {
  const page = Math.max(1, parseInt(query.page) || 1);
  const { data, error } = useGet("audit", { limit: PAGE_SIZE + 1, offset: (page - 1) * PAGE_SIZE });
  usePlace(Boolean(data));
  if (!data) return html`<h1>Log of decisions</h1><${Loading} error=${error} />`;
  return html`
    <h1>Log of decisions</h1>
    ${data.length > 0
      ? html`<ul class="card rows log" aria-label="Decisions">${data.slice(0, PAGE_SIZE).map(row)}</ul>`
      : html`<${Empty} title="No decisions yet">Approvals, denials, freezes and changes to grants and contacts are kept here.<//>`}
    <div class="actions">
      ${page > 1 && html`<a class="button" href=${link("log", { page: page - 1 })}>Newer</a>`}
      ${data.length > PAGE_SIZE && html`<a class="button" href=${link("log", { page: page + 1 })}>Older</a>`}
    </div>`;
}

function row({ at, by, action, subject, detail }) {
  const what = action in ON_PAYMENTS
    ? html`<p><strong>${ON_PAYMENTS[action]}</strong> <a href=${runLink(subject)}><bdi><${Figures} text=${detail} exact /></bdi></a></p>`
    : html`<p><strong>${OTHERS[action] ?? action}</strong> <bdi>${subject}</bdi></p>${detail && details(action, detail)}`;
  return html`<li>${what}<small class="muted"><${Time} at=${at} /> · by <bdi>${by}</bdi></small></li>`;
}

// A grant's terms are logged as JSON.
function details(action, detail) {
  if (!action.endsWith(" grant")) return html`<small><${Figures} text=${detail} /></small>`;
  const { perDay, allow } = JSON.parse(detail);
  const budgets = Object.entries(perDay).map(([symbol, amount]) => `${amount} ${symbol}`);
  return html`
    <details>
      <summary>${budgets.join(", ") || "Nothing"} per 24 hours, to ${allow.join(", ")}</summary>
      <code>${detail}</code>
    </details>`;
}
