// The list of a slide's regions. A click on one shows it in the viewer.
import { dot, element } from "../shared/dom.js";
import { originOf } from "./card.js";
import { wireImport } from "./import.js";
import { regions, rerunWhenSaved } from "./store.js";

export default class RegionList {
  static hasMarkup = true;

  #rows = new Map();

  constructor(root, send, signal) {
    root.className = "region-list";
    this.$ = (selector) => root.querySelector(selector);
    this.$(".undo").onclick = () => regions.undo();
    this.$("[name=shown]").onchange = ({ target }) => {
      regions.hidden = !target.checked;
      regions.announce("change");
    };
    wireImport(root, signal);
    regions.addEventListener("change", () => this.#render(), { signal });
    rerunWhenSaved((...message) => this.isAlone && send(...message), signal);
  }

  // It is given the `slide` only where that has no picture, and so no viewer.
  update({ slide }) {
    this.$("label").hidden = this.isAlone = Boolean(slide);
    if (slide) regions.open(slide);
    this.#render();
  }

  #render() {
    const { $ } = this;
    $(".undo").disabled = !regions.canUndo;
    $("[name=shown]").checked = !regions.hidden;
    const { isProblem, text = "" } = regions.message ?? {};
    Object.assign($(".problem"), { hidden: !(this.isAlone && isProblem), textContent: text });
    $(".none").hidden = regions.list.length > 0;
    // Rows that have not changed are kept, with the focus that one of them may have.
    const [{ chosen }, rows] = [regions, new Map()];
    for (const region of regions.list) {
      const colour = regions.colourOf(region.name);
      const key = JSON.stringify({ ...region, rings: null, colour });
      rows.set(key, this.#rows.get(key) ?? row(region, colour));
      rows.get(key).firstChild.ariaPressed = region === chosen;
    }
    if (`${[...rows.keys()]}` !== `${[...this.#rows.keys()]}`)
      $("ul").replaceChildren(...rows.values());
    this.#rows = rows;
  }
}

function row(region, colour) {
  const { number, title, area } = region;
  const visit = () => (regions.choose(number), regions.announce("visit"));
  const ariaLabel = `Delete region ${number}`;
  return element(
    "li",
    {},
    element(
      "button",
      { className: "visit", onclick: visit },
      element("b", {}, dot(colour), `${number} · ${title}`),
      element("span", {}, area),
      element("span", { className: "small" }, originOf(region)),
    ),
    element(
      "button",
      { ariaLabel, title: ariaLabel, onclick: () => regions.remove([number]) },
      "×",
    ),
  );
}
