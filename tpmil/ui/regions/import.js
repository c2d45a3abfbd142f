// Importing a file of annotations. The reader says what each class that is not known here means.
import { element } from "../shared/dom.js";
import { readerName } from "../shared/reader.js";
import { classPicker } from "./class-picker.js";
import { post, regions } from "./store.js";

export function wireImport(root, signal) {
  const [input, form, notice] = ["[type=file]", "form", ".notice"].map((s) =>
    root.querySelector(s),
  );
  const say = (textContent, kind = "") =>
    Object.assign(notice, { textContent, hidden: !textContent, className: `notice ${kind}` });
  const reset = () => (say(""), (form.hidden = true));

  const save = async ({ upload, note }, names) => {
    form.hidden = true;
    const answer = await regions.change({ action: "import", upload, names });
    if (!answer) return say(regions.message?.text, "error");
    const count = answer.numbers.length;
    const done = `Imported ${count.toLocaleString("en")} region${count > 1 ? "s" : ""}.`;
    say(`${count ? done : "The slide has all these regions already."} ${note}`);
  };

  const ask = (found, unknown) => {
    const names = new Map(); // A class that is left out has null.
    const rows = unknown.map(([name, count]) => {
      const keep = element("input", { type: "checkbox", checked: true });
      let meant = name;
      const picker = classPicker(`Class for ${name}`, (picked) =>
        names.set(name, (meant = picked)),
      );
      picker.show(name);
      keep.onchange = () => {
        picker.hidden = !keep.checked;
        names.set(name, keep.checked ? meant : null);
      };
      return element("div", {}, element("label", {}, keep, `${name} (${count})`), picker);
    });
    form.firstElementChild.hidden = !rows.length;
    form.children[1].replaceChildren(...rows);
    form.onsubmit = (event) => (event.preventDefault(), save(found, Object.fromEntries(names)));
    say(found.doubt, "warning");
    form.hidden = false;
  };

  root.querySelector(".import").onclick = () => input.click();
  form.elements.cancel.onclick = reset;
  regions.addEventListener("leave", reset, { signal });
  input.onchange = async () => {
    const [[file], { url }] = [input.files, regions];
    input.value = ""; // Or the same file could not be chosen again.
    reset();
    if (!(await readerName())) return;
    say(`Reading ${file.name}…`);
    try {
      // Not in the address, which a proxy logs: a file's name can be a patient's.
      const found = await post(`${url}/regions/file`, file, {
        "X-Name": encodeURIComponent(file.name),
      });
      if (url !== regions.url) return reset();
      const isKnown = (name) => regions.classes.some((each) => each.name === name);
      const unknown = found.classes.filter(([name]) => !isKnown(name));
      if (unknown.length || found.doubt) ask(found, unknown);
      else await save(found, {});
    } catch (error) {
      say(error.message, "error");
    }
  };
}
