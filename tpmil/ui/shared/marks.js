// What is drawn over the map: regions, the ruler, hotspot numbers and the chosen patch.
const INK = "#1B2733";

// A dark line in a white one shows on any tissue and any map.
export function outline(context, pane, corners, closed = true) {
  context.beginPath();
  for (const [x, y] of corners) {
    const point = pane.toScreen({ x, y });
    context.lineTo(point.x, point.y);
  }
  if (closed) context.closePath();
  context.lineJoin = context.lineCap = "round";
  for (const [strokeStyle, lineWidth] of [
    ["#fff", 4.5],
    [INK, 2],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }
}

// Frame a patch, and lift the map off it so that its cells can be read.
export function spotlight(context, pane, { x, y }, side) {
  outline(context, pane, [
    [x, y],
    [x + side, y],
    [x + side, y + side],
    [x, y + side],
  ]);
  context.globalCompositeOperation = "destination-out";
  context.fill();
  context.globalCompositeOperation = "source-over";
  context.stroke();
}

export function tag(context, { x, y }, text) {
  Object.assign(context, {
    font: "600 12px sans-serif",
    textAlign: "center",
    textBaseline: "middle",
  });
  const width = Math.max(20, context.measureText(text).width + 12);
  context.beginPath();
  context.roundRect(x - width / 2, y - 10, width, 20, 10);
  Object.assign(context, { fillStyle: INK, strokeStyle: "#fff", lineWidth: 1.5 }).fill();
  context.stroke();
  context.fillStyle = "#fff";
  context.fillText(text, x, y + 0.5);
}

// Let a drag on the pane draw instead of pan, whenever `active()` holds.
// `onPath(points, finished)` gets the path so far, as [x, y] in scan pixels.
export function traceDrags(pane, active, onPath) {
  let path = null;
  const place = (position) => {
    const { x, y } = pane.toSlide(position);
    return [Math.round(x), Math.round(y)];
  };
  pane.osd.addHandler(
    "canvas-press",
    (event) => (path = active() ? [place(event.position)] : null),
  );
  pane.osd.addHandler("canvas-drag", (event) => {
    if (!path) return;
    event.preventDefaultAction = true;
    path.push(place(event.position));
    onPath(path, false);
  });
  pane.osd.addHandler("canvas-drag-end", (event) => {
    if (!path) return;
    event.preventDefaultAction = true;
    onPath(path, true);
    path = null;
  });
}
