// The question before a freeze or a revocation, and then what it has stopped and what it could not.

import { post, useAction } from "../api.js";
import { html, useState } from "../preact.js";
import { runLink } from "../route.js";
import { Dialog, Problem, useFocusKeeper } from "./layout.js";
import { count, Summary } from "./text.js";

export function StopDialog({ title, doneTitle, button, path, values, onClose, children }) {
  const { act, busy, error } = useAction();
  const [result, setResult] = useState(null);
  const box = useFocusKeeper();
  const item = (run) => html`<li><a href=${runLink(run.key)} onClick=${onClose}><${Summary} run=${run} /></a></li>`;
  const list = (tone, runs, text) =>
    runs.length > 0 && html`<div class="banner ${tone}"><strong>${count(runs.length, "request")} ${text}</strong><ul>${runs.map(item)}</ul></div>`;
  return html`
    <${Dialog} title=${result ? doneTitle : title} onClose=${onClose}>
      <div class="stack" ref=${box} tabindex="-1">
        ${result
          ? html`
            ${list("plain", result.stopped, "stopped")}
            ${list("warn", result.live, "had been sent already, and may still land")}
            ${result.live.length === 0 && html`<p role="status">Nothing that was sent is still open.</p>`}`
          : html`<p>${children}</p><${Problem} error=${error} />`}
        <div class="actions">
          ${!result && html`
            <button class="danger" type="button" aria-disabled=${busy}
              onClick=${() => act(async () => setResult(await post(path, values)))}>${button}</button>`}
          <button type="button" onClick=${onClose}>${result ? "Close" : "Go back"}</button>
        </div>
      </div>
    <//>`;
}
