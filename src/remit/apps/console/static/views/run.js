// One request: where it stands, its quotes, its preview, its receipt and its timeline.

import { useGet } from "../api.js";
import { isShown, Parts, useWhole, WholePreview } from "../parts/bundle.js";
import { Decision, lacksContent, Outcome } from "../parts/decision.js";
import { Card, Loading, useFocusKeeper } from "../parts/layout.js";
import { Memo, Origin, Reasons, useEarlierLines } from "../parts/preview.js";
import { Costs, Transactions } from "../parts/receipt.js";
import { Badge, count, Figures, sentence, statusOf, Summary, Time, toneOf } from "../parts/text.js";
import { html, useLayoutEffect, useRef } from "../preact.js";
import { isFromForm } from "./new.js";

const BID_STATES = { quoted: "Quoted", accepted: "Working", delivered: "Chosen", failed: "Failed", refused: "Refused" };
const SHOWN_CHARS = 20_000;
const PAUSES_MS = { running: 400, pending: 1000 };

export function RunView({ route }) {
  const { data, error } = useGet("run", { key: route.key, brief: true }, { pauseMs: (run) => PAUSES_MS[run.status] ?? 2000 });
  return data ? html`<${Run} run=${data} />` : html`<h1>Request</h1><${Loading} error=${error} />`;
}

function Run({ run }) {
  const earlier = useEarlierLines(run);
  const box = useFocusKeeper();
  const isWaiting = run.status === "waiting";
  const whole = useWhole(run);
  const isUnseen = isWaiting && !isShown(run, whole);
  const lines = isUnseen ? null : whole.data?.verdict?.lines;
  const hasParts = run.progress && (run.progress.hasMovedFunds || !["waiting", "running"].includes(run.status));
  return html`
    <div class="stack" ref=${box} tabindex="-1">
      <div class="row"><h1><${Summary} run=${run} /></h1><${Badge} status=${statusOf(run)} /></div>
      ${!isWaiting && html`<${Result} run=${run} />`}
      ${hasParts && !isWaiting && html`<${Parts} run=${run} whole=${whole} />`}
      ${run.bids.length > 0 && html`
        <${Card} title=${run.kind === "plan" ? "Planners" : "Quotes"}>
          <ul class="bids">${run.bids.map((bid) => html`<${Bid} key=${bid.agentId} bid=${bid} chain=${run.chain} />`)}</ul>
        <//>`}
      ${(isWaiting || lines?.length > 0) && html`
        <${Card} title="Preview">
          <${WholePreview} run=${whole.data} lines=${lines} error=${whole.error} earlier=${isWaiting && earlier} />
          ${isWaiting && html`
            <${Reasons} run=${run} hasNewTerms=${Boolean(earlier)} />
            <${Origin} run=${run} />
            <${Memo} run=${run} />
            <${Decision} run=${run} isUnseen=${isUnseen} />
            <p class="muted">
              ${run.progress
                ? "Each payment is put to auction and checked in its turn, and is signed only within these bounds."
                : "If the quote has expired by now, a new one is taken only within these bounds."}
            </p>`}
        <//>`}
      ${hasParts && isWaiting && html`<${Parts} run=${run} whole=${whole} />`}
      <${Card} title="Timeline">
        ${!isWaiting && html`<${Origin} run=${run} /><${Memo} run=${run} />`}
        <ol class="timeline">${run.timeline.map(step)}</ol>
      <//>
    </div>`;
}

function titleOf(run) {
  if (run.receipt) return "Receipt";
  const status = statusOf(run);
  return { answered: "Answer", running: "Under way", pending: "Under way" }[status] ?? status[0].toUpperCase() + status.slice(1);
}

// It takes the place of the decision, which may be far down a small screen, so it brings itself into view.
function Result({ run }) {
  const top = useRef();
  useLayoutEffect(() => top.current.scrollIntoView({ block: "nearest" }), []);
  const author = run.bids.find(({ state }) => state === "delivered")?.agentName;
  return html`
    <div ref=${top} class="result">
      <${Card} title=${titleOf(run)}>
        ${run.response && run.status === "answered"
          ? html`
            <figure class="quote">
              <figcaption>From the agent <bdi>${author}</bdi>, not checked</figcaption>
              <blockquote dir="auto">${run.response.content}</blockquote>
            </figure>`
          : html`<${Outcome} run=${run} />`}
        ${run.body !== null && html`<${Content} run=${run} />`}
        ${run.receipt && html`<${Costs} run=${run} /><${Transactions} run=${run} />`}
        <${Decision} run=${run}>
          ${run.problem && !lacksContent(run) && isFromForm(run.key) && html`<a class="button" href="#/">Change the request</a>`}
        <//>
      <//>
    </div>`;
}

// A seller's answer is only ever text here, whatever type it claims.
function Content({ run: { body, bodyBase64, key, reply } }) {
  const isWhole = !bodyBase64 && body.length <= SHOWN_CHARS;
  return html`
    <figure class="quote">
      <figcaption>From the seller, not checked: ${count(reply.size, "byte")}</figcaption>
      ${!bodyBase64 && html`<blockquote class="mono" dir="auto">${body.slice(0, SHOWN_CHARS)}</blockquote>`}
    </figure>
    ${!isWhole && html`<p class="muted">For all of it, run <code>${"remit status KEY > FILE"}</code> with the key <code>${key}</code></p>`}`;
}

function Bid({ bid, chain }) {
  const fee = Number(bid.fee) === 0 ? "No fee" : bid.feeToken ? `Asks ${bid.fee} ${bid.feeToken}` : `Asks ${bid.fee}, which is not paid`;
  return html`
    <li class="bid ${toneOf(bid.state)}">
      <div class="row">
        <bdi class="name" title="${bid.agentName} (${bid.agentId})">${bid.agentName}</bdi>
        <${Badge} status=${bid.state}>${BID_STATES[bid.state]}<//>
      </div>
      ${bid.output && html`<p class="offer"><${Figures} text=${bid.output} /></p>`}
      <small class="muted">${fee}</small>
      ${bid.record && html`<small class="record ${bid.proven ? "" : "muted"}">${sentence(bid.record)}</small>`}
      ${bid.problem && html`
        <p class="why">
          ${bid.state === "failed"
            ? html`Failed: <q dir="auto">${bid.problem.message}</q>`
            : html`<${Figures} text=${sentence(bid.problem.message)} chain=${chain} />`}
        </p>`}
    </li>`;
}

const step = ({ at, kind, text }) => html`
  <li class=${toneOf(kind)}><${Time} at=${at} style=${{ timeStyle: "medium" }} /><bdi><${Figures} text=${text} /></bdi></li>`;
