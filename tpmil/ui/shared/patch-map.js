// A slide's patches and their values. All places are scan pixels. Tissue patterns have no `attention`.
import { unpack } from "./dom.js";

const MAX_SIDE = 3072;

export class PatchMap {
  static from(payload) {
    return new PatchMap({
      ...payload,
      corners: unpack(payload.corners, Int32Array),
      attention: payload.attention && unpack(payload.attention, Float32Array),
      distances: unpack(payload.distances, Float32Array),
      layers: payload.layers.map((each) => ({ ...each, levels: unpack(each.levels, Uint8Array) })),
    });
  }

  constructor(fields) {
    Object.assign(this, fields, { count: fields.corners.length / 2 });
    this.#index();
  }

  layer(key) {
    return this.layers.find((layer) => layer.key === key);
  }

  corner(i) {
    return { x: this.corners[2 * i], y: this.corners[2 * i + 1] };
  }

  centre(i) {
    return { x: this.corners[2 * i] + this.size / 2, y: this.corners[2 * i + 1] + this.size / 2 };
  }

  nearest(i) {
    return this.prototypes[this.layer("prototypes")?.levels[i]];
  }

  // What the threshold hides by. On a map of categories it is attention, or else being typical.
  strength(layer, i) {
    if (layer.signed) return Math.abs(2 * layer.levels[i] - 255);
    if (layer.ticks.length) return layer.levels[i];
    const own = this.attention ? "attention" : `closeness-${this.layer("prototypes").levels[i]}`;
    return this.layer(own).levels[i];
  }

  // The patch under a point, or -1.
  at({ x, y }) {
    const column = Math.floor((x - this.left) / this.cell);
    const row = Math.floor((y - this.top) / this.cell);
    const inside = column >= 0 && column < this.columns && row >= 0 && row < this.rows;
    return inside ? this.owners[row * this.columns + column] : -1;
  }

  // The corners of the patch under a point or, where there is none, of the one that could be.
  square(point) {
    const snap = (value, start) => start + this.size * Math.floor((value - start) / this.size);
    const [i, free] = [this.at(point), { x: snap(point.x, this.left), y: snap(point.y, this.top) }];
    const { x, y } = i < 0 ? free : this.corner(i);
    const [right, bottom] = [x + this.size, y + this.size];
    return [
      [x, y],
      [right, y],
      [right, bottom],
      [x, bottom],
    ];
  }

  // The patches whose centres lie in a polygon of [x, y] corners.
  within(polygon) {
    const found = [];
    const crossings = new Map(); // Patches share rows, so each row meets the polygon only once.
    for (let i = 0; i < this.count; i++) {
      const { x, y } = this.centre(i);
      if (!crossings.has(y)) crossings.set(y, cross(polygon, y));
      if (crossings.get(y).filter((at) => at < x).length % 2) found.push(i);
    }
    return found;
  }

  // A layer as a picture of the cells. `keep` says which patches are drawn.
  paint(layer, keep, smooth) {
    const colours = new Uint32Array(new Uint8Array(layer.colours.flat()).buffer);
    const ofPatch = new Uint32Array(this.count);
    for (let i = 0; i < this.count; i++) if (keep(i)) ofPatch[i] = colours[layer.levels[i]];
    const image = new ImageData(this.columns, this.rows);
    const pixels = new Uint32Array(image.data.buffer);
    for (let p = 0; p < pixels.length; p++) {
      if (this.owners[p] >= 0) pixels[p] = ofPatch[this.owners[p]];
    }
    const canvas = new OffscreenCanvas(this.columns, this.rows);
    canvas.getContext("2d").putImageData(image, 0, 0);
    const split = this.size / this.cell;
    if (!smooth || split === 1) return canvas;
    // Smoothing blends neighbouring pixels, so it needs one pixel to a patch.
    const small = new OffscreenCanvas(
      Math.ceil(this.columns / split),
      Math.ceil(this.rows / split),
    );
    const context = Object.assign(small.getContext("2d"), { imageSmoothingQuality: "high" });
    context.drawImage(canvas, 0, 0, small.width, small.height);
    return small;
  }

  // Lay cells over the patches, and note which patch owns each. Our own patches share one grid and
  // are a cell each. CLAM starts a new grid on each piece of tissue, which takes finer cells.
  #index() {
    const xs = this.corners.filter((_, i) => i % 2 === 0);
    const ys = this.corners.filter((_, i) => i % 2 === 1);
    const least = (values) => values.reduce((a, b) => Math.min(a, b));
    const most = (values) => values.reduce((a, b) => Math.max(a, b));
    // A margin of one patch lets a smooth map fade at its outer edge as it does everywhere else.
    [this.left, this.top] = [least(xs) - this.size, least(ys) - this.size];
    const [width, height] = [most(xs) - this.left, most(ys) - this.top].map(
      (n) => n + 2 * this.size,
    );
    const onGrid =
      xs.every((x) => (x - this.left) % this.size === 0) &&
      ys.every((y) => (y - this.top) % this.size === 0);
    const affordable = Math.floor((MAX_SIDE * this.size) / Math.max(width, height));
    const split = onGrid ? 1 : Math.min(64, Math.max(1, affordable));
    this.cell = this.size / split;
    this.columns = Math.ceil(width / this.cell);
    this.rows = Math.ceil(height / this.cell);
    this.owners = new Int32Array(this.columns * this.rows).fill(-1);
    for (let i = 0; i < this.count; i++) {
      const column = Math.round((xs[i] - this.left) / this.cell);
      const row = Math.round((ys[i] - this.top) / this.cell);
      for (let r = row; r < row + split; r++) {
        this.owners.fill(i, r * this.columns + column, r * this.columns + column + split);
      }
    }
  }
}

// Where a polygon's edges cross the line at height y.
function cross(polygon, y) {
  return polygon.flatMap(([x1, y1], i) => {
    const [x2, y2] = polygon[(i + 1) % polygon.length];
    return y1 > y !== y2 > y ? [x1 + ((y - y1) * (x2 - x1)) / (y2 - y1)] : [];
  });
}
