// Each step as a bar from its start to its end, and each load as the span of its steps.

import { arrange, element, keeper, say } from "./elements.js";
import { foldButtons, loadHeading, stepButton } from "./pieces.js";

const keep = keeper();

export function drawTimeline(root, loads, view) {
  const ticks = view.ticks.map((text, place) => say(keep(`tick ${place}`, () => element("span")), text));
  const axis = arrange(keep("axis", () => element("div", "axis")), ticks);
  arrange(root, [axis, ...loads.map((load) => rowsOf(load, view))]);
}

function rowsOf(load, view) {
  const row = (key, label, steps) =>
    arrange(keep(`row ${key}`, () => element("div", "row")), [label, track(key, steps, view.span)]);
  const steps = load.shown.map((step) => row(`step ${step.name}`, stepButton(keep, step, view), [step]));
  const heading = load.isPlain ? [] : [row(`load ${load.name}`, loadHeading(keep, load, view), load.all)];
  return arrange(keep(`load ${load.name}`, () => element("div", "rows")), [...heading, ...foldButtons(keep, load), ...steps]);
}

function track(key, steps, span) {
  const made = keep(`track ${key}`, () => arrange(element("div", "track"), [element("i")]));
  const bar = made.firstChild, started = steps.filter((step) => step.took);
  bar.hidden = !started.length;
  if (started.length) {
    const start = Math.min(...started.map((step) => step.start)), end = Math.max(...started.map((step) => step.end));
    bar.style.left = `${(100 * start) / span}%`;
    bar.style.width = `${(100 * (end - start)) / span}%`;
  }
  if (key.startsWith("step")) Object.assign(made.dataset, { state: steps[0].status, select: steps[0].name });
  return made;
}
