/** Vertical scales and their marks. Ends are halved before they are subtracted, so that no span overflows. */

import { exponentOf, numberText, prefixed, withUnit } from "./units.js";

export const DIVISIONS = 8;
const PADDING_SHARE = 0.08;
/** Of the values' size. A narrower scale would show the steps between floats. */
const MIN_SPAN_SHARE = 1e-13;
const MIN_SPAN = 1e-300;
const LABEL_CHARACTERS = 9;

/**
 * @typedef {{ low: number, high: number, isDivided?: boolean }} Scale
 * @typedef {{ perDivision: number, offset: number }} Division
 * @typedef {{ share: number, label: string }} Mark
 */

/** @param {number} value @param {number} lowest @param {number} highest */
export function clamp(value, lowest, highest) {
  return Math.min(Math.max(value, lowest), highest);
}

/** @param {Scale} scale */
export function halfSpan({ low, high }) {
  return high / 2 - low / 2;
}

/** 0 at the bottom, and 1 at the top. @param {Scale} scale @param {number} value */
export function shareOf(scale, value) {
  return (value / 2 - scale.low / 2) / halfSpan(scale);
}

/** @param {Scale} scale @param {number} share */
export function valueAt({ low, high }, share) {
  return low * (1 - share) + high * share;
}

/** @param {number} middle @param {number} reach @returns {Scale} */
function around(middle, reach) {
  const half = Math.max(reach, Math.abs(middle) * MIN_SPAN_SHARE, MIN_SPAN);
  return { low: Math.max(middle - half, -Number.MAX_VALUE), high: Math.min(middle + half, Number.MAX_VALUE) };
}

/** @param {Scale} needed */
export function padded(needed) {
  const middle = valueAt(needed, 0.5);
  return around(middle, halfSpan(needed) * (1 + 2 * PADDING_SHARE) || Math.abs(middle) / 10 || 1);
}

/**
 * It grows at once, and shrinks when the samples need less than half, so that noise does not shake it.
 * @param {Scale | null} needed @param {Scale | undefined} before
 */
export function autoScale(needed, before) {
  if (!needed) return before ?? around(0, 1);
  const fitted = padded(needed);
  const stillHolds = before && before.low <= needed.low && needed.high <= before.high;
  return stillHolds && halfSpan(fitted) > halfSpan(before) / 2 ? before : fitted;
}

/** @param {Division} division @returns {Scale} */
export function dividedScale({ perDivision, offset }) {
  return { ...around(offset, (perDivision * DIVISIONS) / 2), isDivided: true };
}

/** The round divisions that are nearest to a scale. @param {Scale} scale @returns {Division} */
export function divisionOf(scale) {
  const perDivision = roundStep(halfSpan(scale) / (DIVISIONS / 2));
  return { perDivision, offset: rounded(valueAt(scale, 0.5), perDivision) };
}

/** The next of 1, 2, 5, 10 and so on. @param {number} perDivision @param {number} direction */
export function nextStep(perDivision, direction) {
  return clamp(roundStep(perDivision * (direction > 0 ? 1.01 : 0.39)), MIN_SPAN, 1e307);
}

/** To a multiple of a round step, with no digits that are rounding errors. @param {number} value @param {number} step */
export function rounded(value, step) {
  const near = Number((Math.round(value / step) * step).toPrecision(15));
  return Number.isFinite(near) ? near : value;
}

/** The least of 1, 2, 5, 10 and so on that is no less. @param {number} least */
export function roundStep(least) {
  const exponent = exponentOf(clamp(least, MIN_SPAN, 1e308));
  const steps = [1, 2, 5, 10].map((digit) => Math.min(Number(`${digit}e${exponent}`), 1e308));
  return steps.find((step) => step >= least * (1 - 1e-9)) ?? steps[3];
}

/**
 * `base` is what to add to each label, where whole values would have too many digits.
 * @param {Scale} scale @param {string} unit @param {number} maxLabels
 * @param {boolean} isInteger Whether its traces have no values between whole numbers.
 * @returns {{ marks: Mark[], base: string }}
 */
export function valueMarks(scale, unit, maxLabels, isInteger) {
  const minStep = isInteger && Math.floor(scale.high) > Math.ceil(scale.low) ? 1 : 0;
  const most = clamp(Math.floor(maxLabels), 2, 10);
  let step = halfSpan(scale) / (DIVISIONS / 2);
  let values = Array.from({ length: DIVISIONS + 1 }, (_, at) => valueAt(scale, at / DIVISIONS));
  // At least two, or there would be no telling the scale.
  for (let count = most; !scale.isDivided && (count === most || values.length < 2); count++) {
    step = Math.max(roundStep(halfSpan(scale) / (count / 2)), minStep);
    const first = Math.ceil(scale.low / step);
    values = Array.from(
      { length: Math.floor(scale.high / step) - first + 1 },
      (_, at) => (first + at) * step,
    );
  }
  const every = scale.isDivided ? ([1, 2, 4].find((each) => DIVISIONS / each < most) ?? DIVISIONS) : 1;
  const grain = 10 ** (exponentOf(step) - (scale.isDivided ? 2 : 0));
  let [labels, base] = [labelsOf(values, grain, unit), ""];
  if (labels.some((label) => label.length > LABEL_CHARACTERS)) {
    base = withUnit(`${values[0] < 0 ? "" : "+"}${numberText(rounded(values[0], grain), 15)}`, unit);
    const offsets = values.map((_, at) => at * step);
    labels = labelsOf(offsets, grain, unit);
  }
  const marks = values.map((value, at) => ({
    share: shareOf(scale, value),
    label: at % every ? "" : labels[at],
  }));
  return { marks, base };
}

/** All in one prefix. A unit that is too long is left to the legend. @param {number[]} values @param {number} grain @param {string} unit */
function labelsOf(values, grain, unit) {
  const shown = prefixed(Math.max(...values.map(Math.abs)), unit);
  const near = values.map((value) => rounded(value, grain));
  const labels = near.map((value) => withUnit(numberText(value / 10 ** shown.power, 14), shown.unit));
  const fit = labels.every((label) => label.length <= LABEL_CHARACTERS);
  return fit ? labels : near.map((value) => numberText(value, 14));
}
