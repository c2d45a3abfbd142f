// The handles by which a region's corners are moved. One in the middle of a side adds a corner.
const SPACING = 14; // Screen pixels. Closer corners get their handles as the reader zooms in.
const REACH = 14;

// Each is { x, y } on screen, with its `ring`, its `index` in that, and whether it `isNew`.
export function handlesOf(pane, rings) {
  const [{ a, b, c, d, e, f }, { clientWidth, clientHeight }] = [pane.matrix, pane.root];
  const handles = [];
  const add = (handle) => {
    const { x, y } = handle;
    if (x > 0 && y > 0 && x < clientWidth && y < clientHeight) handles.push(handle);
  };
  for (const ring of rings.flat()) {
    const points = ring.map(([x, y]) => ({ x: a * x + c * y + e, y: b * x + d * y + f }));
    let last;
    for (let index = 0; index < points.length - 1; index++) {
      const [point, next] = [points[index], points[index + 1]];
      if (!last || gap(point, last) >= SPACING) add({ ...(last = point), ring, index });
      const middle = { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 };
      if (gap(point, next) > 3 * SPACING) add({ ...middle, ring, index, isNew: true });
    }
  }
  return handles;
}

export function drawHandles(context, handles) {
  Object.assign(context, { strokeStyle: "#1B2733", lineWidth: 1.5, fillStyle: "#fff" });
  for (const { x, y, isNew } of handles) {
    context.beginPath();
    context.arc(x, y, isNew ? 2.5 : 5, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

export function handleAt(handles, position) {
  const near = handles.filter((handle) => gap(handle, position) <= REACH);
  return near.sort((a, b) => gap(a, position) - gap(b, position))[0];
}

// The rings, with the handle's corner at `place`. A ring ends on its first corner again.
export function moved(rings, { ring, index, isNew }, place) {
  const open = ring.slice(0, -1);
  const corners = isNew ? open.toSpliced(index + 1, 0, place) : open.with(index, place);
  return rings.map((part) => part.map((each) => (each === ring ? [...corners, corners[0]] : each)));
}

export function gap(a, b) {
  return Math.hypot(a.x - b.x, a.y - b.y);
}
