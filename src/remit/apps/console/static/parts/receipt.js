// What a signed payment has cost, and its transactions.

import { show } from "../amounts.js";
import { html } from "../preact.js";
import { Fact } from "./layout.js";
import { Badge, Figures, Time } from "./text.js";

const ROLES = { approve: "Allowance", action: "Payment", revoke: "Revocation", cancel: "Cancellation" };

const feeOf = (receipts) =>
  receipts.flatMap(({ transactions }) => transactions).reduce((total, { fee }) => total + BigInt(fee ?? 0), 0n);

export function Costs({ run }) {
  const { order, coin, status, received, plan } = run.receipt;
  const isPaid = status === "confirmed";
  const rent = isPaid ? BigInt(run.receipt.rent ?? plan.rent) : 0n;
  const fact = (label, units, token, exact) =>
    html`<${Fact} label=${label}><${Figures} text=${show(units, token)} exact=${exact} /><//>`;
  return html`
    <dl class="facts">
      ${status === "refund_due" && fact("Refund due", order.amount, order.tokenIn, true)}
      ${isPaid && fact("Paid", order.amount, order.tokenIn, true)}
      ${isPaid && received !== null && fact("Arrived", received, order.tokenOut)}
      ${fact(status === "pending" ? "Fee so far" : "Network fee paid", feeOf([run.receipt]), coin)}
      ${run.earlier.length > 0 && fact("Earlier tries' fees", feeOf(run.earlier), coin)}
      ${rent > 0n && fact("Account rent paid", rent, coin)}
      ${run.paidAt && html`<${Fact} label="Paid at"><${Time} at=${run.paidAt} /><//>`}
      <${Fact} label="Approved by"><bdi>${run.approvedBy ?? "your policy"}</bdi><//>
    </dl>`;
}

export function Transactions({ run }) {
  const row = ({ role, hash, status, block }) => html`
    <li key=${hash}>
      <span>${ROLES[role]}</span><code>${hash}</code>
      <${Badge} status=${status}>${status === "pending" && block !== null ? "Not final" : status}<//>
    </li>`;
  return html`<ul class="transactions">${run.receipt.transactions.map(row)}</ul>`;
}
