// A list of HTML items from the server. Only those that change are drawn again.
import { element } from "./dom.js";

export default class List {
  constructor(root, send) {
    this.root = root;
    this.head = element("div", { className: "head" });
    this.body = element("div", { className: "items" });
    this.items = [];
    root.append(this.head, this.body);
    root.onclick = (event) => {
      const item = event.target.closest("[data-value]");
      if (item) send("click", item.dataset.value);
    };
    root.addEventListener("error", (event) => event.target.remove(), true);
  }

  update({ layout, head, items, page }) {
    if (page !== this.page) this.root.scrollTop = 0;
    this.page = page;
    this.root.className = layout;
    this.head.innerHTML = head;
    const slots = this.body.children;
    items.forEach((html, i) => {
      if (html !== this.items[i])
        (slots[i] ?? this.body.appendChild(element("div"))).innerHTML = html;
    });
    while (slots.length > items.length) this.body.lastChild.remove();
    this.items = items;
    this.#showCurrent();
  }

  // Only the list scrolls, and only when another item has become the current one.
  #showCurrent() {
    const item = this.body.querySelector("[aria-current=true]");
    if (!item || item.dataset.value === this.current) return;
    this.current = item.dataset.value;
    const [own, all] = [item, this.body].map((each) => each.getBoundingClientRect());
    this.body.scrollTop += Math.max(0, own.bottom - all.bottom) + Math.min(0, own.top - all.top);
  }
}
