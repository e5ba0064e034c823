/** Times as text, and the marks on a time axis. An instant is a bigint of Unix nanoseconds; a length is a number. */

import { numberText, quantityText } from "./units.js";

/** @import { Range } from "../hub/wire.js" */

export const SECOND_NS = 1e9;
const BILLION = 1_000_000_000n;
const DAY_S = 86400;
/** An axis that reaches further than this from its zero is marked in local time. */
const MAX_RELATIVE_NS = 601 * SECOND_NS;
const MAX_TICKS = 30;
/** Few enough that a narrow pane has two labels. */
const MIN_LABEL_CHARACTERS = 9;
const CLOCK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const STEPS_NS = Array.from({ length: 54 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));
const CLOCK_STEPS_NS = [
  ...STEPS_NS.filter((stepNs) => stepNs < SECOND_NS),
  ...[...CLOCK_STEPS_S, ...[1, 2, 7, 14, 28, 91, 364].map((days) => days * DAY_S)].map((s) => s * SECOND_NS),
];

/** @typedef {{ timeNs: bigint, label: string }} Tick */

/** By the browser's clock. */
export function nowNs() {
  return BigInt(Date.now()) * 1_000_000n;
}

/** @param {number} lengthNs */
export function toBig(lengthNs) {
  return BigInt(Math.round(lengthNs));
}

/** The gateway's JSON has a small integer as a number. @param {Record<string, any>} fields @returns {Range} */
export function rangeOf({ startNs, stopNs }) {
  return { startNs: BigInt(startNs), stopNs: BigInt(stopNs) };
}

/** @param {Range} range @param {bigint} byNs @returns {Range} */
export function shifted({ startNs, stopNs }, byNs) {
  return { startNs: startNs + byNs, stopNs: stopNs + byNs };
}

/** `Math.min` and `Math.max` take no bigints. @param {bigint} oneNs @param {bigint} otherNs */
function ordered(oneNs, otherNs) {
  return oneNs < otherNs ? [oneNs, otherNs] : [otherNs, oneNs];
}

/** @param {Range} outer @param {Range} inner */
export function covers(outer, inner) {
  return outer.startNs <= inner.startNs && inner.stopNs <= outer.stopNs;
}

/** The least range that covers them all. @param {Range[]} ranges At least one. */
export function union(ranges) {
  return ranges.reduce((all, { startNs, stopNs }) => ({
    startNs: ordered(startNs, all.startNs)[0],
    stopNs: ordered(stopNs, all.stopNs)[1],
  }));
}

/** That of all the signals in a reply to `getExtent`. Null if none has samples. @param {Record<string, any>} reply */
export function wholeExtent({ signals }) {
  const extents = Object.values(signals).filter(Boolean).map(rangeOf);
  return extents.length ? union(extents) : null;
}

/** @param {number} lengthNs */
export function durationText(lengthNs) {
  const lengthS = lengthNs / SECOND_NS;
  if (lengthS >= 2 * DAY_S) return `${numberText(lengthS / DAY_S, 3)} d`;
  if (lengthS >= 3600) return `${numberText(lengthS / 3600, 3)} h`;
  return lengthS >= 120 ? `${numberText(lengthS / 60, 3)} min` : quantityText(lengthS, "s", 3);
}

/** As a stopwatch shows it. @param {number} lengthNs */
export function elapsedText(lengthNs) {
  const lengthS = Math.max(Math.floor(lengthNs / SECOND_NS), 0);
  const [hours, minutes, seconds] = [Math.floor(lengthS / 3600), Math.floor(lengthS / 60) % 60, lengthS % 60];
  return hours ? `${hours}:${twoDigits([minutes, seconds], ":")}` : `${minutes}:${twoDigits([seconds], ":")}`;
}

/** With all nine decimals. @param {bigint} timeNs */
export function secondsText(timeNs) {
  return fixed(timeNs, 9, 9);
}

/** @param {bigint} timeNs */
export function dayText(timeNs) {
  const date = dateOf(timeNs);
  return `${date.getFullYear()}-${twoDigits([date.getMonth() + 1, date.getDate()], "-")}`;
}

/** The local time of day. @param {bigint} timeNs */
export function clockText(timeNs, decimals = 0) {
  const date = dateOf(timeNs);
  const fraction = decimals ? `.${secondsText(timeNs).slice(-9).slice(0, decimals)}` : "";
  return twoDigits([date.getHours(), date.getMinutes(), date.getSeconds()], ":") + fraction;
}

/** With the date, unless that is today's. @param {bigint} timeNs */
export function momentText(timeNs, decimals = 0) {
  const day = dayText(timeNs);
  return (day === dayText(nowNs()) ? "" : `${day} `) + clockText(timeNs, decimals);
}

