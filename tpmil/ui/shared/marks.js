// What is drawn over the map: sketches, the ruler, hotspot numbers and the chosen patch.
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
export function spotlight(context, pane, corners) {
  outline(context, pane, corners);
  context.globalCompositeOperation = "destination-out";
  context.fill();
  context.globalCompositeOperation = "source-over";
  context.stroke();
}

// Returns its width.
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
  return width;
}

// Let a drag on the pane draw instead of pan, if `active(position)` holds where it starts. Shift or
// a second finger still pans. `onPath(points, finished)` gets the path so far, in scan pixels.
export function traceDrags(pane, active, onPath) {
  let path = null;
  const end = (points) => {
    path = null;
    onPath(points, true);
  };
  pane.osd.addHandler("canvas-press", ({ position, originalEvent }) => {
    path = !originalEvent.shiftKey && active(position) ? [pane.corner(position)] : null;
  });
  pane.osd.addHandler("canvas-drag", (event) => {
    if (!path) return;
    event.preventDefaultAction = true;
    path.push(pane.corner(event.position));
    onPath(path, false);
  });
  pane.osd.addHandler("canvas-drag-end", (event) => {
    if (!path) return;
    event.preventDefaultAction = true;
    end(path);
  });
  pane.osd.addHandler("canvas-pinch", () => path && end(path.slice(0, 1)));
}
