/**
 * A trigger's settings: between the hub's raw units and the calibrated ones on screen, and kept valid through
 * an edit. The desktop's model/levels.py does the same, and tests/quantities holds both to one table.
 */

import { halfSpan, rounded, valueAt } from "./scale.js";
import { exponentOf } from "./units.js";

/** @import { Message } from "../hub/connection.js" */
/** @import { Catalogue, Entry } from "./catalogue.js" */
/** @import { Scale } from "./scale.js" */

const TWO_LEVEL_KINDS = ["window", "runt", "slope"];
const LEVEL_KINDS = ["edge", "width", "dropout", ...TWO_LEVEL_KINDS];
/** @type {Record<string, string[]>} */
const KINDS_OF_FIELD = {
  edge: ["edge", "width", "runt", "slope", "dropout", "mask"],
  threshold: LEVEL_KINDS,
  hysteresis: LEVEL_KINDS,
  upper: TWO_LEVEL_KINDS,
  crossing: ["window"],
  longerSec: ["width", "runt", "slope", "dropout", "start"],
  shorterSec: ["width", "runt", "slope"],
  mask: ["mask"],
  pattern: ["mask"],
};
/** @type {Record<string, string>} */
const MIRRORED = { rising: "falling", falling: "rising", both: "both" };
const FIRST_DURATION_S = 1e-3;
/** Of the lower level. Two levels that are closer might become one in raw units. */
const MIN_HEIGHT_SHARE = 1e-9;

/** @param {string} field @param {string} kind */
export function isUsed(field, kind) {
  return KINDS_OF_FIELD[field]?.includes(kind) ?? true;
}

/** @param {Message} raw @param {Catalogue} catalogue */
export function shownSettings(raw, catalogue) {
  const settings = { ...raw, upper: isUsed("upper", raw.kind) ? raw.upper : null };
  return converted(settings, catalogue, (raw, scale, offset) => tidySum(raw * scale, offset));
}

/** @param {Message} shown @param {Catalogue} catalogue */
export function rawSettings(shown, catalogue) {
  const raw = converted(shown, catalogue, (level, scale, offset) => (level - offset) / scale);
  // A large offset may have rounded two levels into one.
  if (raw.upper === raw.threshold && shown.upper > shown.threshold) raw.upper = nextUp(raw.upper);
  return raw;
}

/**
 * A negative scale turns the trace over, and with it each direction and each pair of levels.
 * @param {Message} given @param {Catalogue} catalogue
 * @param {(level: number, scale: number, offset: number) => number} convert
 */
function converted(given, catalogue, convert) {
  const settings = { ...given };
  /** @param {(number | null)[]} levels @param {Entry} by */
  const pair = (levels, by) => {
    const both = levels.map((level) => (level === null ? null : convert(level, by.scale, by.offset)));
    return by.scale < 0 ? both.reverse() : both;
  };
  const [watched, qualifying] = [catalogue.find(given.signal), catalogue.find(given.qualifier?.signal ?? "")];
  if (watched?.isCalibrated && LEVEL_KINDS.includes(given.kind)) {
    if (isUsed("upper", given.kind))
      [settings.threshold, settings.upper] = pair([given.threshold, given.upper], watched);
    else settings.threshold = convert(given.threshold, watched.scale, watched.offset);
    settings.hysteresis = convert(given.hysteresis, Math.abs(watched.scale), 0);
    if (watched.scale < 0) settings.edge = MIRRORED[given.edge];
  }
  if (qualifying?.isCalibrated) {
    const [above, below] = pair([given.qualifier.above, given.qualifier.below], qualifying);
    settings.qualifier = { ...given.qualifier, above, below };
  }
  return settings;
}

/**
 * With whatever else must change for the settings to stay valid.
 * @param {Message} before @param {Message} changes
 * @param {Scale | null} seen The range of the signal, where a level that is needed may be put.
 */
export function edited(before, changes, seen) {
  const settings = { ...before, ...changes };
  const { kind } = settings;
  const quarter = seen ? halfSpan(seen) / 2 : 1;
  if ("signal" in changes && seen && !(seen.low < settings.threshold && settings.threshold < seen.high)) {
    const threshold = roundLevel(valueAt(seen, 0.5), quarter);
    Object.assign(settings, { threshold, hysteresis: 0, upper: null });
  }
  if (kind !== before.kind) {
    if ([kind, before.kind].includes("start")) settings.longerSec = settings.shorterSec = null;
    for (const name of ["upper", "longerSec", "shorterSec", "pattern"])
      if (!isUsed(name, kind)) settings[name] = null;
    const needsTime = ["width", "slope", "dropout"].includes(kind);
    if (needsTime && !settings.longerSec && !settings.shorterSec) settings.longerSec = FIRST_DURATION_S;
    settings.mask = kind === "mask" ? settings.mask || 1 : 0;
  }
  if (("signal" in changes || "kind" in changes) && isUsed("upper", kind)) {
    const height = Math.max(quarter, Math.abs(settings.threshold) * MIN_HEIGHT_SHARE) || 1;
    if (settings.upper === null || settings.upper <= settings.threshold) {
      settings.upper = roundLevel(settings.threshold + height, height);
    }
    if (2 * settings.hysteresis > settings.upper - settings.threshold) settings.hysteresis = 0;
  }
  if (("mask" in changes || "kind" in changes) && !("pattern" in changes) && settings.pattern)
    settings.pattern = BigInt(settings.pattern) & BigInt(settings.mask);
  return settings;
}

/**
 * Less the digits that are rounding errors, so that a level reads as it was typed.
 * @param {number} scaled @param {number} offset
 */
function tidySum(scaled, offset) {
  const level = scaled + offset;
  return roundToPower(level, exponentOf(Math.max(...[scaled, offset, level].map(Math.abs))) - 14);
}

/**
 * To a hundredth of the height or finer, so that it stays in a narrow span far from 0.
 * @param {number} level @param {number} height
 */
function roundLevel(level, height) {
  return height > 0 ? roundToPower(level, exponentOf(height) - 2) : level;
}

/** To a multiple of this power of ten. @param {number} value @param {number} power */
function roundToPower(value, power) {
  if (!(Math.abs(value) < 1e308)) return value; // Rounding it could overflow.
  const digits = exponentOf(value) - power + 1;
  return digits > 0 ? Number(value.toPrecision(Math.min(digits, 17))) : rounded(value, 10 ** power);
}

/** The least number that is greater. @param {number} value */
function nextUp(value) {
  if (value === 0) return Number.MIN_VALUE;
  const bits = new BigInt64Array(Float64Array.of(value).buffer);
  bits[0] += value > 0 ? 1n : -1n;
  return new Float64Array(bits.buffer)[0];
}
