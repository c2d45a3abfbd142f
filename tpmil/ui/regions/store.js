// The open slide's regions, which the viewer and the list share. Each change goes to the server at
// once. It announces "change" for anything to redraw, and "saved" when the server's list is new.
import { currentName } from "../shared/reader.js";

const RETRY_MS = 3000;
const KEEPALIVE_BYTES = 60_000; // Browsers finish a request this small even if the tab closes.
const tabs = new BroadcastChannel("regions");

class Regions extends EventTarget {
  classes = []; // { name, title, colour }
  message = null; // { text, isProblem }
  hidden = false;
  #chosen = null;
  #slide = { list: [], undos: [] }; // With its `url` and its `content` key.
  #slides = new Map(); // One that was left keeps its undos, and goes on sending its outlines.
  #queue = Promise.resolve();

  open({ url, content, classes }) {
    if (content !== this.#slide.content) {
      this.announce("leave");
      this.#slide.list = [];
      const slide = this.#slides.get(content) ?? { content, undos: [] };
      this.#slides.set(content, Object.assign(slide, { list: [], state: undefined }));
      [this.#slide, this.#chosen, this.message] = [slide, null, null];
    }
    this.#slide.url = url;
    this.classes = classes;
    this.announce("change");
    return this.refresh();
  }

  get url() {
    return this.#slide.url;
  }

  // Each is { number, name, title, author, isMine, time, area, shape, rings }, where `shape` is a hash.
  get list() {
    return this.#slide.list;
  }

  // Outlines that the server has yet to confirm. They outlast a reload, and are sent until it does.
  get unsaved() {
    return unsavedOf(this.#slide);
  }

  get chosen() {
    return this.list.find((region) => region.number === this.#chosen);
  }

  get canUndo() {
    return this.#slide.undos.length > 0;
  }

  choose(number) {
    this.#chosen = number;
    this.announce("change");
  }

  colourOf(name) {
    return this.classes.find((each) => each.name === name)?.colour ?? "#1B2733";
  }

  say(text, isProblem = false) {
    this.message = text ? { text, isProblem } : null;
    this.announce("change");
  }

  announce(type) {
    this.dispatchEvent(new Event(type));
  }

  draw(name, rings) {
    keepUnsaved(this.#slide, [
      ...this.unsaved,
      { action: "add", name, rings, author: currentName() },
    ]);
    this.say("");
    return this.refresh();
  }

  refresh(slide = this.#slide) {
    if (!slide.url || slide.isDue) return this.#queue;
    [slide.isDue, slide.unsaved] = [true, unsavedOf(slide)];
    return this.#enqueue(async () => {
      slide.isDue = false;
      clearTimeout(slide.retry);
      if (!slide.unsaved.length) await this.#post(slide, { action: "list" }).catch(() => {});
      while (slide.unsaved.length) await this.#sendUnsaved(slide);
    });
  }

  // `change` may be a function, which gets the list once all earlier changes have been answered.
  // Patches are numbered as in one map, so a change that names some goes to that map's `url`.
  change(change, url) {
    const slide = this.#slide;
    this.say("");
    return this.#enqueue(() =>
      this.#post(slide, typeof change === "function" ? change(slide.list) : change, url),
    );
  }

  async remove(numbers) {
    const what = numbers.length > 1 ? `${numbers.length} regions were` : `Region ${numbers} was`;
    if (await this.change({ action: "delete", numbers })) this.say(`${what} deleted.`);
  }

  undo() {
    const slide = this.#slide;
    this.say("");
    return this.#enqueue(async () => {
      const change = slide.undos.pop();
      if (!change) return;
      await this.#post(slide, { ...change, isUndo: true }).catch((error) => {
        if (!error.isRefusal) slide.undos.push(change);
        throw error;
      });
    });
  }

  #enqueue(work) {
    return (this.#queue = this.#queue.then(work).catch((error) => this.say(error.message, true)));
  }

  async #sendUnsaved(slide) {
    try {
      await this.#post(slide, slide.unsaved[0]);
      this.say("");
    } catch (error) {
      if (!error.isRefusal) {
        slide.retry = setTimeout(() => this.refresh(slide), RETRY_MS);
        throw new Error(`${error.message} The outline is kept in this tab until it can be saved.`);
      }
      this.say(error.message, true);
    }
    keepUnsaved(slide, slide.unsaved.slice(1));
    this.announce("change");
  }

  async #post(slide, change, url = slide.url) {
    const outlines = new Map(slide.list.map((region) => [region.shape, region.rings]));
    const body = JSON.stringify({ author: currentName(), ...change, known: [...outlines.keys()] });
    const answer = await post(`${url}/regions`, body, { "Content-Type": "application/json" });
    const state = JSON.stringify(answer.regions.map(({ rings, ...rest }) => rest));
    const isNews = state !== slide.state && (slide.state || change.action !== "list");
    slide.state = state;
    slide.list = answer.regions.map((each) => ({ rings: outlines.get(each.shape), ...each }));
    if (answer.undo && !change.isUndo) slide.undos.push(answer.undo);
    if (answer.undo) tabs.postMessage(slide.content);
    const isOpen = slide === this.#slide;
    if (isOpen && change.action === "add") this.#chosen = answer.numbers[0] ?? null;
    this.announce("change");
    if (isOpen && isNews) this.announce("saved");
    return answer;
  }
}

// An error `isRefusal` if sending the same again would not help.
export async function post(url, body, headers) {
  const keepalive = body.length < KEEPALIVE_BYTES;
  const response = await fetch(url, { method: "POST", body, headers, keepalive }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  const tooLarge = response?.status === 413 && "This is too large to be sent to the app.";
  const text = answer?.problem ?? (tooLarge || "The app did not answer, so nothing was changed.");
  throw Object.assign(new Error(text), { isRefusal: [413, 422].includes(response?.status) });
}

const outbox = ({ content }) => `regions-${content}`;
const unsavedOf = (slide) => (slide.unsaved ??= JSON.parse(sessionStorage[outbox(slide)] ?? "[]"));

function keepUnsaved(slide, unsaved) {
  slide.unsaved = unsaved;
  if (unsaved.length) sessionStorage[outbox(slide)] = JSON.stringify(unsaved);
  else delete sessionStorage[outbox(slide)];
}

export const regions = new Regions();
tabs.onmessage = () => regions.refresh();
for (const type of ["focus", "reader"]) addEventListener(type, () => regions.refresh());

// The rest of the page depends on the regions too. Quick clicks share one run of it.
export function rerunWhenSaved(send, signal) {
  let timer;
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || send("saved", Date.now()), 150);
  };
  regions.addEventListener("saved", soon, { signal });
}
