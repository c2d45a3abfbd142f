// What the viewer's buttons and keys do.
import { isShortcut } from "../shared/dom.js";
import { saveSnapshot } from "./snapshot.js";

const POWERS = [1, 2, 5, 10, 20, 40];
const TURN = 15;

const KEYS = {
  o: "overlay",
  l: "nextLayer",
  h: "nextHotspot",
  s: "split",
  m: "ruler",
  d: "region",
  f: "fullscreen",
  0: "fit",
  ",": "left",
  ".": "right",
  "?": "help",
  escape: "escape",
};

export function wireCommands(viewer, signal) {
  const { root } = viewer;
  const help = root.querySelector(".help");
  const turn = (by) => viewer.leader.go({ rotation: viewer.leader.view(false).rotation + by });
  const useTool = (name) => viewer.set({ tool: viewer.state.tool === name ? null : name });
  const commands = {
    overlay: () => viewer.set({ overlay: !viewer.state.overlay }),
    blocks: () => viewer.set({ smooth: false }),
    smooth: () => viewer.set({ smooth: true }),
    split: () => viewer.split(!viewer.state.split),
    ruler: () => useTool("ruler"),
    region: () => useTool("region"),
    left: () => turn(-TURN),
    right: () => turn(TURN),
    fit: () => viewer.fit(),
    fullscreen: () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen(),
    help: () => (help.open ? help.close() : help.show()),
    escape: () => {
      help.close();
      viewer.set({ tool: null, ruler: null, chosen: null, options: false });
    },
    nextLayer: () => viewer.nextLayer(),
    nextHotspot: (event) => viewer.stepHotspot(event.shiftKey ? -1 : 1),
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
    if (!isShortcut(event)) return;
    const power = POWERS[event.key - 1];
    const command = power
      ? () => viewer.leader.magnify(power)
      : commands[KEYS[event.key.toLowerCase()]];
    if (!command) return;
    event.preventDefault();
    whenOpen(() => command(event));
  };
  document.addEventListener("keydown", onKey, { signal, capture: true });
}
