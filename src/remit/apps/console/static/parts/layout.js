// The boxes that views are made of.

import { html, useId, useLayoutEffect, useRef } from "../preact.js";
import { Figures, sentence } from "./text.js";

export const Card = ({ title, aside, children }) => html`
  <section class="card" aria-label=${title}>
    <div class="row"><h2>${title}</h2>${aside}</div>
    ${children}
  </section>`;

export const Empty = ({ title, children }) => html`
  <div class="card empty"><h2>${title}</h2><p class="muted">${children}</p></div>`;

export const Fact = ({ label, tone, children }) => html`<div class=${tone}><dt>${label}</dt><dd>${children}</dd></div>`;

export const Problem = ({ error }) =>
  error && html`<p class="banner bad" role="alert"><${Figures} text=${sentence(error.message)} /></p>`;

// What stands in for data that has not come.
export const Loading = ({ error }) =>
  error ? html`<${Problem} error=${error} />` : html`<p class="muted">Loading…</p>`;

// A modal dialog, open for as long as it is drawn. The focus starts on its title, never on a button.
export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => {
      element.close(); // This gives the focus back, unless what had it has gone.
      if (!document.activeElement.closest("main, header")) document.querySelector("main")?.focus({ preventScroll: true });
    };
  }, []);
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onClose=${onClose}>
      <div class="stack"><h2 id=${id} tabindex="-1" autofocus>${title}</h2>${children}</div>
    </dialog>`;
}

// Keeps the keyboard's place: when a control inside goes away while it has the focus, the box takes it.
export function useFocusKeeper() {
  const box = useRef();
  const hadFocus = box.current?.contains(document.activeElement);
  useLayoutEffect(() => {
    if (hadFocus && document.activeElement === document.body) box.current?.focus({ preventScroll: true });
  });
  return box;
}
