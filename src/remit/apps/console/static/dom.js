// Elements are built from nodes and text only. The page's CSP forbids parsing any string as HTML.

export function h(spec, ...content) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const item of content.flat(Infinity)) {
    if (item instanceof Node || typeof item === "string") {
      element.append(item);
    } else if (item) {
      for (const [name, value] of Object.entries(item)) {
        if (typeof value === "function") element.addEventListener(name, value);
        else if (value !== false) element.setAttribute(name, value === true ? "" : value);
      }
    }
  }
  return element;
}

// Draws only when the data has changed, so that polling never takes the focus or a selection away.
export function painter(container, view) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text === drawn) return;
    drawn = text;
    const hadFocus = container.contains(document.activeElement);
    container.replaceChildren(...[view(data)].flat(Infinity).filter(Boolean));
    if (hadFocus) document.getElementById("page").focus({ preventScroll: true });
  };
}

// Sets addresses in a fixed-width face, spaces thousands apart, and shrinks digits past the sixth decimal.
// Only the style changes, so every character is shown, and copies as it is.
export function figures(text) {
  return text.split(/(\b\w{32,}\b|(?<![\w.-])\d+(?:\.\d+)?\b)/).map((part, n) => {
    const [, whole, fraction, dust] = part.match(/^(\d+)(\.\d{1,6})?(\d*)$/) ?? [];
    if (n % 2 === 0) return part;
    if (!whole) return h("code", part);
    const groups = whole.split(/(?=(?:\d{3})+$)/).map((group) => h("span.group", group));
    return h("span", groups, fraction, dust && h("span.dust", dust));
  });
}

export const shortId = (id) => h("code.muted", { title: id }, `${id.slice(0, 6)}…${id.slice(-4)}`);
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ :])/, (c) => c.toUpperCase()).replace(/\.?$/, ".");
export const empty = (title, ...text) => h("div.card.empty", h("h2", title), h("p.muted", text));

export function time(seconds, style = { dateStyle: "medium", timeStyle: "short" }) {
  const date = new Date(seconds * 1000);
  return h("time.muted", { datetime: date.toISOString() }, date.toLocaleString(undefined, style));
}

const TONES = {
  good: ["confirmed", "answered", "delivered", "checked", "approved"],
  bad: ["refused", "failed", "reverted", "expired", "replaced"],
  warn: ["waiting", "pending", "stale"],
};
export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "plain";
export const badge = (status, text = status) => h(`span.badge.${tone(status)}`, text);
