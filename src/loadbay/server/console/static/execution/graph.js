// Loads in columns by what they wait for, and inside each load its steps in the same way.

import { arrange, element, keeper } from "./elements.js";
import { layOut } from "./layout.js";
import { foldButtons, loadHeading, stepButton } from "./pieces.js";

const SVG = "http://www.w3.org/2000/svg";
const LOOSE_ROWS = 12;
const MOST_LOOSE_COLUMNS = 3;
const keep = keeper();

export function drawGraph(root, loads, view) {
  const flows = [];
  const boxes = new Map(loads.map((load) => [load.name, box(load, view, flows)]));
  arrange(root, [flow("loads", boxes, view.loadNeeds, flows)]);
  // All is measured before anything is drawn, so that the browser lays the page out once.
  const curves = flows.map(({ edges, frame }) => curvesOf(edges, frame.getBoundingClientRect()));
  flows.forEach(({ lines }, place) => lines.forEach((line, kind) => line.setAttribute("d", curves[place][kind])));
}

function box(load, view, flows) {
  const buttons = new Map(load.shown.map((step) => [step.name, stepButton(keep, step, view)]));
  const made = keep(`load ${load.name}`, () => element("div", "load"));
  made.classList.toggle("plain", load.isPlain);
  if (load.isPlain) return arrange(made, [...buttons.values()]);
  // Edges among a few of the steps would tell only a part of the truth.
  const steps = flow(`steps ${load.name}`, buttons, load.isFolded ? new Map() : view.stepNeeds, flows);
  return arrange(made, [loadHeading(keep, load, view), ...foldButtons(keep, load), steps]);
}

function flow(key, nodes, needs, flows) {
  const { columns, edges, isDense, loose } = layOut([...nodes.keys()], needs);
  const part = (name, kind) => keep(`${kind} ${name} ${key}`, () => element("div", kind));
  const nodeOf = (slot) => (slot.name ? nodes.get(slot.name) : part(slot.key, "lane"));
  const parts = [];
  if (edges.length) {
    const drawing = keep(`drawing ${key}`, newDrawing);
    const filled = columns.map((slots, depth) => arrange(part(depth, "column"), slots.map(nodeOf)));
    parts.push(arrange(part("", "columns"), [drawing, ...filled]));
    parts[0].classList.toggle("dense", isDense);
    flows.push({ frame: parts[0], lines: [...drawing.children], edges: edges.map((path) => path.map(nodeOf)) });
  }
  if (loose.length) {
    const grid = part("", "loose");
    grid.style.setProperty("--columns", Math.min(MOST_LOOSE_COLUMNS, Math.ceil(loose.length / LOOSE_ROWS)));
    parts.push(arrange(grid, loose.map((name) => nodes.get(name))));
  }
  return arrange(part("", "flow"), parts);
}

// One path for the edges of what is selected, and one for all others.
function newDrawing() {
  const drawing = document.createElementNS(SVG, "svg");
  drawing.ariaHidden = "true";
  drawing.append(document.createElementNS(SVG, "path"), document.createElementNS(SVG, "path"));
  return drawing;
}

function curvesOf(edges, origin) {
  const places = new Map([...new Set(edges.flat())].map((node) => [node, placeOf(node, origin)]));
  const curves = ["", ""];
  for (const path of edges) {
    const [first, ...rest] = path.map((node) => places.get(node)), last = rest.at(-1);
    let from = first, curve = `M${first.right} ${first.y}`;
    for (const to of rest) {
      const middle = (from.right + to.left) / 2;
      curve += `C${middle} ${from.y} ${middle} ${to.y} ${to.left - 6} ${to.y}H${to === last ? to.left - 1 : to.right}`;
      from = to;
    }
    curves[Number(first.isSelected || last.isSelected)] += `${curve}m-4 -4l4 4l-4 4`;
  }
  return curves;
}

function placeOf(node, origin) {
  const { left, right, top, height } = node.getBoundingClientRect();
  const isSelected = node.matches("[aria-current], :has([aria-current])");
  // An edge meets a tall load at its heading.
  return { left: left - origin.left, right: right - origin.left, y: top - origin.top + Math.min(height / 2, 21), isSelected };
}