/** For a narrow list: today's time, or else the day and the minute. @param {bigint} timeNs */
export function shortMomentText(timeNs) {
  const [day, clock] = [dayText(timeNs), clockText(timeNs)];
  return day === dayText(nowNs()) ? clock : `${day.slice(5)} ${clock.slice(0, 5)}`;
}

/** @param {Range} range @param {bigint} originNs */
export function showsClock(range, originNs) {
  return reachNs(range, originNs) > MAX_RELATIVE_NS;
}

/**
 * Round times from the origin, as close together as their labels allow.
 * @param {Range} range @param {bigint} originNs @param {number} widthCharacters
 * @returns {Tick[]}
 */
export function timeTicks(range, originNs, widthCharacters) {
  if (showsClock(range, originNs)) return clockTicks(range, widthCharacters);
  const reach = reachNs(range, originNs);
  const thousands = Math.min(Math.floor(Math.log10(reach) / 3), 3);
  const unit = ["ns", "µs", "ms", "s"][thousands];
  /** @param {bigint} offsetNs @param {number} stepNs */
  const digits = (offsetNs, stepNs) =>
    fixed(offsetNs, 3 * thousands, Math.max(3 * thousands - Math.floor(Math.log10(stepNs)), 0));
  // With a sign, the unit and some air.
  const characters = (/** @type {number} */ stepNs) => digits(toBig(reach), stepNs).length + 6;
  const stepNs = firstThatFits(STEPS_NS, range, widthCharacters, characters);
  return multiples(range, originNs, stepNs).map((timeNs) => ({
    timeNs,
    label: `${digits(timeNs - originNs, stepNs)} ${unit}`,
  }));
}

/** @param {Range} range @param {number} widthCharacters @returns {Tick[]} */
export function clockTicks(range, widthCharacters) {
  /** @param {bigint} timeNs @param {number} stepNs */
  const label = (timeNs, stepNs) => {
    if (stepNs >= DAY_S * SECOND_NS) return dayText(timeNs);
    const text = clockText(timeNs, Math.max(9 - Math.floor(Math.log10(stepNs)), 0));
    return stepNs < 60 * SECOND_NS ? text : text === "00:00:00" ? dayText(timeNs).slice(5) : text.slice(0, 5);
  };
  const characters = (/** @type {number} */ stepNs) => label(range.stopNs, stepNs).length + 4;
  const stepNs = firstThatFits(CLOCK_STEPS_NS, range, widthCharacters, characters);
  const midnightNs = BigInt(dateOf(range.stopNs).getTimezoneOffset() * 60) * BILLION;
  return multiples(range, midnightNs, stepNs).map((timeNs) => ({ timeNs, label: label(timeNs, stepNs) }));
}

/**
 * @param {number[]} stepsNs @param {Range} range @param {number} width In characters.
 * @param {(stepNs: number) => number} characters The room that a label then needs.
 */
function firstThatFits(stepsNs, { startNs, stopNs }, width, characters) {
  const spanNs = Number(stopNs - startNs);
  const fits = (/** @type {number} */ stepNs) =>
    stepNs * MAX_TICKS >= spanNs &&
    stepNs * width >= spanNs * Math.max(characters(stepNs), MIN_LABEL_CHARACTERS);
  return stepsNs.find(fits) ?? stepsNs[stepsNs.length - 1];
}

/** @param {Range} range @param {bigint} zeroNs @param {number} stepNs */
function multiples({ startNs, stopNs }, zeroNs, stepNs) {
  const step = BigInt(stepNs);
  const found = [];
  for (let at = startNs + ((((zeroNs - startNs) % step) + step) % step); at <= stopNs; at += step)
    found.push(at);
  return found;
}

/** @param {Range} range @param {bigint} originNs */
function reachNs({ startNs, stopNs }, originNs) {
  return Math.max(Math.abs(Number(startNs - originNs)), Math.abs(Number(stopNs - originNs)), 1);
}

/** @param {bigint} timeNs @param {number} unitExponent @param {number} decimals */
function fixed(timeNs, unitExponent, decimals) {
  const digits = String(timeNs < 0 ? -timeNs : timeNs).padStart(unitExponent + 1, "0");
  const point = digits.length - unitExponent;
  return `${timeNs < 0 ? "-" : ""}${digits.slice(0, point)}${decimals ? "." : ""}${digits.slice(point, point + decimals)}`;
}

/** @param {bigint} timeNs */
function dateOf(timeNs) {
  return new Date(Number(timeNs / 1_000_000n));
}

/** @param {number[]} parts @param {string} separator */
function twoDigits(parts, separator) {
  return parts.map((part) => String(part).padStart(2, "0")).join(separator);
}
