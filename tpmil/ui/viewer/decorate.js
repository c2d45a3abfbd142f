// What the viewer draws over a pane's map, from its state.
import { outline, spotlight, tag } from "../shared/marks.js";
import { length } from "../shared/units.js";

export function decorate(context, pane, { map, slide, state, drawing }) {
  const { ruler, chosen } = state;
  if (map && chosen) spotlight(context, pane, map.square(map.centre(chosen.patch)));
  drawing.decorate(context, pane);
  if (pane.overlay) {
    // Once a patch is large on screen, its number moves to the corner and hides no cells.
    const place = (i) => (map.size * pane.view().zoom > 60 ? map.corner(i) : map.centre(i));
    const { spots } = map;
    spots.patches.forEach((i, n) => tag(context, pane.toScreen(place(i)), spots.marks[n]));
  }
  pane.canvas.ariaLabel = null;
  if (ruler) {
    const [[x1, y1], [x2, y2]] = ruler;
    const text = length(Math.hypot(x2 - x1, y2 - y1), slide.mpp);
    const middle = pane.toScreen({ x: (x1 + x2) / 2, y: (y1 + y2) / 2 });
    outline(context, pane, ruler, false);
    tag(context, { x: middle.x, y: middle.y - 16 }, text);
    pane.canvas.ariaLabel = `Ruler: ${text}`;
  }
}
