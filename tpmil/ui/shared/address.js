// Writes the server's view of this tab into the address, and lets scripts keep their own part.
import "./reader.js"; // On every page, and before a link's `blind` leaves the address.

const STEPS = ["project", "slide", "training"]; // A change of these is a step that Back undoes.
const CHECK_MS = 2000;
let session;

export default class Address {
  update({ view, kept, session: current }) {
    // After a restart, Streamlit tells the new server an address that it remembers from earlier.
    if ((session ??= current) !== current) return location.reload();
    const old = new URLSearchParams(location.search);
    const changed = STEPS.filter((name) => old.has(name) && old.get(name) !== view[name]);
    const own = changed.includes("slide") ? [] : [...old].filter(([name]) => kept.includes(name));
    const query = new URLSearchParams([...Object.entries(view), ...own]);
    history[changed.length ? "pushState" : "replaceState"](history.state, "", `?${query}`);
    dispatchEvent(new Event("address"));
  }
}

export function keepInAddress(values) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history.replaceState(history.state, "", url);
}

// Once a link has expired, Streamlit would blame CORS. A reload shows the page that explains it.
setInterval(async () => {
  if (document.querySelector("[data-test-connection-state=CONNECTED]")) return;
  const response = await fetch("_stcore/health").catch(() => null);
  if (response?.status === 403) location.reload();
}, CHECK_MS);
