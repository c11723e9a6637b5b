// The launch token arrives once, in the link's fragment, and stays in this tab.

export function takeToken() {
  const offered = location.hash.match(/^#token=([\w-]+)/);
  if (!offered) return false;
  sessionStorage.setItem("token", offered[1]);
  history.replaceState(null, "", "#/");
  return true;
}

export async function api(method, path, query = {}, body = undefined) {
  const banner = document.getElementById("offline");
  let reply;
  try {
    reply = await fetch(`/api/${path}?${new URLSearchParams(query)}`, {
      method,
      headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
    });
  } catch {
    banner.textContent = "The console has stopped, so this page may be out of date. Start it again with: remit console";
    banner.hidden = false;
    throw Object.assign(new Error("the console does not answer"), { code: "offline" });
  }
  banner.hidden = true;
  const value = await reply.json().catch(() => ({ error: { message: `the console answered ${reply.status}` } }));
  if (reply.status === 401) dispatchEvent(new Event("locked"));
  if (!reply.ok) throw Object.assign(new Error(value.error.message), { code: value.error.code });
  return value;
}

// Repeats `work` while the tab is shown, until `signal` aborts. Returns a function that runs it at once.
export function poll(signal, work, pauseMs) {
  let timer;
  async function round(forced) {
    if (signal.aborted) return;
    if (forced || !document.hidden) await work().catch(() => {}); // `api` has put up its banner.
    clearTimeout(timer);
    timer = setTimeout(round, pauseMs());
  }
  round(true);
  return () => round(true);
}
