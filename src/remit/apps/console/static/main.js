// Chooses the page by the URL's fragment, and keeps what is shown up to date.

import { api, poll, takeToken } from "./api.js";
import { empty, h, painter, sentence } from "./dom.js";
import { formView } from "./form.js";
import { agentsView, historyView, holdingsView, waitingView } from "./lists.js";
import { runView } from "./run.js";

const byId = (id) => document.getElementById(id);
const session = new AbortController();
let visit = new AbortController();

function watch(path, paint, pauseMs) {
  return poll(session.signal, async () => paint(await api("GET", path)), () => pauseMs);
}

// Shows a page's data, and asks again after `pauseMs(data)`.
function show(path, query, view, pauseMs) {
  const signal = AbortSignal.any([visit.signal, session.signal]);
  const problemView = (problem) => empty("This cannot be shown", sentence(problem));
  const paint = painter(byId("page"), ({ data, problem }) => (problem ? problemView(problem) : view(data, refresh)));
  let data;
  async function load() {
    try {
      data = await api("GET", path, query);
      if (!signal.aborted) paint({ data });
    } catch (error) {
      if (!signal.aborted && !data) paint({ problem: error.message });
    }
  }
  const refresh = poll(signal, load, () => (data ? pauseMs(data) : 2000));
}

function followRun(run, refresh) {
  if (byId("announcer").textContent !== run.outcome) {
    byId("announcer").textContent = run.outcome;
    refreshWaiting();
    if (run.receipt) refreshHoldings();
  }
  return runView(run, refresh);
}

function route() {
  if (takeToken()) return location.reload();
  visit.abort();
  visit = new AbortController();
  const [, page = "", detail = ""] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.dataset.page === page && "page");
  }
  if (page === "run") {
    const key = new URLSearchParams(`key=${detail}`).get("key");
    show("run", { key }, followRun, ({ status }) => ({ running: 150, pending: 500 })[status] ?? 2000);
  } else if (page === "waiting") {
    show("waiting", {}, waitingView, () => 2000);
  } else if (page === "history") {
    show("history", { page: Number(detail) }, (data) => historyView(data, Number(detail)), () => 2000);
  } else {
    show("chains", {}, formView, () => 60000);
  }
}

function countWaiting(requests) {
  Object.assign(byId("waiting-count"), { textContent: requests.length, hidden: requests.length === 0 });
}

function lock() {
  session.abort();
  byId("side").hidden = true;
  const how = ["Open the link that ", h("code", "remit console"), " printed. Each start has a link of its own."];
  byId("page").replaceChildren(empty("This console is locked", how));
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = next));
}

if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
byId("theme").addEventListener("click", switchTheme);
addEventListener("locked", lock);
addEventListener("hashchange", () => {
  route();
  byId("page").focus({ preventScroll: true });
  scrollTo(0, 0);
});

takeToken();
const refreshHoldings = watch("holdings", painter(byId("holdings"), holdingsView), 10000);
const refreshWaiting = watch("waiting", countWaiting, 2000);
watch("agents", painter(byId("agents"), agentsView), 4000);
route();
