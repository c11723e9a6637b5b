// Calls to the wallet's service, and the hooks that keep their answers fresh.

import { useEffect, useRef, useState } from "./preact.js";

const READ_TIMEOUT_MS = 5000;
const SLOW_TIMEOUT_MS = 40000; // For whatever asks a node or the hub.
const SLOW_READS = ["holdings", "agents", "runs.csv", "batches/results.csv"];

// Announces "changed" after each write, so that every view reads again.
const writes = new EventTarget();

// The token arrives in the link's fragment. Once the service has accepted it, it moves to where every tab
// finds it. So a wrong link locks only its own tab.
export const offeredToken = () => location.hash.match(/^#token=([\w-]+)/)?.[1];

function keep(token) {
  localStorage.setItem("token", token);
  history.replaceState(null, "", "#/");
}

export function forgetToken() {
  localStorage.removeItem("token");
  location.reload();
}

const failure = (code, message, more) => Object.assign(new Error(message), { code, ...more });

async function call(url, options, timeoutMs) {
  const token = offeredToken() ?? localStorage.getItem("token");
  if (!token) throw failure("unauthorized", "the console is locked");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...options.headers };
  let reply, body;
  try {
    reply = await fetch(`v1/${url}`, { ...options, headers, signal: AbortSignal.timeout(timeoutMs) });
    body = await reply.blob();
  } catch {
    const doubt = options.method === "POST" ? ", so this may or may not have reached it" : "";
    throw failure("offline", `the wallet does not answer${doubt}`);
  }
  if (reply.ok) {
    if (token === offeredToken()) keep(token);
    return body;
  }
  if (!body.type.includes("json")) throw failure("offline", `the wallet's address answers HTTP ${reply.status}`);
  const { code, message, field, problems } = JSON.parse(await body.text()).error;
  throw failure(code, message, { field, problems });
}

export const withoutBlanks = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));

const urlOf = (path, query) => `${path}?${new URLSearchParams(withoutBlanks(query))}`;

function download(path, query = {}) {
  const isSlow = SLOW_READS.includes(path) || (path === "run" && !query.brief);
  return call(urlOf(path, query), {}, isSlow ? SLOW_TIMEOUT_MS : READ_TIMEOUT_MS);
}

export async function save(path, query, name) {
  const href = URL.createObjectURL(await download(path, query));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export const get = async (path, query) => JSON.parse(await (await download(path, query)).text());

export const post = (path, values = {}) => write(path, { body: JSON.stringify(values) });

export const upload = (path, query, body) => write(urlOf(path, query), { body, headers: { "Content-Type": "text/csv" } });

async function write(url, options) {
  try {
    const body = await call(url, { method: "POST", ...options }, SLOW_TIMEOUT_MS);
    return JSON.parse(await body.text());
  } finally {
    writes.dispatchEvent(new Event("changed"));
  }
}

// Calls `load` now, after each write, and again `pauseMs(data)` after each answer. Gives {data, error}.
// The last data outlives an error, and an answer that a newer question has overtaken is dropped.
export function usePolling(load, inputs, { pauseMs = () => 3000, whileHidden = false } = {}) {
  const [state, setState] = useState({});
  useEffect(() => {
    let timer, data;
    let newest = 0;
    async function round() {
      clearTimeout(timer);
      const mine = ++newest;
      if (document.hidden && !whileHidden && data) return;
      const result = await load(data).then((data) => ({ data }), (error) => ({ error }));
      if (mine !== newest) return;
      data = result.data ?? data;
      setState((old) => ({ data: old.data, ...result }));
      if (result.error?.code !== "unauthorized") timer = setTimeout(round, result.error ? 2000 : pauseMs(data));
    }
    const listening = new AbortController();
    writes.addEventListener("changed", round, { signal: listening.signal });
    document.addEventListener("visibilitychange", round, { signal: listening.signal });
    round();
    return () => {
      newest++;
      clearTimeout(timer);
      listening.abort();
    };
  }, inputs);
  return state;
}

// Polls one route. It is read at once when `alsoWhen` changes.
export const useGet = (path, query = {}, { alsoWhen, ...options } = {}) =>
  usePolling(() => get(path, query), [path, JSON.stringify(query), alsoWhen], options);

// For something that a person sets off. `act(work)` runs one piece of work at a time, and keeps its error.
export function useAction() {
  const [state, setState] = useState({ busy: false });
  const running = useRef(false);
  async function act(work) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    const error = await work().then(() => undefined, (error) => error);
    running.current = false;
    setState({ busy: false, error });
  }
  return { ...state, act };
}
