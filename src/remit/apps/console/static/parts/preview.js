// What a payment would do, and who asks for it. The wallet's facts come first, and the requester's words last.

import { html, useRef } from "../preact.js";
import { runLink } from "../route.js";
import { Fact } from "./layout.js";
import { Figures, Requester, sentence, Time } from "./text.js";

// These may hold a requester's own text, in which nothing is set off as an amount or a contact.
const VERBATIM = ["Through", "Headers", "Body", "Planned by"];

// The lines of the request that this run's newest one has replaced, if this page showed it.
export function useEarlierLines({ requestId, verdict, status }) {
  const seen = useRef({});
  if (status === "waiting" && requestId !== seen.current.requestId) {
    seen.current = { requestId, lines: verdict.lines, earlier: seen.current.lines };
  }
  return seen.current.earlier;
}

// The wallet has named the recipient itself, so no contact is looked up on that line.
export function Preview({ lines, earlier, chain }) {
  function line({ label, text }) {
    const isNew = earlier && !earlier.some((old) => old.text === text);
    const old = isNew && label !== "Warning" && earlier.find((old) => old.label === label);
    return html`
      <${Fact} label=${label} tone=${label === "Warning" || isNew ? "warn" : label === "Total" ? "strong" : null}>
        ${VERBATIM.includes(label) || VERBATIM.includes(text.split(":")[0]) ? html`<bdi>${text}</bdi>` : html`
          <${Figures} text=${label === "Warning" ? sentence(text) : text} chain=${label === "Recipient" ? null : chain}
            exact=${/^(Leaves|Total|Step|Line)/.test(label)} />`}
        ${old && html`<small class="was">Before: <${Figures} text=${old.text} chain=${chain} /></small>`}
      <//>`;
  }
  return html`<dl class="facts">${lines.map(line)}</dl>`;
}

export function Reasons({ run, hasNewTerms }) {
  const { reasons } = run.verdict;
  const changed = hasNewTerms || reasons.some(({ code }) => code === "outside_approval");
  const reason = ({ message }) => html`<li><${Figures} text=${sentence(message)} chain=${run.chain} /></li>`;
  return (changed || reasons.length > 0) && html`
    <div class="banner warn">
      <strong>${changed ? "The terms have changed, so nothing was signed. Read them again." : "Why you are asked"}</strong>
      <ul>${reasons.map(reason)}</ul>
    </div>`;
}

export const Memo = ({ run }) =>
  run.memo && html`
    <figure class="quote">
      <figcaption>Memo from <${Requester} run=${run} />, not checked</figcaption>
      <blockquote dir="auto">${run.memo}</blockquote>
    </figure>`;

export const Origin = ({ run }) => html`
  <dl class="origin">
    <${Fact} label="Asked by"><${Requester} run=${run} /><//>
    <${Fact} label="Asked at"><${Time} at=${run.createdAt} /><//>
    ${run.expiresAt && html`<${Fact} label="Lapses"><${Time} at=${run.expiresAt} /><//>`}
    <${Fact} label="Key"><bdi class="mono">${run.key}</bdi><//>
    ${run.partOf && html`<${Fact} label="Part of"><a class="mono" href=${runLink(run.partOf)}><bdi>${run.partOf}</bdi></a><//>`}
  </dl>`;
