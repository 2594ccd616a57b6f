// The counts by state and by layer. Each is a button that shows only what it counts.

import { arrange, element, keeper, say } from "./elements.js";
import { mark, number, tallies } from "./pieces.js";
import { countStates } from "./steps.js";

const keep = keeper();

function chip(filter, value, view, children) {
  const button = keep(`${filter} ${value}`, () => element("button", "chip"));
  Object.assign(button.dataset, { filter, value });
  button.ariaPressed = view[filter] === value;
  return arrange(button, children);
}

const label = (key, text) => say(keep(`label ${key}`, () => element("span")), text);

export function drawFilters(view) {
  const { steps, words } = view, counts = new Map(countStates(steps));
  // The chosen state keeps its button when its last step has moved on, so that it can be switched off.
  if (view.state in words && !counts.has(view.state)) counts.set(view.state, 0);
  const states = [...counts].map(([state, count]) => {
    const sign = mark(keep(`sign ${state}`, () => element("span", "mark")), state, words);
    sign.ariaHidden = "true";
    return chip("state", state, view, [sign, label(state, `${number(count)} ${words[state]}`)]);
  });
  const all = chip("state", "", view, [label("all", `All ${number(steps.length)}`)]);
  arrange(document.getElementById("states"), [all, ...states]);

  const layers = [...Map.groupBy(steps, (step) => step.layer)].filter(([layer]) => layer).map(([layer, own]) =>
    chip("layer", layer, view, [label(`layer ${layer}`, layer), ...tallies(keep, layer, own, words)]),
  );
  const heading = keep("layers", () => element("span", "muted", "Layers"));
  arrange(document.getElementById("layers"), [heading, ...layers]).hidden = !layers.length;
}
