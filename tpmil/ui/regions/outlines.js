// Regions over a pane: how they are drawn, and which one lies under a click.
import { tag } from "../shared/marks.js";
import { regions } from "./store.js";

export const [IGNORE, INCLUDE] = ["Ignore*", "Include*"];
const CROWD = 60;
const REACH = 7; // Screen pixels from an outline, within which a click is on it.
const shapes = new WeakMap();
const probe = new OffscreenCanvas(1, 1).getContext("2d");
const hatch = drawHatch();

// `dragged` is { number, rings }, for a region whose corner is being moved.
export function drawRegions(context, pane, dragged) {
  const [{ chosen }, { matrix }, { zoom }] = [regions, pane, pane.view()];
  const listed = regions.hidden ? [chosen ?? []].flat() : regions.list;
  const visible = [...listed, ...regions.unsaved].filter(isIn(pane.field()));
  // Among many, names and thick lines would hide the tissue, and take long to draw.
  const isCrowded = visible.length > CROWD;
  context.save();
  context.setTransform(context.getTransform().multiply(matrix));
  context.lineJoin = "round";
  const stripes = context.createPattern(hatch, "repeat");
  stripes.setTransform(matrix.inverse());
  for (const region of visible) {
    const { number, name } = region;
    const path = pathOf(dragged && dragged.number === number ? dragged.rings : region.rings, zoom);
    const [width, rim] = region === chosen ? [4, 2] : isCrowded ? [1, 0] : [2.5, 2];
    if (name === IGNORE) Object.assign(context, { fillStyle: stripes }).fill(path, "evenodd");
    context.setLineDash([]);
    Object.assign(context, { strokeStyle: "#fff", lineWidth: (width + rim) / zoom });
    if (rim) context.stroke(path);
    if (name === INCLUDE || !number) context.setLineDash([7 / zoom, 5 / zoom]);
    const strokeStyle = regions.colourOf(name);
    Object.assign(context, { strokeStyle, lineWidth: width / zoom }).stroke(path);
  }
  context.restore();

  // A name that would lie on another is left out.
  const named = isCrowded ? [] : visible.filter(({ number }) => number);
  const tags = [];
  for (const region of new Set([...visible.filter((each) => each === chosen), ...named])) {
    const { x, y: top } = pane.toScreen(shapeOf(region.rings).top);
    const y = top + (top < 26 ? 14 : -14); // Above the outline, unless the pane would cut it off.
    if (tags.some((other) => Math.abs(other.x - x) < 90 && Math.abs(other.y - y) < 22)) continue;
    const text = region.name ? `${region.number} · ${region.title}` : `Region ${region.number}`;
    tags.push({ region, x, y, width: tag(context, { x, y }, text) });
  }
  pane.tags = tags;
  pane.regions = visible.filter(({ number }) => number);
}

// By its name or its outline; or by its inside, if `anywhere`. The smallest comes first.
export function regionAt(pane, position, anywhere) {
  const onTag = ({ x, y, width }) =>
    Math.abs(position.x - x) <= width / 2 && Math.abs(position.y - y) <= 12;
  const [{ x, y }, { zoom }] = [pane.toSlide(position), pane.view()];
  probe.lineWidth = (2 * REACH) / zoom;
  const isHit = ({ rings }) =>
    probe.isPointInStroke(pathOf(rings, zoom), x, y) ||
    (anywhere && probe.isPointInPath(pathOf(rings, zoom), x, y, "evenodd"));
  const size = ({ rings }) => Math.max(...boxOf(rings).sides);
  const hits = (pane.regions ?? []).filter(isHit).sort((a, b) => size(a) - size(b));
  return pane.tags?.find(onTag)?.region ?? hits[0];
}

export function boxOf(rings) {
  const { left, right, top, bottom } = shapeOf(rings);
  const centre = { x: (left + right) / 2, y: (top.y + bottom) / 2 };
  return { centre, sides: [right - left, bottom - top.y] };
}

function isIn(field) {
  const [xs, ys] = [0, 1].map((axis) => field.map((corner) => corner[axis]));
  const [x1, x2, y1, y2] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  return ({ rings }) => {
    const { left, right, top, bottom } = shapeOf(rings);
    return right > x1 && left < x2 && bottom > y1 && top.y < y2;
  };
}

// Its extent, with its topmost corner, and its paths so far.
function shapeOf(rings) {
  if (!shapes.has(rings)) {
    const shape = { left: Infinity, right: -Infinity, top: { y: Infinity }, bottom: -Infinity };
    for (const [x, y] of rings.flat(2)) {
      [shape.left, shape.right] = [Math.min(shape.left, x), Math.max(shape.right, x)];
      shape.bottom = Math.max(shape.bottom, y);
      if (y < shape.top.y) shape.top = { x, y };
    }
    shapes.set(rings, { ...shape, paths: [] });
  }
  return shapes.get(rings);
}

// Corners that the screen cannot tell apart are left out, or hundreds of outlines would slow a pan.
function pathOf(rings, zoom) {
  const [{ paths }, level] = [shapeOf(rings), Math.max(0, Math.ceil(-Math.log2(zoom)))];
  if (paths[level]) return paths[level];
  const [path, step] = [new Path2D(), 2 * 2 ** level];
  for (const ring of rings.flat()) {
    let [last] = ring;
    path.moveTo(...last);
    for (const corner of ring) {
      const gap = Math.abs(corner[0] - last[0]) + Math.abs(corner[1] - last[1]);
      if (gap >= step || ring.length <= 5) path.lineTo(...(last = corner));
    }
    path.lineTo(...ring[0]); // Not `closePath`, whose time grows with all the rings before it.
  }
  return (paths[level] = path);
}

function drawHatch() {
  const canvas = new OffscreenCanvas(10, 10);
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "rgb(243 243 244 / 0.62)" }).fillRect(0, 0, 10, 10);
  context.strokeStyle = "rgb(27 39 51 / 0.5)";
  context.stroke(new Path2D("M-1 6 6 -1M4 11 11 4"));
  return canvas;
}
