// A menu of the classes that a region can have, in which a new one can be typed.
import { dot, element } from "../shared/dom.js";
import { regions } from "./store.js";

const NEW = "\n"; // No name holds a line break.

export function classPicker(label, onPick) {
  const menu = element("select", { ariaLabel: label });
  const field = element("input", { ariaLabel: "New class", placeholder: "Name", maxLength: 80 });
  const root = element("span", { className: "class-picker" }, dot(""), menu, field);
  let shown;
  const type = (on) => ([menu.hidden, field.hidden] = [on, !on]);
  const pick = (name) => {
    root.show(name);
    onPick(name);
  };
  type(false);

  menu.onchange = () => {
    if (menu.value !== NEW) return pick(menu.value);
    [field.value, menu.value] = ["", shown];
    type(true);
    field.focus();
  };
  field.onblur = () => {
    const typed = field.value.trim().replace(/\s+/g, " ");
    const known = regions.classes.find(({ title }) => title.toLowerCase() === typed.toLowerCase());
    field.value = "";
    type(false);
    if (typed) pick(known?.name ?? typed);
  };
  field.onkeydown = (event) => {
    if (event.key === "Escape") field.value = "";
    if (["Enter", "Escape"].includes(event.key)) {
      event.preventDefault();
      field.blur();
      menu.focus();
    }
  };

  root.show = (name) => {
    const options = regions.classes.map((each) => [each.title, each.name]);
    if (!options.some(([, value]) => value === name)) options.push([name, name]);
    options.push(["New class…", NEW]);
    // Rebuilding the menu would close it under a reader who has it open.
    if (menu.titles !== `${options}`) menu.replaceChildren(...options.map((o) => new Option(...o)));
    menu.titles = `${options}`;
    if (menu.value !== name) menu.value = name;
    root.firstChild.style.background = regions.colourOf((shown = name));
  };
  return root;
}
