// What confirmed payments have taken, by day and by grant, for one token at a time.

import { sum } from "../amounts.js";
import { useGet } from "../api.js";
import { Field, options } from "../parts/fields.js";
import { Card, Empty, Loading } from "../parts/layout.js";
import { Amount } from "../parts/text.js";
import { html } from "../preact.js";
import { link, refine } from "../route.js";

const PERIODS = ["7", "30", "90"];
const COLOURS = 6;

const unique = (values) => [...new Set(values)];
const total = (rows) => sum(rows.map(({ amount }) => amount));
const assetOf = ({ token, chain }) => `${token} on ${chain}`;
const spenderName = (grant) => grant ?? "No grant";
const dayName = (day) => new Date(`${day}T00:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });

function lastDays(count, utcOffset) {
  const daysAgo = (n) => new Date(Date.now() + (utcOffset - n * 86400) * 1000).toISOString().slice(0, 10);
  return Array.from({ length: count }, (_, n) => daysAgo(count - 1 - n));
}

// The top of the axis: the least of 1, 2, 5, 10, 20… that holds `most`.
function ceiling(most) {
  const power = Math.floor(Math.log10(most));
  return [1, 2, 5, 10].map((step) => Number(`${step}e${power}`)).find((top) => top >= most);
}

export function SpendingView({ route: { query } }) {
  const days = PERIODS.includes(query.days) ? query.days : "30";
  const utcOffset = -60 * new Date().getTimezoneOffset();
  const { data, error } = useGet("spending", { days, utcOffset }, { pauseMs: () => 10000 });
  const reserved = useGet("reserved").data ?? [];
  if (!data) return html`<h1>Spending</h1><${Loading} error=${error} />`;

  const spent = data.filter(({ amount }) => Number(amount) > 0);
  const sizeOf = (asset) => Number(total(spent.filter((row) => assetOf(row) === asset)));
  const assets = unique(spent.map(assetOf)).sort((a, b) => sizeOf(b) - sizeOf(a));
  const asset = assets.includes(query.asset) ? query.asset : assets[0];
  const rows = spent.filter((row) => assetOf(row) === asset);
  const form = { name: "spending", values: { asset, days }, set: (changes) => refine("spending", { asset, days, ...changes }) };
  return html`
    <h1>Spending</h1>
    <div class="card pair">
      <${Field} form=${form} name="asset" label="Token" as="select">${options(assets)}<//>
      <${Field} form=${form} name="days" label="Days" as="select">${options(PERIODS)}<//>
    </div>
    ${reserved.length > 0 && html`<${Reserved} amounts=${reserved} />`}
    ${rows.length > 0
      ? html`<${Breakdown} rows=${rows} days=${lastDays(Number(days), utcOffset)} />`
      : html`<${Empty} title="Nothing was spent in these days">Confirmed payments appear here.<//>`}`;
}

const Reserved = ({ amounts }) => html`
  <${Card} title="Reserved" aside=${html`<a href="#/waiting">What is under way</a>`}>
    <ul class="rows">${amounts.map((row) => html`<li class="row">${assetOf(row)}<${Amount} value=${row.amount} /></li>`)}</ul>
    <p class="muted">
      Plans and batches have set this aside, with its network fees. It counts against your budgets, and is not spent yet.
    </p>
  <//>`;

function Breakdown({ rows, days }) {
  const grants = unique(rows.map(({ grant }) => grant)).sort();
  const colour = (grant) => `series-${grants.indexOf(grant) % COLOURS}`;
  const on = (day) => rows.filter((row) => row.day === day);
  const figure = (some) => html`<span><${Amount} value=${total(some)} /> ${rows[0].token}</span>`;
  const spender = (grant) => html`
    <li class="row">
      <span>
        <i class="swatch ${colour(grant)}"></i>
        ${grant ? html`<a href=${link("history", { grant })}><bdi>${grant}</bdi></a>` : spenderName(grant)}
      </span>
      ${figure(rows.filter((row) => row.grant === grant))}
    </li>`;
  const line = (row) => html`
    <tr><td>${dayName(row.day)}</td><td><bdi>${spenderName(row.grant)}</bdi></td><td>${figure([row])}</td></tr>`;
  return html`
    <${Card} title="By day" aside=${html`<strong>${figure(rows)}</strong>`}>
      <${Chart} days=${days} on=${on} colour=${colour} />
      <details>
        <summary>As a table</summary>
        <table>
          <thead><tr><th>Day</th><th>Grant</th><th>Spent</th></tr></thead>
          <tbody>${days.toReversed().flatMap(on).map(line)}</tbody>
        </table>
      </details>
    <//>
    <${Card} title="By grant"><ul class="rows">${grants.map(spender)}</ul><//>`;
}

function Chart({ days, on, colour }) {
  const top = ceiling(Math.max(1e-18, ...days.map((day) => Number(total(on(day))))));
  const tick = (value) => html`<span><${Amount} value=${value.toLocaleString("en", { useGrouping: false, maximumSignificantDigits: 3 })} /></span>`;
  const piece = ({ day, grant, amount, token }) => html`
    <i class=${colour(grant)} style=${{ height: `${(100 * amount) / top}%` }}
      title="${dayName(day)}, ${spenderName(grant)}: ${amount} ${token}"></i>`;
  return html`
    <div class="chart" role="img" aria-label="Spending by day and by grant. The table below has the figures.">
      <div class="scale">${[top, top / 2, 0].map(tick)}</div>
      <div class="bars">${days.map((day) => html`<div key=${day}>${on(day).map(piece)}</div>`)}</div>
      <div class="days"><span>${dayName(days[0])}</span><span>${dayName(days[days.length >> 1])}</span><span>Today</span></div>
    </div>`;
}
