// The execution page. What is chosen is kept in the address, so that a link or a reload shows the same.

import { api, poll } from "../http.js";
import { refresh } from "../live.js";
import { say } from "./elements.js";
import { drawFilters } from "./filters.js";
import { drawGraph } from "./graph.js";
import { followLog } from "./log.js";
import { loadsToShow } from "./steps.js";
import { drawTimeline } from "./timeline.js";

const POLL_MILLISECONDS = 1000;
const MOVES = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
const [root, tools, find, none] = ["steps", "tools", "find", "no-steps"].map((id) => document.getElementById(id));
const query = new URLSearchParams(location.search), asked = (name) => query.get(name) ?? "";
const opened = new Set();
let execution = null;

function choose(name, value) {
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  draw();
}

function draw() {
  if (!execution) return;
  const focused = document.activeElement, isTimeline = asked("view") === "timeline";
  const view = { ...execution, find: asked("find"), state: asked("state"), layer: asked("layer"), opened };
  Object.assign(view, { selected: asked("step"), focused: focused.dataset.select });
  const loads = loadsToShow(execution.steps, view);
  tools.hidden = !execution.steps.length;
  root.hidden = !loads.length;
  say(none, execution.steps.length ? "No step matches." : execution.why_no_steps).hidden = !root.hidden;
  root.dataset.shown = isTimeline ? "timeline" : "graph";
  for (const button of tools.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === root.dataset.shown;
  drawFilters(view);
  (isTimeline ? drawTimeline : drawGraph)(root, loads, view);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  setTabStop(root.querySelector(":focus") ?? selectedButton() ?? root.querySelector("button"));
}

const selectedButton = () => root.querySelector("[aria-current]");
const reveal = () => selectedButton()?.scrollIntoView({ block: "nearest", inline: "nearest" });

// However many steps there are, Tab stops at one.
function setTabStop(button) {
  for (const old of root.querySelectorAll("[tabindex='0']")) old.tabIndex = -1;
  if (button) button.tabIndex = 0;
}

function showDetails() {
  // They are live for this one refresh, since the frame would go on polling after the execution has ended.
  for (const part of document.querySelectorAll("[data-part]")) part.dataset.live = "";
  return Promise.all([refresh(), followLog(asked("step"))]);
}

async function select(name) {
  if (!name) selectedButton()?.focus({ preventScroll: true });
  choose("step", name);
  // After a failure, polling says so and tries until it works.
  await showDetails().catch(() => poll(() => showDetails().then(() => false), POLL_MILLISECONDS));
  // A link in the panel goes with the step that it belonged to.
  if (document.activeElement === document.body) selectedButton()?.focus({ preventScroll: true });
  reveal();
}

async function update() {
  const fresh = await api("GET", `${location.pathname}/state`);
  const needs = (byName) => new Map(Object.entries(byName));
  execution = { ...fresh, loadNeeds: needs(fresh.load_needs), stepNeeds: needs(fresh.step_needs) };
  draw();
  // Asked for after the state, so that the last lines of an execution that has ended are not missed.
  await showDetails();
  return !fresh.has_ended;
}

document.getElementById("main").addEventListener("click", (event) => {
  const data = event.target.closest("[data-select], [data-fold], [data-filter], [data-view]")?.dataset;
  if (!data || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if ("select" in data) select(data.select);
  else if (data.view) choose("view", data.view);
  else if (data.filter) choose(data.filter, asked(data.filter) === data.value ? "" : data.value);
  else {
    if (!opened.delete(data.fold)) opened.add(data.fold);
    draw();
  }
});

root.addEventListener("keydown", (event) => {
  if (!(event.key in MOVES) || event.altKey) return;
  event.preventDefault();
  const buttons = [...root.querySelectorAll("button")], place = buttons.indexOf(event.target) + MOVES[event.key];
  const next = buttons[Math.max(0, Math.min(place, buttons.length - 1))];
  setTabStop(next);
  next.focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.target.closest("input, dialog") && asked("step")) select("");
});
find.value = asked("find");
find.addEventListener("input", () => choose("find", find.value));
addEventListener("resize", draw);

if (await update().catch(() => true)) poll(update, POLL_MILLISECONDS);
reveal();
