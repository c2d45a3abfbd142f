const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

export function length(pixels, mpp) {
  if (!mpp) return `${number(pixels)} px`;
  const microns = pixels * mpp;
  return microns < 999.5 ? `${number(microns)} µm` : `${number(microns / 1000)} mm`;
}

export function area(patches, patchArea) {
  return patchArea ? `${number(patches * patchArea)} mm²` : `${Math.round(patches)} patches`;
}

// As on the server: rounding never claims all, nor hides that there is some.
export function percent(fraction) {
  if (fraction >= 0.995 && fraction < 1) return ">99%";
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;
}

export function times(relative) {
  return relative < 0.01 ? "under 0.01× the average" : `${relative.toFixed(2)}× the average`;
}
