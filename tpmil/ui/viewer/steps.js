// The keys that go to the next and the previous slide.
import { isShortcut } from "../shared/dom.js";

export default class Steps {
  static create(root, send) {
    const ending = new AbortController();
    const onKey = (event) => {
      const by = isShortcut(event) && { n: 1, p: -1 }[event.key.toLowerCase()];
      if (!by) return;
      event.preventDefault();
      send("step", { by, time: event.timeStamp });
    };
    document.addEventListener("keydown", onKey, { signal: ending.signal, capture: true });
    root.className = "listening";
    return { update() {}, destroy: () => ending.abort() };
  }
}
