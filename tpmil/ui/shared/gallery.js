// Pictures of patches. A click opens one in the viewer, and its corner button finds its like.
import { element } from "./dom.js";

// A slide known only by its features has no `url`, and its patches no picture.
export function tile({ key, name, url, patch }, send) {
  const ask = (action) => () => send("patch", { action, slide: key, patch });
  const face = url
    ? element("img", { src: `${url}/patches/${patch}.jpg`, loading: "lazy", alt: "" })
    : element("span", { className: "small" }, `Patch ${patch}`);
  face.onerror = () => face.replaceWith(element("span", { className: "small" }, `Patch ${patch}`));
  const node = element(
    "figure",
    { className: "tile", title: `${name}, patch ${patch}` },
    element(
      "button",
      { className: "face", onclick: ask("open"), ariaLabel: "Open in the viewer" },
      face,
    ),
    element(
      "button",
      {
        className: "like",
        onclick: ask("similar"),
        title: "Find similar",
        ariaLabel: "Find similar",
      },
      "≈",
    ),
    element("figcaption", {}, name),
  );
  Object.assign(node.dataset, { slide: name, patch });
  return node;
}

export default class Gallery {
  constructor(root, send) {
    Object.assign(this, { root, send });
    root.className = "gallery";
  }

  update({ tiles }) {
    if (JSON.stringify(tiles) === this.shown) return;
    this.shown = JSON.stringify(tiles);
    const none = element("p", { className: "small" }, "There are none in the analysed slides.");
    this.root.replaceChildren(
      ...(tiles.length ? tiles.map((each) => tile(each, this.send)) : [none]),
    );
  }
}
