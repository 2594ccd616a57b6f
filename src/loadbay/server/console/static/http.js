// Requests to the server. Each throws an Error whose message can be shown.

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("loadbay does not answer. Is `loadbay serve` running?");
  });
  if (response.status === 401 || (response.redirected && new URL(response.url).pathname === "/sign-in")) {
    location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
    throw new Error("The session has ended.");
  }
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Error(body.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

export async function api(method, path, body, headers = {}) {
  const response = await ask(path, {
    method,
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  return response.status === 204 ? null : response.json();
}

export async function html(path) {
  const template = document.createElement("template");
  template.innerHTML = await (await ask(path)).text();
  return template.content;
}

// Shows a failure above the page, or with no text takes it away.
export function tell(text) {
  Object.assign(document.getElementById("stale"), { textContent: text, hidden: !text });
}

// Calls `work` again and again while the tab is seen, until it returns false. A failure shows above the page.
export function poll(work, milliseconds) {
  setTimeout(async () => {
    if (document.hidden) await new Promise((seen) => document.addEventListener("visibilitychange", seen, { once: true }));
    try {
      const again = await work();
      tell("");
      if (again === false) return;
    } catch (error) {
      tell(`This page is out of date. ${error.message}`);
    }
    poll(work, milliseconds);
  }, milliseconds);
}
