// The field on screen as a PNG for print: finer tiles under the same map and marks, with a legend.
import { saveFile } from "../shared/dom.js";
import { css } from "./cards.js";

const WIDTH = 2400; // Pixels, which is 20 cm at 300 dpi.
const INK = "#1B2733";
const LINE = 22;

export async function saveSnapshot({ shown: panes, slide, root }) {
  const width = panes.reduce((sum, pane) => sum + pane.root.clientWidth, 0);
  const [scale, height] = [Math.max(2, WIDTH / width), panes[0].root.clientHeight];
  root.classList.add("saving");
  const parts = await Promise.all(panes.map((pane) => field(pane, scale))).finally(() =>
    root.classList.remove("saving"),
  );
  const page = new OffscreenCanvas(Math.round(width * scale), (height + 40 * LINE) * scale);
  const context = page.getContext("2d");
  Object.assign(context, { fillStyle: "#fff" }).fillRect(0, 0, page.width, page.height);
  context.scale(scale, scale);
  let bottom = 0;
  panes.forEach(({ root: { clientWidth }, painted, overlay }, i) => {
    context.drawImage(parts[i], 0, 0, clientWidth, height);
    const title = [slide.name, overlay && painted.layer.title].filter(Boolean).join(" · ");
    bottom = Math.max(
      bottom,
      legend(context, title, overlay && painted.layer, height, clientWidth),
    );
    context.translate(clientWidth, 0);
  });
  const cropped = new OffscreenCanvas(page.width, Math.round(bottom * scale));
  cropped.getContext("2d").drawImage(page, 0, 0);
  saveFile(await cropped.convertToBlob(), `${slide.name}-field.png`);
}

// All that depends on the view is drawn at once, since the reader may move on while tiles load.
async function field(pane, scale) {
  const { clientWidth: width, clientHeight: height } = pane.root;
  const [tissue, marks] = [0, 1].map(() => new OffscreenCanvas(width * scale, height * scale));
  const over = marks.getContext("2d");
  over.scale(scale, scale);
  pane.paint(over);
  scaleBar(over, pane.scaleBar, height);

  const context = tissue.getContext("2d");
  Object.assign(context, { fillStyle: "#fff" }).fillRect(0, 0, tissue.width, tissue.height);
  const { step, level } = levelFor(pane.slide, pane.view().zoom * scale);
  const tiles = tilesOf(pane, step);
  const [origin, unit] = [0, step].map((x) => pane.toScreen({ x, y: 0 }).times(scale));
  const { x: cos, y: sin } = unit.minus(origin);
  // The tiles are joined before they are scaled and turned, or seams would show between them.
  const size = pane.slide.tileSize;
  const [[left, top], [right, bottom]] = [tiles[0] ?? [0, 0], tiles.at(-1) ?? [0, 0]];
  const joined = new OffscreenCanvas((right - left + 1) * size, (bottom - top + 1) * size);
  const place = async ([column, row]) => {
    const response = await fetch(`${pane.slide.url}/tiles/${level}/${column}_${row}.jpg`);
    const tile = await createImageBitmap(await response.blob());
    joined.getContext("2d").drawImage(tile, (column - left) * size, (row - top) * size);
  };
  await Promise.all(tiles.map(place));
  context.imageSmoothingQuality = "high";
  context.setTransform(cos, sin, -sin, cos, origin.x, origin.y);
  context.drawImage(joined, left * size, top * size);
  context.resetTransform();
  context.drawImage(marks, 0, 0);
  return tissue;
}

// The deep-zoom level with about one pixel for each of the picture's, and its scan pixels in one.
function levelFor({ width, height }, zoom) {
  const finest = Math.ceil(Math.log2(Math.max(width, height)));
  const halvings = Math.min(finest, Math.max(0, Math.round(-Math.log2(zoom) - 0.25)));
  return { step: 2 ** halvings, level: finest - halvings };
}

// The columns and rows of the tiles on screen, at any rotation, row by row.
function tilesOf(pane, step) {
  const span = (axis, extent) => {
    const places = pane.field().map((corner) => corner[axis]);
    const ends = [Math.max(0, Math.min(...places)), Math.min(extent - 1, Math.max(...places))];
    const [first, last] = ends.map((end) => Math.floor(end / step / pane.slide.tileSize));
    return Array.from({ length: Math.max(0, last - first + 1) }, (_, i) => first + i);
  };
  const columns = span(0, pane.slide.width);
  return span(1, pane.slide.height).flatMap((row) => columns.map((column) => [column, row]));
}

function scaleBar(context, { style, textContent }, height) {
  const length = parseFloat(style.width);
  Object.assign(context, { fillStyle: "#fffd" }).fillRect(10, height - 32, length, 22);
  Object.assign(context, { fillStyle: INK }).fillRect(10, height - 13, length, 3);
  Object.assign(context, { font: "600 12px sans-serif", textAlign: "center" });
  Object.assign(context, { textBaseline: "middle" }).fillText(
    textContent,
    10 + length / 2,
    height - 22,
  );
}

// Draws under the picture, and returns where it ends.
function legend(context, title, layer, top, width) {
  let [x, y] = [10, top + 16];
  const write = (text) => {
    Object.assign(context, { fillStyle: INK }).fillText(text, x, y, width - 20);
    x += context.measureText(text).width + 12;
  };
  const wrap = (needed) => x + needed > width && ([x, y] = [10, y + LINE]);
  Object.assign(context, { font: "12px sans-serif", textAlign: "left", textBaseline: "middle" });
  write(title);
  if (layer?.ticks.length) {
    wrap(260);
    write(layer.ticks[0][1]);
    layer.colours.forEach((colour, i) => {
      Object.assign(context, { fillStyle: css(colour) }).fillRect(x - 6 + i / 2, y - 5, 0.6, 10);
    });
    x += layer.colours.length / 2;
    write(layer.ticks.at(-1)[1]);
  }
  layer?.names?.forEach((name, i) => {
    wrap(context.measureText(name).width + 24);
    Object.assign(context, { fillStyle: css(layer.colours[i]) }).fillRect(x, y - 5, 10, 10);
    x += 14;
    write(name);
  });
  return y + 16;
}
