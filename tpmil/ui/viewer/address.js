// The view and the layers, kept in the address. The server keeps the slide and the model there.
const NUMBERS = ["x", "y", "zoom", "rotation"];

export function readAddress(slideKey) {
  const query = new URLSearchParams(location.search);
  if (query.get("slide") !== slideKey) return { view: {}, layers: [] };
  const numbers = NUMBERS.map((name) => [name, parseFloat(query.get(name))]);
  const usable = ([name, value]) => Number.isFinite(value) && (name !== "zoom" || value > 0);
  return {
    view: Object.fromEntries(numbers.filter(usable)),
    layers: query.get("layer")?.split(",").slice(0, 2) ?? [],
  };
}

export function writeAddress(slideKey, { x, y, zoom, rotation }, layers) {
  const url = new URL(location.href);
  if (url.searchParams.get("slide") !== slideKey) return; // The page has moved on.
  const rounded = { x: x.toFixed(), y: y.toFixed(), zoom: zoom.toPrecision(5), rotation };
  for (const [name, value] of Object.entries({ layer: layers.join(), ...rounded })) {
    url.searchParams.set(name, value);
  }
  history.replaceState(history.state, "", url);
}
