// A pane's layer: its picture, its legend and its menu. They are remade only when they change.
import { legend } from "./cards.js";

export const BARE = { key: "none", title: "Slide alone" };

export function paintPane(pane, key, viewer) {
  const { overlay, opacity, threshold, only } = viewer.state;
  const { layers, comparison } = viewer;
  // A model without prototypes lacks some layers that the last one had.
  const wanted = layers.find((each) => each.key === key) ?? layers[0];
  const isComparison = key !== BARE.key && wanted && wanted === viewer.map.comparison;
  const map = (!isComparison && viewer.finer.map) || viewer.map;
  const smooth = viewer.state.smooth && !isComparison; // A single patch that differs must show.
  let layer = isComparison ? comparison.layer(map) : map?.layer(wanted.key);
  if (key === BARE.key) layer = undefined;

  const look = `${threshold} ${smooth} ${only}`;
  const { painted } = pane;
  if (painted?.map !== map || painted?.layer !== layer || painted?.look !== look) {
    const alone = layer?.key === "prototypes" && only < layer.names.length ? only : -1;
    const keep = (i) =>
      isComparison ||
      layer.key === "tissue" ||
      ((!threshold || map.strength(layer, i) >= threshold) &&
        (alone < 0 || layer.levels[i] === alone));
    pane.painted = { map, look, layer, picture: layer && map.paint(layer, keep, smooth) };
    const box = pane.root.querySelector(".legend");
    box.lastElementChild.replaceChildren(...legend(layer, alone, (only) => viewer.set({ only })));
    box.hidden = !layer && !box.contains(pane.menu);
  }
  fillMenu(pane.menu, layers, layer);
  pane.overlay = overlay && layer ? { map, picture: pane.painted.picture, opacity, smooth } : null;
  pane.draw();
}

function fillMenu(menu, layers, layer) {
  const titles = [...layers, BARE].map((each) => [each.title, each.key]);
  // Rebuilding the list would close it under a reader who has it open.
  if (menu.titles !== `${titles}`) menu.replaceChildren(...titles.map((t) => new Option(...t)));
  if (menu.value !== (layer ?? BARE).key) menu.value = (layer ?? BARE).key;
  Object.assign(menu, { titles: `${titles}`, disabled: !layers.length });
}
