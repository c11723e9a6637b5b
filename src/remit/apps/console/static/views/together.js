// Approving several requests at once. `runs` is fixed when the dialog opens, and each approval names its
// request's id, so nothing that arrives or changes meanwhile is approved.

import { sum, whole } from "../amounts.js";
import { useAction } from "../api.js";
import { approve } from "../parts/decision.js";
import { Dialog, Fact } from "../parts/layout.js";
import { Memo } from "../parts/preview.js";
import { SteadyButton } from "../parts/steady.js";
import { Amount, count, Figures, Requester, sentence, Summary } from "../parts/text.js";
import { html, useState } from "../preact.js";
import { useWallet } from "../wallet.js";

// Adds up [chain, units, token] by token and chain.
function totals(entries) {
  const amounts = new Map();
  for (const [chain, units, token] of entries) {
    const name = `${token.symbol} on ${chain}`;
    amounts.set(name, [...(amounts.get(name) ?? []), whole(units, token.decimals)]);
  }
  return [...amounts].map(([name, each]) => [sum(each), name]);
}

export function TogetherDialog({ runs, onClose }) {
  const { frozen, isOffline } = useWallet();
  const { act, busy } = useAction();
  const [results, setResults] = useState({});
  const isDone = Object.keys(results).length === runs.length;

  async function approveEach() {
    for (const { requestId } of runs) {
      const result = await approve(requestId).then(() => ({}), (error) => ({ error }));
      setResults((others) => ({ ...others, [requestId]: result }));
    }
  }

  const leaving = totals(runs.map(({ chain, verdict: { order } }) => [chain, order.amount, order.tokenIn]));
  const fees = totals(runs.flatMap(({ chain, verdict: { bounds, coin } }) => [
    [chain, BigInt(bounds.networkFee) + BigInt(bounds.rent), coin],
    ...(bounds.agentFees ?? []).map(({ chainName, amount, token }) => [chainName, amount, token]),
  ]));
  const total = (exact) => ([amount, name]) => html`<p><${Amount} value=${amount} exact=${exact} /> ${name}</p>`;
  return html`
    <${Dialog} title="Approve ${count(runs.length, "request")}" onClose=${onClose}>
      <ul class="rows">${runs.map((run) => html`<${Row} run=${run} result=${results[run.requestId]} />`)}</ul>
      <dl class="facts">
        <${Fact} label="Leaves in all"><strong>${leaving.map(total(true))}</strong><//>
        <${Fact} label="Fees, at most">${fees.map(total(false))}<//>
      </dl>
      <div class="actions">
        <${SteadyButton} class="primary" disabled=${busy || isDone || frozen || isOffline} onPress=${() => act(approveEach)}>
          Approve and sign ${runs.length}
        <//>
        <button type="button" onClick=${onClose}>${busy || isDone ? "Close" : "Go back"}</button>
      </div>
    <//>`;
}

function Row({ run, result }) {
  const { chain, verdict } = run;
  const arrives = ["swap", "bridge"].includes(run.kind) && verdict.lines.find(({ label }) => label === "Arrives");
  const cautions = [
    ...verdict.lines.filter(({ label }) => label === "Warning").map(({ text }) => text),
    ...(verdict.bounds.agentFees ?? []).map(({ amount, token, payee }) => `a fee of ${whole(amount, token.decimals)} ${token.symbol} goes to ${payee}`),
    ...verdict.reasons.map(({ message }) => message),
  ];
  return html`
    <li>
      <p class="strong"><${Summary} run=${run} /></p>
      ${arrives && html`<p><${Figures} text=${sentence(`${arrives.text} arrives`)} /></p>`}
      ${cautions.map((text) => html`<small class="caution warn"><${Figures} text=${sentence(text)} chain=${chain} /></small>`)}
      <small class="muted">On ${chain}, asked by <${Requester} run=${run} />, key <bdi class="mono">${run.key}</bdi></small>
      <${Memo} run=${run} />
      ${result && html`
        <p class="banner ${result.error ? "bad" : "good"}" role="status">${sentence(result.error?.message ?? "Approved")}</p>`}
    </li>`;
}
