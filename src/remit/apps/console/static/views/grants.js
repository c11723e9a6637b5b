// Grants: tokens with budgets of their own, for agents that are not trusted with a key.

import { post, useAction, useGet } from "../api.js";
import { Field, Form, options, useForm } from "../parts/fields.js";
import { Card, Dialog, Empty, Fact, Loading, Problem } from "../parts/layout.js";
import { StopDialog } from "../parts/stopping.js";
import { Address, Badge, Time } from "../parts/text.js";
import { html, useState } from "../preact.js";
import { link } from "../route.js";
import { useWallet } from "../wallet.js";
import { Budget } from "./side.js";

const KINDS = ["send", "swap", "bridge", "pay", "ask"];
const LIVES = { "1d": "In a day", "7d": "In 7 days", "30d": "In 30 days", "": "Never" };
const BLANK = { name: "", budgets: 1, amount0: "", allow: KINDS, recipients: "", expires: "7d" };

export function GrantsView() {
  const { data: grants, error } = useGet("grants");
  const [revoking, setRevoking] = useState(null);
  if (!grants) return html`<h1>Grants</h1><${Loading} error=${error} />`;
  return html`
    <h1>Grants</h1>
    ${grants.length === 0 && html`
      <${Empty} title="No grants yet">A grant lets an agent pay from a budget of its own, without ever holding a key.<//>`}
    ${grants.map((grant) => html`<${Grant} key=${grant.name} grant=${grant} onRevoke=${() => setRevoking(grant.name)} />`)}
    <${NewGrant} grants=${grants} />
    ${revoking && html`
      <${StopDialog} title="Revoke ${revoking}?" doneTitle="${revoking} is revoked" button="Revoke now"
        path="grants/revoke" values=${{ name: revoking }} onClose=${() => setRevoking(null)}>
        Its token stops working for good, and whatever it has asked for that is not signed yet ends.
      <//>`}`;
}

function Grant({ grant, onRevoke }) {
  const { chains } = useWallet();
  const isActive = grant.status === "active";
  const endsAt = grant.revokedAt ?? grant.expiresAt;
  const budget = ([symbol, total]) => html`
    <${Fact} label=${symbol}><${Budget} left=${grant.left[symbol] ?? total} total=${total} symbol=${symbol} /><//>`;
  const recipientsOn = ({ id, name }) =>
    grant.recipients[id]?.map((address) => html`<p><${Address} value=${address} chain=${name} /> on ${name}</p>`);
  return html`
    <${Card} title=${grant.name} aside=${html`<${Badge} status=${grant.status} />`}>
      <dl class="facts">
        ${isActive && Object.entries(grant.perDay).map(budget)}
        ${isActive && html`
          <${Fact} label="May">${grant.allow.join(", ") || "do nothing"}<//>
          <${Fact} label="Pays unasked">
            ${grant.recipients
              ? html`<p>Only these, if your policy lists them too:</p>${chains.map(recipientsOn)}`
              : "The recipients that your policy lists"}
          <//>`}
        <${Fact} label=${isActive ? "Expires" : "Ended"}>${endsAt ? html`<${Time} at=${endsAt} />` : "Never"}<//>
      </dl>
      <div class="row">
        <a href=${link("history", { grant: grant.name })}>Its requests</a>
        ${isActive && html`<button class="quiet" type="button" aria-label="Revoke ${grant.name}" onClick=${onRevoke}>Revoke</button>`}
      </div>
    <//>`;
}

function NewGrant({ grants }) {
  const { chains } = useWallet();
  const symbols = [...new Set(chains.flatMap(({ tokens, native }) => [...tokens, native].map(({ symbol }) => symbol)))];
  const typed = useForm("grant", BLANK);
  const [made, setMade] = useState(null);
  const rows = Array.from({ length: typed.values.budgets }, (_, n) => n);
  const values = { ...typed.values };
  for (const n of rows) {
    values[`token${n}`] ??= symbols[n];
    values[`amount${n}`] ??= "";
  }
  const amounts = rows.map((n) => `amount${n}`);
  const oddAmount = amounts.find((name) => !/^\s*\d*\.?\d*\s*$/.test(values[name])) ?? amounts[0];
  const form = { ...typed, values, wrongField: typed.wrongField === "per_day" ? oddAmount : typed.wrongField };
  const isTaken = grants.some(({ name, status }) => status === "active" && name === values.name.trim().toLowerCase());

  async function add() {
    const budgets = rows.map((n) => [values[`token${n}`], values[`amount${n}`]]).filter(([, amount]) => amount.trim());
    const perDay = Object.fromEntries(budgets);
    if (Object.keys(perDay).length < budgets.length) throw new Error("a token has two budgets; keep one");
    const recipients = values.recipients.split(/[,\n]/).filter((each) => each.trim());
    const { name, allow, expires } = values;
    setMade(await post("grants", { name, perDay, allow, expires: expires || null, recipients: recipients.length ? recipients : null }));
    form.clear();
  }

  const budget = (n) => html`
    <div class="pair">
      <${Field} form=${form} name="amount${n}" label="Budget per 24 hours" inputmode="decimal" placeholder="0.00" required=${n === 0} />
      <${Field} form=${form} name="token${n}" label="Token" as="select">${options(symbols)}<//>
    </div>`;
  const toggle = (kind) => form.set({ allow: KINDS.filter((each) => values.allow.includes(each) !== (each === kind)) });
  const tick = (kind) => html`
    <label class="tick"><input type="checkbox" checked=${values.allow.includes(kind)} onChange=${() => toggle(kind)} />${kind}</label>`;
  return html`
    <${Card} title="New grant">
      <${Form} form=${form} fields=${[...amounts, "recipients"]} label="New grant"
        button=${isTaken ? "Replace the grant" : "Make the grant"} onSubmit=${add}>
        <div class="pair">
          <${Field} form=${form} name="name" label="Name" placeholder="research-agent" maxlength="40" required
            pattern="[A-Za-z0-9][\\w.\\-]* *" title="Letters, digits, or any of . _ -"
            hint=${isTaken && "This replaces the grant of that name, and its token stops working."} />
          <${Field} form=${form} name="expires" label="Expires" as="select">
            ${Object.entries(LIVES).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
          <//>
        </div>
        ${rows.map(budget)}
        ${rows.length < symbols.length && html`
          <p><button class="quiet" type="button" onClick=${() => form.set({ budgets: rows.length + 1 })}>Add a token</button></p>`}
        <fieldset><legend>It may</legend><div class="ticks">${KINDS.map(tick)}</div></fieldset>
        <${Field} form=${form} name="recipients" label="Recipients" placeholder="Those that your policy lists"
          hint="Contacts or addresses, with commas between them. A payment to anyone else waits for you." />
      <//>
    <//>
    ${made && html`<${Token} made=${made} onClose=${() => setMade(null)} />`}`;
}

function Token({ made, onClose }) {
  const { act, error } = useAction();
  const [isCopied, setIsCopied] = useState(false);
  const settings = `export REMIT_URL=${location.origin}\nexport REMIT_TOKEN=${made.token}`;
  const copy = () => act(async () => navigator.clipboard.writeText(settings).then(() => setIsCopied(true)));
  return html`
    <${Dialog} title="The token for ${made.name}" onClose=${onClose}>
      <p>Give the agent these two lines. The token is shown only this once.</p>
      <code class="secret">${settings}</code>
      <${Problem} error=${error} />
      <div class="actions">
        <button class="primary" type="button" onClick=${copy}>${isCopied ? "Copied" : "Copy"}</button>
        <button type="button" onClick=${onClose}>Close</button>
      </div>
    <//>`;
}
