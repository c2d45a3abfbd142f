// A slide's patches split into the cells of a finer map, and what refining more of them would cost.
import { unpack } from "../shared/dom.js";
import { PatchMap } from "../shared/patch-map.js";

// A PatchMap of cells, or null if no shifted patch went into it. The cells of a patch that is not
// refined all keep its values.
export function splitMap(map, payload) {
  const { split } = payload;
  const [each, size] = [split ** 2, map.size / split];
  const patches = unpack(payload.patches, Int32Array);
  // A patch on its own counts as refined from the start, as no shifted patch can cover it.
  if (!patches.some((i) => Math.max(beside(map, i, 1, 0), beside(map, i, 0, 1)) >= 0)) return null;

  const spread = (own, finer) => {
    const values = new own.constructor(each * map.count);
    own.forEach((value, i) => values.fill(value, each * i, each * (i + 1)));
    if (!finer) return values;
    const cells = unpack(finer, own.constructor);
    patches.forEach((i, n) => values.set(cells.subarray(each * n, each * (n + 1)), each * i));
    return values;
  };
  const corners = new Float64Array(2 * each * map.count);
  for (let cell = 0; cell < each * map.count; cell++) {
    const [i, place] = [Math.floor(cell / each), cell % each];
    corners[2 * cell] = map.corners[2 * i] + size * (place % split);
    corners[2 * cell + 1] = map.corners[2 * i + 1] + size * Math.floor(place / split);
  }
  const refined = new Set(patches);
  return new PatchMap({
    size,
    corners,
    refined,
    isRefined: (cell) => refined.has(Math.floor(cell / each)),
    prototypes: map.prototypes,
    attention: map.attention && spread(map.attention, payload.attention),
    layers: map.layers.map((layer) => ({
      ...layer,
      levels: spread(layer.levels, payload.levels[layer.key]),
    })),
  });
}

// About how many shifted patches it takes to refine the `wanted` ones. They lie between two
// neighbours or among four, and are there already if one of those is refined.
export function cost(map, split, wanted, refined) {
  const due = (...group) =>
    !group.includes(-1) && group.some(wanted) && !group.some((i) => refined?.has(i));
  let count = 0;
  for (let i = 0; i < map.count; i++) {
    const [right, below] = [beside(map, i, 1, 0), beside(map, i, 0, 1)];
    count += (split - 1) * (due(i, right) + due(i, below));
    count += (split - 1) ** 2 * due(i, right, below, beside(map, i, 1, 1));
  }
  return count;
}

function beside(map, i, across, down) {
  const { x, y } = map.centre(i);
  return map.at({ x: x + across * map.size, y: y + down * map.size });
}
