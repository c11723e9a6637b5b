// Where a request stands, and the buttons that take it further.

import { post, useAction } from "../api.js";
import { html } from "../preact.js";
import { useWallet } from "../wallet.js";
import { Problem } from "./layout.js";
import { SteadyButton } from "./steady.js";
import { Figures, sentence, statusOf, toneOf } from "./text.js";

export const approve = (id) => post("approve", { id, wait: 0 });

export const lacksContent = (run) => ["no_content", "paid_without_content"].includes(run.problem?.code);

function standing(run) {
  if (statusOf(run) === "denied") return `${sentence(run.problem.message)} Nothing was signed.`;
  if (run.status !== "running") return run.outcome;
  if (run.approvedBy) return "Approved. The wallet is checking it once more, and will then sign.";
  return run.kind === "pay" ? "Asking the seller…" : "Asking the agents…";
}

export const Outcome = ({ run }) => html`
  <p class="banner ${toneOf(statusOf(run))}" role="status"><${Figures} text=${standing(run)} chain=${run.chain} /></p>`;

export function Decision({ run, children }) {
  const { frozen, isOffline } = useWallet();
  const { act, busy, error } = useAction();
  const { key, requestId: id, status } = run;
  const press = (path, values) => () => act(() => post(path, values));
  const disabled = busy || isOffline;
  const button = (label, onPress) =>
    html`<${SteadyButton} key="${label} ${id}" disabled=${disabled} onPress=${onPress}>${label}<//>`;
  const isReplaceable = status === "pending" && run.receipt.chain.startsWith("eip155:");
  // An authorization, which has a `lifeS`, is sent by its payee, so there is no fee to raise.
  return html`
    <div class="actions">
      ${status === "waiting" && html`
        <${SteadyButton} key=${id} class="primary" disabled=${disabled || frozen} onPress=${() => act(() => approve(id))}>
          Approve and sign
        <//>`}
      ${status === "waiting" && button("Deny", press("deny", { id }))}
      ${status === "approved" && button("Withdraw the approval", press("deny", { id }))}
      ${isReplaceable && !run.receipt.plan.lifeS && button("Speed up", press("run/speed-up", { key }))}
      ${isReplaceable && button("Try to cancel", press("run/cancel", { key }))}
      ${lacksContent(run) && button("Ask again, at no cost", press("run/resume", { key, ask_again: true, wait: 0 }))}
      ${run.canRetry && button("Get a new quote", press("run/retry", { key, hold: true, wait: 0 }))}
      ${children}
    </div>
    ${status === "waiting" && frozen && html`<p class="muted">Nothing can be approved while the wallet is frozen.</p>`}
    <${Problem} error=${error} />`;
}
