// Who reads in this browser, and whether blind. Cookies hold both, so the server knows them before
// it sends anything, and all the browser's tabs agree.
import { element } from "./dom.js";

const YEAR_S = 365 * 24 * 3600;
const tabs = new BroadcastChannel("reader");
let known = [];

function cookie(name) {
  const pair = document.cookie.split("; ").find((each) => each.startsWith(`tpmil-${name}=`));
  return decodeURIComponent(pair?.split("=")[1] ?? "");
}

function keep(name, value) {
  const lasting = `path=/; samesite=lax; max-age=${value ? YEAR_S : 0}`;
  document.cookie = `tpmil-${name}=${encodeURIComponent(value)}; ${lasting}`;
  tabs.postMessage(name);
}

if (new URLSearchParams(location.search).get("blind") === "1") keep("blind", "1");
const loadedBlind = cookie("blind");

// Loading the page again leaves nothing in it that was sent before the switch.
function follow() {
  if (cookie("blind") !== loadedBlind) location.reload();
  else dispatchEvent(new Event("reader"));
}
tabs.onmessage = follow;
addEventListener("pageshow", follow);

export const currentName = () => cookie("reader");

export function setName(typed) {
  keep("reader", typed.trim().replace(/\s+/g, " "));
  follow();
}

// The reader's name, which is asked for if there is none. It is empty if they decline.
export async function readerName() {
  return currentName() || askName();
}

async function askName() {
  const html = await (await fetch(new URL("reader.html", import.meta.url))).text();
  const dialog = element("dialog", { className: "reader-name", role: "dialog", innerHTML: html });
  const form = dialog.querySelector("form");
  dialog.ariaLabel = dialog.querySelector("h3").textContent;
  dialog.querySelector("datalist").append(...known.map((name) => new Option(name)));
  form.elements.reader.value = currentName();
  form.elements.cancel.onclick = () => dialog.close();
  form.onsubmit = () => setName(form.elements.reader.value);
  document.body.append(dialog);
  dialog.showModal();
  form.elements.reader.select();
  await new Promise((resolve) => (dialog.onclose = resolve));
  dialog.remove();
  return currentName();
}

export default class Controls {
  constructor(root, send, signal) {
    const onclick = () => (keep("blind", this.data.blind ? "" : "1"), location.reload());
    this.send = send;
    this.who = element("button", { className: "button who", onclick: askName }, element("span"));
    this.blind = element("button", { className: "button", role: "switch", onclick });
    this.blind.append(element("i"), element("span", {}, "Blind"));
    this.blind.title = "Hide the prediction, the label and others’ reviews until you save yours";
    root.className = "reader";
    root.append(this.who, this.blind);
    addEventListener("reader", () => this.#report(), { signal });
  }

  update(data) {
    this.data = data;
    known = data.known ?? known;
    this.who.firstChild.textContent = this.who.title = data.name || "Give your name";
    Object.assign(this.blind, { ariaChecked: data.blind, hidden: Boolean(data.asking) });
    this.#report();
  }

  // Also after each run, since the name may have changed while this was not on the page.
  #report() {
    const name = currentName();
    if (this.data && name !== this.data.name) this.send("rename", { name, time: Date.now() });
  }
}
