// What the graph and the timeline both show: a step's button, a load's heading, and counts.

import { arrange, element, say } from "./elements.js";
import { countStates } from "./steps.js";

const SIGNS = { OK: "✓", ERROR: "✕", TIMEOUT: "!", RUNNING: "▸", DISABLED: "–", CANCELED: "■", WAITING: "" };

export const number = (count) => count.toLocaleString("en");

/** The state as a sign, and as a word for those who do not see it. */
export function mark(node, state, words) {
  node.dataset.state = state;
  node.ariaLabel = node.title = words[state];
  node.role = "img";
  return say(node, SIGNS[state]);
}

export function stepButton(keep, step, { words, selected }) {
  const button = keep(`step ${step.name}`, () => {
    const made = element("button", "step");
    const short = step.name.startsWith(`${step.load}.`) ? step.name.slice(step.load.length + 1) : step.name;
    made.append(element("span", "mark"), element("span", "name", short), element("span", "note"));
    made.dataset.select = made.title = step.name;
    made.tabIndex = -1;
    return made;
  });
  button.ariaCurrent = step.name === selected ? "true" : null;
  if (button.dataset.state !== step.status) mark(button.children[0], (button.dataset.state = step.status), words);
  say(button.children[2], step.took ?? words[step.status]);
  return button;
}

export function tallies(keep, key, steps, words) {
  return countStates(steps).map(([state, count]) =>
    arrange(keep(`tally ${state} ${key}`, () => element("span", "tally")), [
      mark(keep(`sign ${state} ${key}`, () => element("span", "mark")), state, words),
      say(keep(`count ${state} ${key}`, () => element("span")), number(count)),
    ]),
  );
}

export function loadHeading(keep, load, { words }) {
  return arrange(keep(`heading ${load.name}`, () => element("header")), [
    keep(`title ${load.name}`, () => element("h3", "name", load.name)),
    ...tallies(keep, `load ${load.name}`, load.all, words),
  ]);
}

/** None, or the one that shows all of a long load's steps and folds them again. */
export function foldButtons(keep, load) {
  if (!load.canFold) return [];
  const button = keep(`fold ${load.name}`, () => Object.assign(element("button", "fold"), { tabIndex: -1 }));
  button.dataset.fold = load.name;
  button.ariaExpanded = !load.isFolded;
  return [say(button, load.isFolded ? `Show all ${number(load.matching)} steps` : "Show fewer")];
}
