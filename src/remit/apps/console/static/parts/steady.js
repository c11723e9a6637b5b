// A button for what cannot be taken back. A click on it counts only if it was meant for it:
//
// - the button has been uncovered and in one place for a moment, and
// - the mouse was moved onto it, as opposed to the button arriving under a mouse at rest.
//
// Give it a `key` that names what it decides, so that another subject is another button.
// A key press always counts, because the page never puts the focus on such a button.

import { html, useLayoutEffect, useRef, useState } from "../preact.js";

const STILL_MS = 600;
const LOOK_EVERY_MS = 100;

let aimedAt = null;
addEventListener("pointermove", ({ target }) => (aimedAt = target.closest?.("button")));

function placeOf(element) {
  const { left, top } = element.getBoundingClientRect();
  return { x: left + scrollX, y: top + scrollY, top, pageHeight: document.documentElement.scrollHeight };
}

// As by a dialog. The second half of a double tap that closes one must not reach what lay beneath.
function isCovered(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  const onTop = document.elementFromPoint(left + width / 2, top + height / 2);
  return document.hidden || (onTop !== null && !element.contains(onTop));
}

// A person's scrolling is no move. The scrolling that a shrinking page causes is.
function hasMoved(from, to) {
  const differs = (name) => Math.abs(from[name] - to[name]) > 2;
  return differs("x") || differs("y") || (differs("top") && differs("pageHeight"));
}

export function SteadyButton({ onPress, disabled, children, ...attributes }) {
  const button = useRef();
  const last = useRef();
  const pointerType = useRef();
  const [looksStill, setLooksStill] = useState(false);
  const [wasIgnored, setWasIgnored] = useState(false);

  function isStill() {
    const place = placeOf(button.current);
    const moved = !last.current || isCovered(button.current) || hasMoved(last.current.place, place);
    last.current = { place, since: moved ? performance.now() : last.current.since };
    const still = performance.now() - last.current.since >= STILL_MS;
    setLooksStill(still);
    return still;
  }

  useLayoutEffect(() => {
    isStill();
    const timer = setInterval(isStill, LOOK_EVERY_MS);
    return () => clearInterval(timer);
  }, []);

  function click(event) {
    if (disabled) return;
    const byKeyboard = event.detail === 0;
    const wasAimed = pointerType.current !== "mouse" || aimedAt === button.current;
    const counts = byKeyboard || (isStill() && wasAimed);
    setWasIgnored(!counts);
    if (counts) onPress();
    else if (event.detail === 1) setTimeout(() => (aimedAt = button.current), STILL_MS); // They have been told.
  }

  return html`
    <span class="steady">
      <button ...${attributes} ref=${button} type="button" aria-disabled=${Boolean(disabled) || !looksStill}
        onPointerDown=${(event) => (pointerType.current = event.pointerType)} onClick=${click}>${children}</button>
      ${wasIgnored && html`<small class="banner warn" role="alert">This had just moved, so nothing was done. Read it, then press again.</small>`}
    </span>`;
}
