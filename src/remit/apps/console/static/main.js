// The frame around every page: the bar, the notices, the side and the footer.

import { forgetToken, useGet } from "./api.js";
import { Empty, Loading } from "./parts/layout.js";
import { h, html, render, useEffect, useErrorBoundary, useLayoutEffect, useRef } from "./preact.js";
import { useRoute } from "./route.js";
import { AuditView } from "./views/audit.js";
import { ContactsView } from "./views/contacts.js";
import { FreezeSwitch, FrozenNotice } from "./views/freeze.js";
import { GrantsView } from "./views/grants.js";
import { HistoryView } from "./views/history.js";
import { NewView } from "./views/new.js";
import { RunView } from "./views/run.js";
import { Agents, Balances } from "./views/side.js";
import { SpendingView } from "./views/spending.js";
import { WaitingView } from "./views/waiting.js";
import { Wallet } from "./wallet.js";

const PAGES = new Map([
  ["", { label: "New", View: NewView }],
  ["waiting", { label: "Waiting", View: WaitingView }],
  ["history", { label: "History", View: HistoryView }],
  ["spending", { label: "Spending", View: SpendingView }],
  ["grants", { label: "Grants", View: GrantsView }],
  ["contacts", { label: "Contacts", View: ContactsView }],
  ["log", { label: "Log", View: AuditView }],
  ["run", { View: RunView }],
]);

function Console() {
  const route = useRoute();
  const { data, error } = useGet("wallet", {}, { pauseMs: () => 2000 });
  if (error?.code === "unauthorized") {
    return html`
      <${Closed}>
        <${Empty} title="This console is locked">
          Open the link that was printed when the wallet last started. It has <code>#token=</code> in it.
        <//>
      <//>`;
  }
  if (!data) return html`<${Closed}><${Loading} error=${error} /><//>`;
  return html`<${Open} route=${route} wallet=${data} isOffline=${Boolean(error)} />`;
}

const Brand = () => html`<a class="brand" href="#/"><img src="icon.svg" alt="" width="26" height="26" />Remit</a>`;

const Closed = ({ children }) => html`
  <header class="bar"><${Brand} /></header>
  <div class="layout"><main>${children}</main></div>`;

function Open({ route, wallet, isOffline }) {
  const pending = useGet("pending", { brief: true }, { pauseMs: () => 2000, whileHidden: true }).data ?? [];
  const waiting = pending.filter(({ status }) => status === "waiting").length;
  const holdings = useGet("holdings", {}, { pauseMs: () => 10000, alsoWhen: pending.length });

  useEffect(() => {
    const state = isOffline ? "No answer · " : wallet.frozen ? "Frozen · " : "";
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${state}Remit`;
    document.querySelector("link[rel=icon]").href = waiting > 0 ? "icon-waiting.svg" : "icon.svg";
  }, [waiting, isOffline, Boolean(wallet.frozen)]);

  const tab = ([page, { label }]) =>
    label && html`
      <a href="#/${page}" aria-current=${page === route.page ? "page" : null}>
        ${label}${page === "waiting" && html`<span class="count ${waiting ? "" : "none"}">${waiting}</span>`}
      </a>`;
  return html`
    <${Wallet.Provider} value=${{ ...wallet, holdings: holdings.data, isOffline }}>
      <header class="bar"><${Brand} /><nav aria-label="Pages">${[...PAGES].map(tab)}</nav><${FreezeSwitch} /></header>
      ${wallet.frozen && html`<${FrozenNotice} frozen=${wallet.frozen} />`}
      ${isOffline && html`
        <p class="banner bad notice offline" role="alert">
          <strong>The wallet does not answer, so this page may be out of date.</strong> It has been stopped or suspended,
          ${" "}or cannot be reached. If you start it again, open the link that it prints.
        </p>`}
      <div class="layout">
        <${Page} key="${route.page}/${route.key}" route=${route} />
        <aside><${Balances} holdings=${holdings} /><${Agents} /></aside>
      </div>
      <footer>
        <label class="tick"><input id="every-digit" type="checkbox" />Every digit</label>
        <button class="quiet" type="button" onClick=${switchTheme}>Light or dark</button>
        <button class="quiet" type="button" onClick=${forgetToken}>Lock this browser</button>
      </footer>
    <//>`;
}

// A page that fails to draw says so, and leaves the bar and its freeze switch working.
function Page({ route }) {
  const [error] = useErrorBoundary((error) => reportError(error));
  const main = useRef();
  useLayoutEffect(() => {
    if (document.activeElement.closest("main .field")) return; // A filter has gone back to the first page.
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route.query.page]);
  const { View } = PAGES.get(route.page) ?? PAGES.get("");
  return html`<main ref=${main} tabindex="-1">${error ? html`<${Loading} error=${error} />` : h(View, { route })}</main>`;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
addEventListener("storage", ({ key }) => key === "token" && location.reload()); // Another tab has locked or unlocked.
render(h(Console), document.getElementById("console"));
