// Strings among the children become text, never markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function dot(colour) {
  return element("i", { className: "dot", style: `background: ${colour}` });
}

export function small(text) {
  return element("p", { className: "small" }, text);
}

// A line of a card, whose cells are spread over its width.
export function fact(...cells) {
  return element("div", { className: "fact" }, ...cells);
}

export function unpack(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Type(bytes.buffer);
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name.replace(/[/\\]/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function loadScript(url) {
  return new Promise((onload, onerror) => {
    document.head.append(
      element("script", { src: new URL(url, import.meta.url), onload, onerror }),
    );
  });
}

// Whether a key press is meant for the page, and not for a field, a dialog or the browser.
export function isShortcut({ target, ctrlKey, metaKey, altKey }) {
  const typing = target.matches(
    "textarea, input:not([type=range], [type=checkbox]), [role=dialog] *",
  );
  return !(typing || ctrlKey || metaKey || altKey);
}
