// What the viewer's buttons and keys do.
import { isShortcut } from "../shared/dom.js";
import { regions } from "../regions/store.js";
import { saveSnapshot } from "./snapshot.js";

const POWERS = [1, 2, 5, 10, 20, 40];
const TURN = 15;

const KEYS = {
  o: "overlay",
  l: "nextLayer",
  h: "nextHotspot",
  s: "split",
  m: "ruler",
  d: "freehand",
  g: "polygon",
  b: "patches",
  c: "nextClass",
  r: "nextRegion",
  delete: "remove",
  backspace: "remove",
  f: "fullscreen",
  0: "fit",
  ",": "left",
  ".": "right",
  "?": "help",
  escape: "escape",
};
// These also press a button, so they are the viewer's only while the slide itself has the focus.
const KEYS_ON_SLIDE = { " ": "clickMiddle", enter: "finish" };

export function wireCommands(viewer, signal) {
  const { root, drawing } = viewer;
  const help = root.querySelector(".help");
  const turn = (by) => viewer.leader.go({ rotation: viewer.leader.view(false).rotation + by });
  const step = (event) => (event.shiftKey ? -1 : 1);
  const commands = {
    overlay: () => viewer.set({ overlay: !viewer.state.overlay }),
    blocks: () => viewer.set({ smooth: false }),
    smooth: () => viewer.set({ smooth: true }),
    split: () => viewer.split(!viewer.state.split),
    ruler: () => viewer.set({ tool: viewer.state.tool === "ruler" ? null : "ruler" }),
    region: () => drawing.toggle(),
    freehand: () => drawing.toggle("freehand"),
    polygon: () => drawing.toggle("polygon"),
    patches: () => drawing.toggle("patches"),
    finish: () => (drawing.finish(), viewer.set({})),
    clickMiddle: () => {
      const { leader } = viewer;
      viewer.click(leader, leader.toScreen(leader.view(false)));
    },
    nextClass: (event) => drawing.tool && drawing.nextClass(step(event)),
    nextRegion: (event) => viewer.stepRegion(step(event)),
    remove: () =>
      drawing.dropCorner() || (regions.chosen && regions.remove([regions.chosen.number])),
    undo: () => drawing.dropCorner() || regions.undo(),
    dismiss: () => regions.say(""),
    closeCard: () => {
      viewer.set({ chosen: null });
      regions.choose(null);
    },
    left: () => turn(-TURN),
    right: () => turn(TURN),
    fit: () => viewer.fit(),
    fullscreen: () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen(),
    help: () => (help.open ? help.close() : help.show()),
    escape: () => {
      help.close();
      if (drawing.cancel()) return;
      viewer.set({ tool: null, ruler: null, options: false });
      commands.closeCard();
    },
    nextLayer: () => viewer.nextLayer(),
    nextHotspot: (event) => viewer.stepHotspot(step(event)),
    snapshot: () => saveSnapshot(viewer),
    options: () => viewer.set({ options: !viewer.state.options }),
  };

  // A quick reader presses the next key while the slide is still opening.
  const whenOpen = (action) => (viewer.leader.ready ? action() : viewer.opening?.then(action));

  root.addEventListener("click", (event) => {
    const { dataset } = event.target.closest("button") ?? {};
    if (dataset?.power) whenOpen(() => viewer.leader.magnify(Number(dataset.power)));
    whenOpen(() => commands[dataset?.do]?.(event));
  });
  root.querySelector("[name=opacity]").oninput = ({ target }) =>
    viewer.set({ opacity: target.value / 100, overlay: true });
  root.querySelector("[name=threshold]").oninput = ({ target }) =>
    viewer.set({ threshold: Number(target.value), overlay: true });

  const onKey = (event) => {
    const [key, { target }] = [event.key.toLowerCase(), event];
    const isUndo = key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
    if (!isShortcut(isUndo ? { target } : event)) return;
    const onSlide = target.matches("body, .openseadragon-canvas") && KEYS_ON_SLIDE[key];
    const power = POWERS[key - 1];
    const command = power
      ? () => viewer.leader.magnify(power)
      : commands[isUndo ? "undo" : onSlide || KEYS[key]];
    if (!command) return;
    event.preventDefault();
    whenOpen(() => command(event));
  };
  document.addEventListener("keydown", onKey, { signal, capture: true });
}
