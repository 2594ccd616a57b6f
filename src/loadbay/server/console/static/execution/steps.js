// An execution's steps, grouped by load and narrowed to what is worth showing.

// The most pressing first.
const STATES = ["ERROR", "TIMEOUT", "RUNNING", "DISABLED", "CANCELED", "WAITING", "OK"];
// A load with more steps than this shows only a few until it is opened.
const FOLD_ABOVE = 12;
const FOLDED = 5;

export function countStates(steps) {
  const counts = new Map(STATES.map((state) => [state, 0]));
  for (const step of steps) counts.set(step.status, counts.get(step.status) + 1);
  return [...counts].filter(([, count]) => count);
}

/** The loads that have a step which the filter lets through, each with the steps to show. */
export function loadsToShow(steps, { find, state, layer, opened, selected, focused }) {
  const sought = find.trim().toLowerCase();
  const matches = (step) =>
    (!state || step.status === state) && (!layer || step.layer === layer) && step.name.toLowerCase().includes(sought);
  const isHeld = (step) => step.name === selected || step.name === focused;
  const rank = (step) => (isHeld(step) ? -1 : STATES.indexOf(step.status));
  return [...Map.groupBy(steps, (step) => step.load)].flatMap(([name, all]) => {
    const matching = all.filter(matches);
    const canFold = matching.length > FOLD_ABOVE, isFolded = canFold && !opened.has(name);
    const pressing = isFolded && new Set(matching.toSorted((a, b) => rank(a) - rank(b)).slice(0, FOLDED));
    const shown = isFolded ? matching.filter((step) => pressing.has(step)) : matching;
    const isPlain = all.length === 1 && all[0].name === name;
    return matching.length ? [{ name, all, shown, matching: matching.length, canFold, isFolded, isPlain }] : [];
  });
}
