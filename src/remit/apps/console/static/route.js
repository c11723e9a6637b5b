// The page is named by the URL's fragment, as in #/history?status=confirmed, so every link can be shared.

import { offeredToken, withoutBlanks } from "./api.js";
import { useEffect, useLayoutEffect, useState } from "./preact.js";

export function link(page, query = {}) {
  const text = new URLSearchParams(withoutBlanks(query)).toString();
  return `#/${page}${text && "?"}${text}`;
}

export const runLink = (key) => `#/run/${encodeURIComponent(key)}`;

function current() {
  const [, page = "", detail = "", query = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  const key = new URLSearchParams(`key=${detail}`).get("key");
  return { page, key, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    history.scrollRestoration = "manual";
    addEventListener("hashchange", () => (offeredToken() ? location.reload() : setRoute(current())));
    addEventListener("click", notePlace, { capture: true });
    setRoute(current());
  }, []);
  return route;
}

// Changes the query without a new entry in the browser's history.
export function refine(page, query) {
  history.replaceState(null, "", link(page, query));
  dispatchEvent(new Event("hashchange"));
}

function notePlace({ target }) {
  const href = target.closest("a")?.getAttribute("href");
  if (href) history.replaceState({ scrollY, href }, "");
}

// After Back, returns to the link that was followed, as soon as the list that holds it is drawn.
export function usePlace(isDrawn) {
  useLayoutEffect(() => {
    if (!isDrawn || !history.state) return;
    const followed = document.querySelector(`main a[href="${CSS.escape(history.state.href)}"]`);
    followed?.focus({ preventScroll: true });
    scrollTo(0, history.state.scrollY);
  }, [isDrawn]);
}
