// Run, Stop and Resume, wherever a page has their buttons.

import { api, html } from "./http.js";
import { refresh } from "./live.js";

const CONTROLS = {
  async run(plan) {
    const dialog = (await html(`/run-dialog?${new URLSearchParams({ plan })}`)).querySelector("dialog");
    prepare(dialog, plan);
    show(dialog);
  },
  async stop(id) {
    await api("POST", `/api/v1/executions/${id}/cancel`);
    await refresh();
  },
  async resume(id) {
    watch(await api("POST", `/api/v1/executions/${id}/resume`));
  },
};

let isLeaving = false;
// The Back button may bring the page back as it was left.
addEventListener("pageshow", (event) => event.persisted && isLeaving && location.reload());

function watch(execution) {
  isLeaving = true;
  location.assign(`/executions/${execution.id}`);
}

let isBusy = false;

// A second click does nothing while the first is under way. The button is not disabled, as it would lose the focus.
async function once(button, work, refused) {
  if (isBusy || isLeaving) return;
  isBusy = true;
  button.ariaBusy = "true";
  await work().catch((error) => refused(error.message));
  isBusy = false;
  button.ariaBusy = null;
}

function show(dialog) {
  dialog.querySelector("[data-close]").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

function tell(message) {
  const dialog = document.createElement("dialog");
  dialog.ariaLabel = "Not done";
  dialog.innerHTML = `<form><h2>Not done</h2><p class="notice bad" role="alert"></p>
    <footer><button type="button" data-close>Close</button></footer></form>`;
  dialog.querySelector("p").textContent = message;
  show(dialog);
}

function prepare(dialog, plan) {
  const form = dialog.querySelector("form"), refusal = dialog.querySelector("[role=alert]");
  const template = dialog.querySelector("template");
  // If an answer is lost, the same request can be sent again without running twice.
  let key = newKey();
  form.addEventListener("input", () => (key = newKey()));
  form.querySelector("[data-add]").addEventListener("click", () => {
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input").focus();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const path = `/api/v1/plans/${encodeURIComponent(plan)}/executions`;
    const queue = async () => watch(await api("POST", path, requestOf(form), { "Idempotency-Key": key }));
    once(event.submitter, queue, (message) => {
      refusal.textContent = message;
      refusal.hidden = false;
      refusal.scrollIntoView({ block: "nearest" });
    });
  });
}

// randomUUID is missing on a page that is served without TLS.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function requestOf(form) {
  const fields = new FormData(form), text = (name) => fields.get(name)?.trim() || undefined;
  const request = { params: parametersOf(form), full: text("extent") === "full" };
  if (text("extent") === "range") {
    if (!text("from") && !text("to")) throw new Error("A range needs From, To or both.");
    Object.assign(request, { from: text("from"), to: text("to") });
  }
  if (text("workspaces")) {
    request.workspaces = text("workspaces").split(",").map((id) => id.trim()).filter(Boolean);
    if (!request.workspaces.length) throw new Error("Name the workspaces, or leave the field empty for all of them.");
  }
  return request;
}

function parametersOf(form) {
  const given = new Map();
  for (const row of form.querySelectorAll(".parameter")) {
    const [field, { value }] = row.children, name = field.value.trim();
    if (!value && (field.readOnly || !name)) continue;
    if (!name) throw new Error(`The value "${value}" needs the name of a parameter.`);
    if (given.has(name)) throw new Error(`The parameter "${name}" is given twice.`);
    given.set(name, value);
  }
  return Object.fromEntries(given);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-run], [data-stop], [data-resume]");
  // The first click of two may have put another control under the pointer, such as Resume in the place of Stop.
  if (!button || event.detail > 1) return;
  const name = Object.keys(CONTROLS).find((each) => each in button.dataset);
  once(button, () => CONTROLS[name](button.dataset[name]), tell);
});
