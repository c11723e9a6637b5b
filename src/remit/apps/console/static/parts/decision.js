// Where a request stands, and the buttons that take it further.

import { post, useAction } from "../api.js";
import { html } from "../preact.js";
import { useWallet } from "../wallet.js";
import { Problem } from "./layout.js";
import { SteadyButton } from "./steady.js";
import { Figures, sentence, statusOf, toneOf } from "./text.js";

export const approve = (id) => post("approve", { id, wait: 0, brief: true });

export const lacksContent = (run) => ["no_content", "paid_without_content"].includes(run.problem?.code);

function standing(run) {
  if (statusOf(run) === "denied") return `${sentence(run.problem.message)} Nothing was signed.`;
  if (run.status !== "running") return run.outcome;
  if (run.progress) return run.approvedBy ? "Approved. The wallet is reserving the budget." : "Working out the worst case…";
  if (run.approvedBy) return "Approved. The wallet is checking it once more, and will then sign.";
  return run.kind === "pay" ? "Asking the seller…" : "Asking the agents…";
}

export const Outcome = ({ run }) => html`
  <p class="banner ${toneOf(statusOf(run))}" role="status"><${Figures} text=${standing(run)} chain=${run.chain} /></p>`;

// Nothing can be approved while its preview `isUnseen`.
export function Decision({ run, isUnseen, children }) {
  const { frozen, isOffline } = useWallet();
  const { act, busy, error } = useAction();
  const { key, requestId: id, status } = run;
  const press = (path, values) => () => act(() => post(path, values));
  const disabled = busy || isOffline;
  const button = (label, onPress) =>
    html`<${SteadyButton} key="${label} ${id}" disabled=${disabled} onPress=${onPress}>${label}<//>`;
  const again = !run.progress ? "Get a new quote" : run.progress.hasMovedFunds ? "Preview what is left" : "Preview it again";
  const isReplaceable = status === "pending" && run.receipt?.chain.startsWith("eip155:");
  // An authorization, which has a `lifeS`, is sent by its payee, so there is no fee to raise.
  return html`
    <div class="actions">
      ${status === "waiting" && html`
        <${SteadyButton} key=${id} class="primary" disabled=${disabled || frozen || isUnseen} onPress=${() => act(() => approve(id))}>
          ${run.progress ? `Approve the whole ${run.kind}` : "Approve and sign"}
        <//>`}
      ${status === "waiting" && button("Deny", press("deny", { id, brief: true }))}
      ${status === "approved" && button("Withdraw the approval", press("deny", { id, brief: true }))}
      ${isReplaceable && !run.receipt.plan.lifeS && button("Speed up", press("run/speed-up", { key }))}
      ${isReplaceable && button("Try to cancel", press("run/cancel", { key }))}
      ${status === "pending" && run.progress && button("Stop the rest", press("run/cancel", { key, brief: true }))}
      ${lacksContent(run) && button("Ask again, at no cost", press("run/resume", { key, ask_again: true, wait: 0 }))}
      ${run.canRetry && statusOf(run) !== "question" && button(again, press("run/retry", { key, hold: true, wait: 0, brief: true }))}
      ${children}
    </div>
    ${status === "waiting" && frozen && html`<p class="muted">Nothing can be approved while the wallet is frozen.</p>`}
    <${Problem} error=${error} />`;
}
