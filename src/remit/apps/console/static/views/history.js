// Every request, newest first. The filters and the page are in the URL, so Back and a new tab keep them.

import { save, useAction, useGet } from "../api.js";
import { Field, options } from "../parts/fields.js";
import { Empty, Loading, Problem } from "../parts/layout.js";
import { Badge, Requester, statusOf, Summary, Time } from "../parts/text.js";
import { html } from "../preact.js";
import { link, refine, runLink, usePlace } from "../route.js";

const PAGE_SIZE = 25;
const STATUSES = "confirmed waiting approved pending running answered refused failed reverted expired cancelled replaced refund_due stopped";

// The start of a day here, or of a day after it, in seconds. Undefined for what is no date.
function startOf(day, later = 0) {
  const date = new Date(`${day}T00:00`);
  return date.setDate(date.getDate() + later) / 1000 || undefined;
}

export function HistoryView({ route: { query } }) {
  const { search = "", status = "", grant = "", from = "", to = "" } = query;
  const filters = { search, status, grant, since: startOf(from), until: startOf(to, 1) };
  const page = Math.max(1, parseInt(query.page) || 1);
  const grants = useGet("grants", {}, { pauseMs: () => 30000 }).data ?? [];
  const saving = useAction();
  const values = { search, status, grant, from, to };
  const form = { name: "history", values, set: (changes) => refine("history", { ...values, ...changes }) };
  return html`
    <div class="row heading">
      <h1>History</h1>
      <button class="quiet" type="button" onClick=${() => saving.act(() => save("runs.csv", filters, "remit-history.csv"))}>Export as CSV</button>
    </div>
    <${Problem} error=${saving.error} />
    <div class="card filters" role="search">
      <${Field} form=${form} name="search" label="Search" type="search" maxlength="200" placeholder="Key, memo, address, chain, hash, “plan” or “batch”" />
      <${Field} form=${form} name="status" label="Status" as="select"><option value="">Any</option>${options(STATUSES.split(" "))}<//>
      <${Field} form=${form} name="grant" label="Grant" as="select"><option value="">Any</option>${options(grants.map(({ name }) => name))}<//>
      <${Field} form=${form} name="from" label="From" type="date" />
      <${Field} form=${form} name="to" label="To" type="date" />
    </div>
    <${Page} key=${page} page=${page} filters=${filters} values=${values} />`;
}

function Page({ page, filters, values }) {
  const { data, error } = useGet("runs", { ...filters, brief: true, limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE });
  usePlace(Boolean(data));
  if (!data) return html`<${Loading} error=${error} />`;
  const none = Object.values(values).some(Boolean) || page > 1
    ? html`<${Empty} title="Nothing matches"><a href="#/history">Show everything</a><//>`
    : html`<${Empty} title="No requests yet"><a href="#/">Start one</a>, and its timeline is kept here.<//>`;
  return html`
    ${error?.code !== "offline" && html`<${Problem} error=${error} />`}
    ${data.runs.length > 0 ? html`<ul class="card history" aria-label="Requests">${data.runs.map(row)}</ul>` : none}
    <div class="actions">
      ${page > 1 && html`<a class="button" href=${link("history", { ...values, page: page - 1 })}>Newer</a>`}
      ${data.more && html`<a class="button" href=${link("history", { ...values, page: page + 1 })}>Older</a>`}
    </div>`;
}

const row = (run) => html`
  <li key=${run.key}>
    <a href=${runLink(run.key)}>
      <span class="strong"><${Summary} run=${run} /></span>
      <${Badge} status=${statusOf(run)} />
      <small class="muted">
        <${Time} at=${run.datedAt} />${run.chain && ` · ${run.chain}`} · <${Requester} run=${run} /> · ${run.partOf && "part of "}<bdi class="mono">${run.partOf ?? run.key}</bdi>
      </small>
      ${run.progress?.hasMovedFunds && html`<small class="muted">${run.progress.paid} of ${run.progress.total} paid</small>`}
      ${run.memo && html`<small class="muted">Memo: <q dir="auto">${run.memo}</q></small>`}
    </a>
  </li>`;
