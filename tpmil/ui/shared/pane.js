// One view of a slide: OpenSeadragon, with a canvas over it for the map and the marks.
import { element, loadScript } from "./dom.js";
import { length } from "./units.js";

if (!window.OpenSeadragon) await loadScript("vendor/openseadragon.min.js");

export class Pane {
  // `decorate(context, pane)` draws over the map, in screen pixels.
  constructor(root, decorate) {
    this.root = root;
    this.decorate = decorate;
    this.overlay = null; // { map, picture, opacity, smooth }
    this.canvas = element("canvas", { className: "overlay" });
    this.scaleBar = element("div", { className: "scale-bar" });
    const host = element("div", { className: "slide" });
    root.prepend(host, this.scaleBar);
    this.osd = OpenSeadragon({
      element: host,
      drawer: "canvas", // Hospital desktops are often virtual, and WebGL is slow on those.
      showNavigationControl: false,
      showNavigator: true,
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorWidth: 148,
      navigatorHeight: 108,
      navigatorAutoFade: false,
      navigatorRotate: false,
      navigatorBackground: "#fff",
      navigatorBorderColor: "#b8c2ca",
      navigatorDisplayRegionColor: "#0F6B78",
      animationTime: 0.5,
      zoomPerScroll: 1.35,
      minZoomImageRatio: 0.05,
      visibilityRatio: 0.2,
      autoResize: false,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    this.osd.canvas.append(this.canvas);
    this.watcher = new ResizeObserver(() => this.resize());
    this.watcher.observe(root);
    this.osd.addHandler("update-viewport", () => this.draw());
    this.osd.world.addHandler("add-item", ({ item }) => {
      item.addHandler("fully-loaded-change", (event) => (root.ariaBusy = !event.fullyLoaded));
    });
    // Letters and digits are the viewer's keys. Arrows, + and - stay OpenSeadragon's.
    this.osd.addHandler("canvas-key", (event) => {
      event.preventDefaultAction = /^\w$/.test(event.originalEvent.key);
    });
  }

  open(slide) {
    this.slide = slide;
    this.overlay = null;
    this.root.ariaBusy = true;
    this.osd.viewport.maxZoomPixelRatio = Math.max(2, this.#zoomAt(80));
    this.osd.open({
      width: slide.width,
      height: slide.height,
      tileSize: slide.tileSize,
      tileOverlap: 0,
      getTileUrl: (level, column, row) => `${slide.url}/tiles/${level}/${column}_${row}.jpg`,
    });
    return new Promise((resolve) => this.osd.addOnceHandler("open", resolve));
  }

  get ready() {
    return this.osd.world.getItemCount() > 0;
  }

  // The centre in scan pixels, the zoom in screen pixels per scan pixel, and the rotation.
  view(current = true) {
    const { viewport } = this.osd;
    const { x, y } = viewport.viewportToImageCoordinates(viewport.getCenter(current));
    const zoom = viewport.viewportToImageZoom(viewport.getZoom(current));
    return { x, y, zoom, rotation: viewport.getRotation(current) };
  }

  go(target, immediately = false) {
    const { viewport } = this.osd;
    const { x, y, zoom, rotation } = { ...this.view(false), ...target };
    viewport.setRotation(rotation, immediately);
    viewport.zoomTo(viewport.imageToViewportZoom(zoom), null, immediately);
    viewport.panTo(viewport.imageToViewportCoordinates(x, y), immediately);
  }

  // OpenSeadragon's own resizing comes a frame late, and changes the magnification.
  resize() {
    const { viewport } = this.osd;
    const size = new OpenSeadragon.Point(this.root.clientWidth, this.root.clientHeight);
    if (!size.x || !size.y || size.equals(viewport.getContainerSize())) return;
    const view = this.ready && this.view(false);
    viewport.resize(size, true);
    if (view) this.go(view, true);
    this.osd.forceRedraw();
  }

  destroy() {
    this.watcher.disconnect();
    this.osd.destroy();
  }

  // A 10× objective shows about one micron per pixel.
  get power() {
    return this.slide.mpp && (10 * this.view().zoom) / this.slide.mpp;
  }

  magnify(power) {
    if (this.slide.mpp) this.go({ zoom: this.#zoomAt(power) });
  }

  #zoomAt(power) {
    return ((this.slide.mpp ?? 0) * power) / 10;
  }

  toScreen({ x, y }) {
    return this.osd.viewport.imageToViewerElementCoordinates(new OpenSeadragon.Point(x, y));
  }

  toSlide({ x, y }) {
    return this.osd.viewport.viewerElementToImageCoordinates(new OpenSeadragon.Point(x, y));
  }

  // The scan pixel at a position on screen, as [x, y].
  corner(position) {
    const { x, y } = this.toSlide(position);
    return [Math.round(x), Math.round(y)];
  }

  positionOf({ clientX, clientY }) {
    const { left, top } = this.root.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }

  // From scan pixels to the screen's, rotation included.
  get matrix() {
    const [origin, unit] = [0, 1].map((x) => this.toScreen({ x, y: 0 }));
    const { x: cos, y: sin } = unit.minus(origin);
    return new DOMMatrix([cos, sin, -sin, cos, origin.x, origin.y]);
  }

  // The corners of what is on screen, and `margin` screen pixels around it, in scan pixels.
  field(margin = 0) {
    const [right, bottom] = [this.root.clientWidth + margin, this.root.clientHeight + margin];
    const [xs, ys] = [
      [-margin, right, right, -margin],
      [-margin, -margin, bottom, bottom],
    ];
    return xs.map((x, i) => this.corner({ x, y: ys[i] }));
  }

  draw() {
    if (!this.ready) return;
    const { canvas } = this;
    const size = this.osd.viewport.getContainerSize();
    const [width, height] = [size.x, size.y].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    this.paint(context);
    this.#drawScaleBar();
  }

  // The map and the marks, in screen pixels.
  paint(context) {
    if (this.overlay) this.#drawMap(context, this.overlay);
    this.decorate(context, this);
  }

  #drawMap(context, { map, picture, opacity, smooth }) {
    context.save();
    context.setTransform(context.getTransform().multiply(this.matrix));
    context.globalAlpha = opacity;
    context.imageSmoothingEnabled = smooth;
    context.drawImage(picture, map.left, map.top, map.columns * map.cell, map.rows * map.cell);
    context.restore();
  }

  #drawScaleBar() {
    const { mpp } = this.slide;
    const perPixel = (mpp ?? 1) / this.view().zoom;
    const decade = 10 ** Math.floor(Math.log10(140 * perPixel));
    const span = decade * [5, 2, 1].find((times) => times * decade <= 140.001 * perPixel);
    this.scaleBar.style.width = `${span / perPixel}px`;
    this.scaleBar.textContent = length(span / (mpp ?? 1), mpp);
  }
}
