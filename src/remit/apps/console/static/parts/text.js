// Figures, addresses, times and statuses, as a person reads them at a glance.

import { split } from "../amounts.js";
import { html } from "../preact.js";
import { contactAt, useWallet } from "../wallet.js";

export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z']*[ :,])/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");

export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

// Digits that matter little give way to an ellipsis, unless `exact` or the footer's "Every digit" is set.
export function Amount({ value, exact }) {
  const { groups, decimals, rest } = split(value);
  return html`<span class="figure" title=${rest ? value : null}>
    ${groups.map((group) => html`<span class="group">${group}</span>`)}${decimals}
    ${rest && (exact ? rest : html`<span class="rest"><span>${rest}</span></span>`)}
  </span>`;
}

// An address is always shown whole, since a forged one copies the ends.
export function Address({ value, chain }) {
  const name = contactAt(useWallet(), chain, value);
  return html`${name && html`<bdi class="contact" title="Your contact">${name}</bdi>${" "}`}<code>${value}</code>`;
}

// A sentence of the wallet's own, with its amounts and addresses set off.
export function Figures({ text, chain, exact }) {
  const parts = text.split(/(\b\w{32,}\b|(?<![\w.:-])\d+(?:\.\d+)?(?= [A-Za-z]))/);
  return parts.map((part, n) => {
    if (n % 2 === 0) return part;
    const isAmount = /^[\d.]+$/.test(part) && !/^1{32}/.test(part);
    return isAmount ? html`<${Amount} value=${part} exact=${exact} />` : html`<${Address} value=${part} chain=${chain} />`;
  });
}

// A question, a URL or a plan's words are their asker's text. The summary of any other payment is the wallet's.
export function Summary({ run }) {
  if (["ask", "pay", "plan"].includes(run.kind)) return html`<bdi>${run.summary}</bdi>`;
  return html`<${Figures} text=${run.summary} chain=${run.chain} exact />`;
}

export function Requester({ run }) {
  if (run.grant) return html`the grant <bdi class="strong">${run.grant}</bdi>`;
  return html`<bdi>${run.requester ?? "a program that uses this wallet"}</bdi>`;
}

export function Time({ at, style = { dateStyle: "medium", timeStyle: "short" } }) {
  const date = new Date(at * 1000);
  return html`<time datetime=${date.toISOString()}>${date.toLocaleString(undefined, style)}</time>`;
}

const TONES = {
  good: ["confirmed", "answered", "delivered", "checked", "active"],
  bad: ["refused", "failed", "reverted", "replaced", "refund_due", "stopped", "paid without content"],
  warn: ["waiting", "approved", "pending", "stale", "question"],
};
export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

// The owner's own denial is no fault, so it is not shown as a refusal.
const BY_PROBLEM = { denied: "denied", paid_without_content: "paid without content", needs_clarification: "question" };
export const statusOf = (run) => (run.status !== "stopped" && BY_PROBLEM[run.problem?.code]) || run.status;

export const Badge = ({ status, children }) => html`<span class="badge ${toneOf(status)}">${children ?? status.replace("_", " ")}</span>`;
