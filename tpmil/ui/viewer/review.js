// The review form. It shows the slide's draft, and Save sends exactly what the fields hold.
import { element } from "../shared/dom.js";
import { changeDraft, draftOf, dropDraft } from "./drafts.js";

export default class ReviewForm {
  static async create(root, send) {
    const html = await (await fetch(new URL("review.html", import.meta.url))).text();
    const form = element("form", { className: "review", innerHTML: html });
    return new ReviewForm(root.appendChild(form), send);
  }

  #ending = new AbortController();

  constructor(form, send) {
    Object.assign(this, { form, send, fields: form.elements });
    this.$ = (selector) => form.querySelector(selector);
    form.onsubmit = (event) => (event.preventDefault(), this.#save());
    form.oninput = ({ target: { name, value } }) => {
      if (name === "reviewer") sessionStorage.reviewer = value;
      else changeDraft(this.data.draft, { [name]: value });
    };
    form.onclick = ({ target: { dataset } }) => {
      const { draft, prediction } = this.data;
      if (dataset.answer) changeDraft(draft, { answer: dataset.answer, agreed: prediction });
      if (dataset.name) changeDraft(draft, { typed: dataset.name });
    };
    addEventListener("draft", () => this.#render(), { signal: this.#ending.signal });
  }

  destroy() {
    this.#ending.abort();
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
    if (answer === "agree" && data.prediction && agreed !== data.prediction)
      changeDraft(data.draft, { answer: "other", typed: agreed });
    this.#render(data.problem);
  }

  #render(problem = "") {
    if (!this.data) return;
    const { prediction, caution, classes, reviewer, regions } = this.data;
    const draft = draftOf(this.data.draft);
    const values = { typed: "", note: "", ...draft, reviewer: sessionStorage.reviewer ?? reviewer };
    for (const name of ["typed", "note", "reviewer"]) {
      if (this.fields[name].value !== values[name]) this.fields[name].value = values[name];
    }
    const shown = prediction ? `The model says ${prediction}` : "There is no prediction";
    this.$(".shown").textContent = shown;
    Object.assign(this.$(".caution"), { hidden: !caution, textContent: `${caution}.` });
    this.$("[data-answer=agree]").hidden = !prediction;
    this.$("[data-answer=other]").textContent = prediction ? "Disagree" : "Give a class";
    const begun = (name) => name.toLowerCase().includes(values.typed.trim().toLowerCase());
    for (const button of this.form.querySelectorAll("[type=button]")) {
      const { answer, name } = button.dataset;
      button.ariaPressed = answer ? answer === draft.answer : name === values.typed;
      // Typing narrows a long list, until it spells a class.
      if (name) button.hidden = !(classes.includes(values.typed) || begun(name));
    }
    this.$(".other").hidden = draft.answer !== "other";
    const count = draft.regions?.length ?? regions;
    const marks = count ? `Regions marked on the slide: ${count}.` : "No region is marked.";
    this.$(".marks").replaceChildren(marks, draft.id ? element("b", {}, " Not saved yet.") : "");
    Object.assign(this.$(".notice"), { hidden: !problem, textContent: problem });
  }

  #save() {
    const { slide, draft: key, prediction } = this.data;
    const { id, answer, regions } = draftOf(key);
    const [typed, note, reviewer] = ["typed", "note", "reviewer"].map((name) =>
      this.fields[name].value.trim(),
    );
    const label = { agree: prediction, other: typed }[answer] ?? "";
    if (!label && answer !== "unsure")
      return this.#render("The review needs an answer, with its class if you disagree.");
    if (!reviewer) return this.#render("The review needs your name.");
    const review = { label, note, reviewer, regions, prediction };
    this.send("save", { slide, draft: key, id, ...review, time: Date.now() });
  }
}
