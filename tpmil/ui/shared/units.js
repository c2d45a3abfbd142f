const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

export function length(pixels, mpp) {
  if (!mpp) return `${number(pixels)} px`;
  const microns = pixels * mpp;
  return microns < 999.5 ? `${number(microns)} µm` : `${number(microns / 1000)} mm`;
}

export function times(relative) {
  return relative < 0.01 ? "under 0.01× the average" : `${relative.toFixed(2)}× the average`;
}
