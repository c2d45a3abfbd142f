// Streamlit calls this on every run of the page. The widget is made once, and then only updated.
export default function ({ parentElement, data, setTriggerValue }) {
  parentElement.send = setTriggerValue;
  parentElement.widget ??= create(parentElement, data.script);
  parentElement.widget.then((widget) => widget.update?.(data));
  return () => {
    setTimeout(() => parentElement.isConnected || parentElement.widget.then((w) => w.end.abort()));
  };
}

// A widget that `hasMarkup` starts with the HTML file of its name. Its signal is aborted when it
// leaves the page.
async function create(parent, script) {
  const url = new URL(`api/static/${script}`, location.href);
  const { default: Widget } = await import(`${url}.js`);
  const [root, end] = [document.createElement("div"), new AbortController()];
  if (Widget.hasMarkup) root.innerHTML = await (await fetch(`${url}.html`)).text();
  const send = (name, value) => parent.send(name, value);
  return Object.assign(new Widget(parent.appendChild(root), send, end.signal), { end });
}
