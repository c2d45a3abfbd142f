// The review form. It shows the reader's own latest review under the slide's draft, and Save sends
// exactly what the fields hold.
import { element } from "../shared/dom.js";
import { currentName, setName } from "../shared/reader.js";
import { changeDraft, draftOf, dropDraft } from "./drafts.js";

export default class ReviewForm {
  static hasMarkup = true;

  constructor(root, send, signal) {
    const form = root.querySelector("form");
    Object.assign(this, { form, send, fields: form.elements });
    this.$ = (selector) => form.querySelector(selector);
    form.onsubmit = (event) => (event.preventDefault(), this.#save());
    form.oninput = ({ target: { name, value } }) => {
      if (name === "reviewer") this.#render();
      else changeDraft(this.data.draft, { [name]: value });
    };
    // Not at each key: on the way to "Anna", the server would answer with Ann's review.
    this.fields.reviewer.onchange = ({ target }) => setName(target.value);
    form.onclick = ({ target: { dataset } }) => {
      const { draft, prediction } = this.data;
      if (dataset.answer) changeDraft(draft, { answer: dataset.answer, agreed: prediction });
      if (dataset.name) changeDraft(draft, { typed: dataset.name });
    };
    const showName = () => ((this.fields.reviewer.value = currentName()), this.#render());
    addEventListener("draft", () => this.#render(), { signal });
    addEventListener("reader", showName, { signal });
    showName();
  }

  update(data) {
    const others = data.classes.filter((name) => name !== data.prediction);
    if (`${others}` !== this.others) {
      const buttons = others.map((name) => element("button", { type: "button" }, name));
      buttons.forEach((button, i) => (button.dataset.name = others[i]));
      this.$(".classes").replaceChildren(...buttons);
    }
    Object.assign(this, { data, others: `${others}` });
    data.saved.forEach(([key, id]) => dropDraft(key, id));
    // Agreement was with a class, so it stays that class when the prediction changes.
    const { answer, agreed } = draftOf(data.draft);
    if (answer === "agree" && (data.prediction || data.blind) && agreed !== data.prediction)
      changeDraft(data.draft, { answer: "other", typed: agreed });
    this.#render(data.problem);
  }

  // What the reader has saved, with what they have changed since.
  get #values() {
    const { own, prediction, draft } = this.data;
    const blank = { typed: "", note: "" };
    if (own?.reader !== this.fields.reviewer.value) return { ...blank, ...draftOf(draft) };
    const answer = !own.label ? "unsure" : own.label === prediction ? "agree" : "other";
    const typed = answer === "other" ? own.label : "";
    return { answer, typed, note: own.note, isSaved: true, ...draftOf(draft) };
  }

  #render(problem = "") {
    if (!this.data) return;
    const { prediction, caution, classes, blind, dispute } = this.data;
    const values = this.#values;
    for (const name of ["typed", "note"]) {
      if (this.fields[name].value !== values[name]) this.fields[name].value = values[name];
    }
    const none = blind ? "You are reading blind" : "There is no prediction";
    this.$(".shown").textContent = prediction ? `The model says ${prediction}` : none;
    Object.assign(this.$(".caution"), { hidden: !caution, textContent: `${caution}.` });
    Object.assign(this.$(".dispute"), { hidden: !dispute, textContent: dispute });
    this.$("[data-answer=agree]").hidden = !prediction;
    this.$("[data-answer=other]").textContent = prediction ? "Disagree" : "Give a class";
    const begun = (name) => name.toLowerCase().includes(values.typed.trim().toLowerCase());
    for (const button of this.form.querySelectorAll("[type=button]")) {
      const { answer, name } = button.dataset;
      button.ariaPressed = answer ? answer === values.answer : name === values.typed;
      // Typing narrows a long list, until it spells a class.
      if (name) button.hidden = !(classes.includes(values.typed) || begun(name));
    }
    this.$(".other").hidden = values.answer !== "other";
    const isSaved = values.isSaved && !values.id;
    this.$(".state").textContent = isSaved ? "This is your saved review." : "Not saved yet.";
    this.$(".state").hidden = !(isSaved || values.id);
    // A second click must not replace a blind review by one that is not.
    this.$(".save").disabled = isSaved;
    Object.assign(this.$("[role=alert]"), { hidden: !problem, textContent: problem });
  }

  #save() {
    const { slide, draft: key, prediction } = this.data;
    const { id, answer } = this.#values;
    const [typed, note, reviewer] = ["typed", "note", "reviewer"].map((name) =>
      this.fields[name].value.trim(),
    );
    const label = { agree: prediction, other: typed }[answer] ?? "";
    if (!label && answer !== "unsure")
      return this.#render("The review needs an answer, with its class if you disagree.");
    if (!reviewer) return this.#render("The review needs your name.");
    const review = { label, note, reviewer, prediction };
    this.send("save", { slide, draft: key, id, ...review, time: Date.now() });
  }
}
