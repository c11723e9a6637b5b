// A plan or a batch: its preview at any length, and its steps or rows as they get on.

import { get, save, useAction } from "../api.js";
import { html, useEffect, useRef, useState } from "../preact.js";
import { runLink } from "../route.js";
import { Card, Fact, Loading, Problem } from "./layout.js";
import { Preview } from "./preview.js";
import { Badge, count, Figures, sentence } from "./text.js";

const PAGE_SIZE = 25;
const PAUSE_MS_PER_ROW = 2;

const isRow = ({ label }) => /^(Line \d|No longer listed)/.test(label);

// A batch is polled in brief. This reads it whole when it has changed or is under way: the longer, the less often.
export function useWhole(run, isWanted = true) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const last = useRef({ at: -Infinity, number: 0 });
  const isBatch = run.kind === "batch";
  useEffect(() => {
    if (!isBatch || !isWanted) return;
    async function read() {
      last.current = { at: performance.now(), status: run.status, number: last.current.number + 1 };
      const { number } = last.current;
      const result = await get("run", { key: run.key }).then((data) => ({ data }), (error) => ({ error }));
      if (number !== last.current.number) return;
      setState((old) => ({ data: old.data, ...result }));
      if (result.error || run.status === "pending") setTimeout(() => setRound(round + 1), 2000);
    }
    const dueAt = last.current.at + run.progress.total * PAUSE_MS_PER_ROW;
    const timer = setTimeout(read, run.status === last.current.status ? dueAt - performance.now() : 0);
    return () => clearTimeout(timer);
  }, [run.status, run.requestId, JSON.stringify(run.progress), isWanted, round]);
  return isBatch ? state : { data: run };
}

// Whether the preview on the page is that of the request which a press would approve.
export const isShown = (run, whole) => whole.data?.requestId === run.requestId;

// A long list, a page at a time, with a search through all of it.
export function Paged({ items, name, textOf, children: draw }) {
  const [search, setSearch] = useState("");
  const [wanted, setWanted] = useState(0);
  if (items.length <= PAGE_SIZE) return draw(items);
  const words = search.toLowerCase().split(/\s+/);
  const found = items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
  const lastPage = Math.max(Math.ceil(found.length / PAGE_SIZE) - 1, 0);
  const page = Math.min(wanted, lastPage);
  const [from, to] = [page * PAGE_SIZE, Math.min((page + 1) * PAGE_SIZE, found.length)];
  const turn = (label, other) => html`
    <button class="quiet" type="button" aria-disabled=${other < 0 || other > lastPage}
      onClick=${() => setWanted(Math.max(Math.min(other, lastPage), 0))}>${label}</button>`;
  return html`
    <div class="pager">
      <div class="field">
        <input type="search" aria-label="Search the ${name}" placeholder="Search the ${name}" value=${search}
          onInput=${({ target }) => (setSearch(target.value), setWanted(0))} />
      </div>
      <small class="muted" role="status">${found.length ? `${from + 1}–${to} of ${found.length}` : "Nothing matches"}</small>
      ${turn("Previous", page - 1)}${turn("Next", page + 1)}
    </div>
    <div class="scroll" key=${page} tabindex="0">${draw(found.slice(from, to))}</div>`;
}

// A batch's rows come first, so that the totals and warnings stand next to the decision.
export function WholePreview({ run, lines, error, earlier }) {
  if (!lines) return html`<${Loading} error=${error} />`;
  if (run.kind !== "batch") return html`<${Preview} lines=${lines} earlier=${earlier} chain=${run.chain} />`;
  const rows = run.status === "waiting" || run.steps.length === 0 ? lines.filter(isRow) : [];
  return html`
    <${Paged} items=${rows} name="preview" textOf=${({ label, text }) => `${label} ${text}`}>
      ${(some) => html`<${Preview} lines=${some} />`}
    <//>
    <${Preview} lines=${lines.filter((line) => !isRow(line))} />`;
}

export function Progress({ run: { kind, progress: { paid, total } } }) {
  const text = `${paid} of ${count(total, kind === "plan" ? "step" : "row")} paid`;
  return total > 0 && html`
    <div class="row progress"><progress max=${total} value=${paid} aria-label="Paid"></progress><small class="muted">${text}</small></div>`;
}

export function Parts({ run, whole: { data, error } }) {
  const saving = useAction();
  const [onlyUnpaid, setOnlyUnpaid] = useState(false);
  const isBatch = run.kind === "batch";
  const { paid, total } = run.progress;
  const canFilter = isBatch && (onlyUnpaid || (paid > 0 && paid < total));
  const parts = data?.steps.filter(({ status }) => !onlyUnpaid || status !== "confirmed");
  const results = isBatch && html`
    <button class="quiet" type="button" onClick=${() => saving.act(() => save("batches/results.csv", { key: run.key }, "remit-results.csv"))}>
      Download the results
    </button>`;
  const textOf = (row) => `line ${row.number} ${row.summary} ${row.status} ${row.id ?? ""} ${row.memo ?? ""}`;
  return data?.steps.length !== 0 && html`
    <${Card} title=${isBatch ? "Rows" : "Steps"} aside=${results}>
      <${Progress} run=${run} />
      <${Problem} error=${saving.error} />
      ${canFilter && html`
        <label class="tick"><input type="checkbox" checked=${onlyUnpaid} onChange=${() => setOnlyUnpaid(!onlyUnpaid)} />Only what is not paid</label>`}
      ${parts
        ? html`
          <${Paged} items=${parts} name="rows" textOf=${textOf}>
            ${(some) => html`<dl class="facts parts">${some.map((part) => html`<${Part} part=${part} noun=${isBatch ? "Line" : "Step"} />`)}</dl>`}
          <//>`
        : html`<${Loading} error=${error} />`}
    <//>`;
}

function Part({ part, noun }) {
  const name = part.isGone ? "No longer listed" : `${noun} ${part.number}`;
  return html`
    <${Fact} label=${part.key ? html`<a href=${runLink(part.key)}>${name}</a>` : name}>
      <span>${part.kind === "pay" ? html`<bdi>${part.summary}</bdi>` : html`<${Figures} text=${part.summary} exact />`}</span>
      <${Badge} status=${part.status} />
      ${part.problem && html`<small class="caution bad"><${Figures} text=${sentence(part.problem.message)} /></small>`}
      ${part.id && html`<small class="muted">Id: <bdi class="mono">${part.id}</bdi></small>`}
      ${part.memo && html`<small class="muted">Memo: <q dir="auto">${part.memo}</q></small>`}
    <//>`;
}
