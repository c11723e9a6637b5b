// What waits for the owner. No card leaves, shrinks or changes places by itself: one that has been decided,
// here or anywhere else, stays and says how it ended. New ones join at the end.

import { get, usePolling } from "../api.js";
import { isShown, Progress, useWhole, WholePreview } from "../parts/bundle.js";
import { Decision, Outcome } from "../parts/decision.js";
import { Empty, Loading, useFocusKeeper } from "../parts/layout.js";
import { Memo, Origin, Reasons, useEarlierLines } from "../parts/preview.js";
import { Badge, statusOf, Summary } from "../parts/text.js";
import { html, useLayoutEffect, useRef, useState } from "../preact.js";
import { runLink } from "../route.js";
import { TogetherDialog } from "./together.js";

const isWaiting = (run) => run.status === "waiting";
// A plan or a batch is approved only beside its own preview.
const isSelectable = (run) => isWaiting(run) && !run.progress;
const isOpen = (run) => ["waiting", "running", "approved", "pending"].includes(run.status);

async function refreshed(shown = []) {
  const pending = new Map((await get("pending", { brief: true })).map((run) => [run.key, run]));
  const newest = (run) => pending.get(run.key) ?? (isOpen(run) ? get("run", { key: run.key, brief: true }) : run);
  const arrivals = [...pending.values()].filter((run) => !shown.some(({ key }) => key === run.key));
  arrivals.sort((a, b) => isWaiting(b) - isWaiting(a));
  return [...(await Promise.all(shown.map(newest))), ...arrivals];
}

export function WaitingView() {
  const [visit, setVisit] = useState(0);
  return html`<${Inbox} key=${visit} onClear=${() => setVisit(visit + 1)} />`;
}

function Inbox({ onClear }) {
  const pauseMs = (runs) => (runs.some(({ status }) => status === "running") ? 500 : 1500);
  const { data: runs, error } = usePolling(refreshed, [], { pauseMs });
  const [ticked, setTicked] = useState([]); // Requests' ids, so that new terms are not ticked.
  const [together, setTogether] = useState(null);
  if (!runs) return html`<h1>Waiting for you</h1><${Loading} error=${error} />`;

  const waiting = runs.filter(isSelectable);
  const chosen = waiting.filter(({ requestId }) => ticked.includes(requestId));
  const tick = (id) => setTicked(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id]);
  const card = (run) => html`<${Request} key=${run.key} run=${run} isTicked=${chosen.includes(run)} onTick=${tick} />`;
  return html`
    <div class="row heading">
      <h1>Waiting for you</h1>
      ${!runs.every(isOpen) && html`<button class="quiet" type="button" onClick=${onClear}>Clear what has ended</button>`}
    </div>
    ${runs.length === 0 && html`
      <${Empty} title="Nothing waits for you">What your policy does not cover appears here, unsigned, until you decide.<//>`}
    ${runs.map(card)}
    ${runs.filter((run) => !run.progress).length > 1 && html`
      <div class="tray ${chosen.length > 0 ? "held" : ""}">
        <span role="status">${chosen.length} selected</span>
        <button class="quiet" type="button" onClick=${() => setTicked(chosen.length ? [] : waiting.map((run) => run.requestId))}>
          ${chosen.length ? "Select none" : "Select all"}
        </button>
        <button type="button" aria-disabled=${chosen.length === 0} onClick=${() => chosen.length && setTogether(chosen)}>
          Review together
        </button>
      </div>`}
    ${together && html`<${TogetherDialog} runs=${together} onClose=${() => setTogether(null)} />`}`;
}

// Keeps an element from shrinking, until the window's width changes.
function useLeastHeight(ref) {
  useLayoutEffect(() => {
    ref.current.style.minHeight = `${ref.current.getBoundingClientRect().height}px`;
  });
  useLayoutEffect(() => {
    let width = innerWidth;
    function release() {
      if (innerWidth !== width) ref.current.style.minHeight = "";
      width = innerWidth;
    }
    addEventListener("resize", release);
    return () => removeEventListener("resize", release);
  }, []);
}

function Request({ run, isTicked, onTick }) {
  const card = useFocusKeeper();
  const earlier = useEarlierLines(run);
  const asked = useRef(run); // As it was when it last waited.
  if (isWaiting(run)) asked.current = run;
  const whole = useWhole(run, isWaiting(run));
  const isUnseen = isWaiting(run) && !isShown(run, whole);
  const lines = isUnseen ? null : ((run.kind === "batch" ? whole.data : asked.current)?.verdict?.lines ?? []);
  useLeastHeight(card);
  return html`
    <section ref=${card} class="card request ${isWaiting(run) ? "" : "decided"}" tabindex="-1" aria-label="Request ${run.key}">
      <div class="row">
        <h2><a href=${runLink(run.key)}><${Summary} run=${run} /></a></h2>
        <${Badge} status=${statusOf(run)} />
      </div>
      <${WholePreview} run=${asked.current} lines=${lines} error=${whole.error} earlier=${earlier} />
      ${isWaiting(asked.current) && html`<${Reasons} run=${asked.current} hasNewTerms=${Boolean(earlier)} />`}
      <${Origin} run=${asked.current} />
      <${Memo} run=${run} />
      ${!isWaiting(run) && html`<${Outcome} run=${run} />`}
      ${run.progress?.hasMovedFunds && html`<${Progress} run=${run} />`}
      <${Decision} run=${run} isUnseen=${isUnseen}>
        ${isSelectable(run) && html`
          <label class="tick"><input type="checkbox" checked=${isTicked} onChange=${() => onTick(run.requestId)} />Select</label>`}
      <//>
    </section>`;
}
