/** A trigger's settings: between the hub's raw units and the calibrated ones on screen, and kept valid through an edit. */

import { halfSpan, rounded, roundStep, valueAt } from "./scale.js";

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

/** @param {string} field @param {string} kind */
export function isUsed(field, kind) {
  return KINDS_OF_FIELD[field]?.includes(kind) ?? true;
}

/** @param {Message} raw @param {Catalogue} catalogue */
export function shownSettings(raw, catalogue) {
  const settings = { ...raw, upper: isUsed("upper", raw.kind) ? raw.upper : null };
  return converted(settings, catalogue, 1, (level, by) => {
    // Less the digits that are rounding errors, so that a level reads as it was typed.
    const size = Math.max(Math.abs(level * by.scale), Math.abs(by.offset));
    return rounded(by.calibrated(level), roundStep(size * 1e-14));
  });
}

/** @param {Message} shown @param {Catalogue} catalogue */
export function rawSettings(shown, catalogue) {
  return converted(shown, catalogue, -1, (level, by) => (level - by.offset) / by.scale);
}

/**
 * A negative scale turns the trace over, and with it each direction and each pair of levels.
 * @param {Message} given @param {Catalogue} catalogue @param {1 | -1} power
 * @param {(level: number, by: Entry) => number} convert
 */
function converted(given, catalogue, power, convert) {
  const settings = { ...given };
  /** @param {(number | null)[]} levels @param {Entry} by */
  const pair = (levels, by) => {
    const both = levels.map((level) => (level === null ? null : convert(level, by)));
    return by.scale < 0 ? both.reverse() : both;
  };
  const [watched, qualifying] = [catalogue.find(given.signal), catalogue.find(given.qualifier?.signal ?? "")];
  if (watched?.isCalibrated && LEVEL_KINDS.includes(given.kind)) {
    if (isUsed("upper", given.kind))
      [settings.threshold, settings.upper] = pair([given.threshold, given.upper], watched);
    else settings.threshold = convert(given.threshold, watched);
    settings.hysteresis = given.hysteresis * Math.abs(watched.scale) ** power;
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
  const quarter = (seen && halfSpan(seen) / 2) || 1;
  if ("signal" in changes && seen && !(seen.low < settings.threshold && settings.threshold < seen.high)) {
    const threshold = rounded(valueAt(seen, 0.5), roundStep(quarter / 100));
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
    const height = Math.max(quarter, Math.abs(settings.threshold) * 1e-9);
    if (settings.upper === null || settings.upper <= settings.threshold) {
      settings.upper = rounded(settings.threshold + height, roundStep(height / 100));
    }
    if (2 * settings.hysteresis > settings.upper - settings.threshold) settings.hysteresis = 0;
  }
  if ("mask" in changes && !("pattern" in changes) && settings.pattern)
    settings.pattern = BigInt(settings.pattern) & BigInt(settings.mask);
  return settings;
}
