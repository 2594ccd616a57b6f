// Where the nodes of a dependency graph go. Nothing here touches the page.

// With more edges than this, lanes would crowd out the nodes, so long edges go straight.
const DENSE_ABOVE = 80;

/**
 * `names` are in dependency order, and `needs` maps a name to those that it waits for.
 * Returns columns of slots, the edges between slots, and the names that no edge touches.
 * A slot without a name is a lane, which keeps an edge clear of the nodes in a column that it passes.
 */
export function layOut(names, needs) {
  const slots = new Map(), pairs = [];
  for (const name of names) {
    const sources = (needs.get(name) ?? []).map((need) => slots.get(need)).filter(Boolean);
    const slot = { key: name, name, depth: Math.max(-1, ...sources.map((source) => source.depth)) + 1, sources: [] };
    slots.set(name, slot);
    for (const source of sources) pairs.push([source, slot]);
  }
  const lanes = new Map(), edges = [], isDense = pairs.length > DENSE_ABOVE;
  const join = (from, to) => {
    to.sources.push(from);
    return to;
  };
  for (const [source, target] of pairs) {
    const path = [source];
    for (let depth = source.depth + 1; depth < target.depth && !isDense; depth++) {
      const key = `${depth}\0${source.name}`;
      if (!lanes.has(key)) lanes.set(key, join(path.at(-1), { key, depth, sources: [] }));
      path.push(lanes.get(key));
    }
    edges.push([...path, join(path.at(-1), target)]);
  }
  const joined = new Set(pairs.flat()), columns = [];
  for (const slot of [...joined, ...lanes.values()]) (columns[slot.depth] ??= []).push(slot);
  columns.forEach(putNearSources);
  return { columns, edges, isDense, loose: names.filter((name) => !joined.has(slots.get(name))) };
}

function putNearSources(column) {
  const pull = ({ sources }) => sources.reduce((sum, source) => sum + source.row, 0) / (sources.length || 1);
  column.sort((a, b) => pull(a) - pull(b));
  column.forEach((slot, row) => (slot.row = row));
}
