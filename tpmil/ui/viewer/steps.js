// The keys that go to the next and the previous slide.
import { isShortcut } from "../shared/dom.js";

export default class Steps {
  constructor(root, send, signal) {
    const onKey = (event) => {
      const by = isShortcut(event) && { n: 1, p: -1 }[event.key.toLowerCase()];
      if (!by) return;
      event.preventDefault();
      send("step", { by, time: event.timeStamp });
    };
    document.addEventListener("keydown", onKey, { signal, capture: true });
    root.className = "listening";
  }
}
