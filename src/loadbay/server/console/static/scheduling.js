// The Scheduling dialog: opening, the preview, and saving.

import { api, html, tell } from "./http.js";
import { localTime, refresh } from "./live.js";
import { scheduleOf, showFields, yamlOf } from "./schedule-form.js";

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-scheduling]");
  if (button) open(button.dataset.scheduling).catch((error) => tell(error.message));
});

async function open(plan) {
  const dialog = (await html(`/plans/${encodeURIComponent(plan)}/scheduling`)).querySelector("dialog");
  if (document.querySelector("dialog[open]")) return;
  document.body.append(dialog);
  const form = dialog.querySelector("form");
  const part = (name) => form.querySelector(`[data-${name}]`);
  const address = `/api/v1/schedules/${encodeURIComponent(plan)}`;
  const isFixed = "fixed" in form.dataset;
  const complain = (message) => Object.assign(part("problem"), { textContent: message, hidden: !message });
  let timer;

  async function preview() {
    const turn = timer;
    const schedule = scheduleOf(form);
    const asked = form.checkValidity() && (schedule.every || schedule.cron) && { schedule, count: 4 };
    const answer = asked ? await api("POST", "/api/v1/schedule-previews", asked).catch((error) => error) : {};
    if (turn !== timer) return;
    complain(answer.message ?? form.querySelector("input:invalid")?.validationMessage ?? "");
    part("description").textContent = answer.description ?? "";
    part("runs").replaceChildren(...(answer.runs ?? []).map(runItem));
    const pasted = form.elements.enabled.checked ? schedule : { ...schedule, enabled: false };
    if (isFixed) part("yaml").textContent = part("problem").hidden ? yamlOf(pasted) : "";
  }

  async function change(...requests) {
    try {
      for (const request of requests) await api(...request);
    } catch (error) {
      complain(error.message);
      return;
    }
    dialog.close();
    await (document.querySelector("[data-live]") ? refresh() : location.reload());
  }

  form.addEventListener("input", () => {
    showFields(form);
    clearTimeout(timer);
    timer = setTimeout(preview, 250);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const enabled = form.elements.enabled.checked;
    const flip = ["POST", `${address}/${enabled ? "enable" : "disable"}`];
    change(...(isFixed ? [] : [["PUT", address, { ...scheduleOf(form), enabled }]]), flip);
  });
  part("remove")?.addEventListener("click", () => change(["DELETE", address]));
  part("close").addEventListener("click", () => dialog.close());
  part("copy")?.addEventListener("click", () => {
    getSelection().selectAllChildren(part("yaml"));
    // A page that came over plain HTTP from another host has no clipboard, and is left with the selection.
    navigator.clipboard?.writeText(part("yaml").textContent);
  });
  dialog.addEventListener("close", () => dialog.remove());

  form.querySelector("datalist").append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone)));
  if (!form.elements.timezone.value) startAtNextHour(form.elements);
  showFields(form);
  dialog.showModal();
  await preview();
}

function startAtNextHour({ date, time, timezone }) {
  const next = localTime(Date.now() + 3_600_000);
  date.value = next.slice(0, 10);
  time.value = `${next.slice(11, 13)}:00`;
  timezone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

// A run is spelled in the schedule's zone, not the browser's.
function runItem(run) {
  const day = run.slice(0, 10);
  const weekday = new Date(day).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
  const time = run.slice(11, 19).replace(/:00$/, "");
  return Object.assign(document.createElement("li"), { textContent: `${weekday} ${day} ${time}` });
}
