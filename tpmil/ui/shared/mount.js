// Streamlit calls this on every run of the page. The widget is made once, and then only updated.
export default function ({ parentElement, data, setTriggerValue }) {
  const url = new URL(`api/static/${data.script}.js`, location.href);
  parentElement.send = setTriggerValue;
  parentElement.widget ??= import(url).then((script) => {
    const root = parentElement.appendChild(document.createElement("div"));
    return script.default.create(root, (name, value) => parentElement.send(name, value));
  });
  parentElement.widget.then((widget) => widget.update(data));
  return () => {
    setTimeout(() => parentElement.isConnected || parentElement.widget.then((w) => w.destroy?.()));
  };
}
