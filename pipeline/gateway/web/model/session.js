/** The one format of a stored layout, a layout file and a link. docs/reference/browser.md describes it. */

import { toJson } from "../hub/wire.js";
import { KINDS } from "../panes/kinds.js";
import { PALETTE } from "../render/theme.js";
import { MAX_PLOTS, newPane, newPlot, SCALES } from "./layout.js";
import { DEFAULT_SPAN_NS, MAX_LIVE_SPAN_NS, SPAN_RANGE_NS } from "./navigation.js";
import { Refusal } from "./refusal.js";
import { toBig } from "./times.js";

/** @import { Layout, Pane, Plot } from "./layout.js" */
/** @import { Timeline } from "./navigation.js" */

const VERSION = 1;
export const MAX_CHARACTERS = 1_000_000;
export const MAX_SHOTS = 8;
const MAX_PANES = 64;

/**
 * @typedef {object} Place Where in time a link looks.
 * @property {bigint} stopNs
 * @property {bigint} originNs
 * @property {number} spanNs
 * @property {[number, number] | null} capture How far it reaches before and after the origin.
 * @property {boolean} hasOnlyShots
 *
 * @typedef {object} Choices
 * @property {number} spanNs Of the live view.
 * @property {number[] | null} cursorsNs From the axis's zero.
 * @property {string} trigger
 * @property {Record<string, any> | null} [triggerSettings] The hub checks them. A link has none.
 * @property {boolean} [measuresBetween]
 * @property {Place | null} [place] Only a link, or a tab that overlays shots, has this and the rest.
 * @property {(Place | null)[]} [panePlaces] In the order of the panes, for those that are paused by themselves.
 * @property {boolean} [isPaused]
 * @property {boolean} [showsCaptures]
 * @property {string[]} [shots]
 * @typedef {Layout & Choices} Session
 * @typedef {(value: any) => boolean} Check
 */

/** @param {Session} session */
export function sessionText(session) {
  return toJson({ version: VERSION, ...session });
}

/** Raises a Refusal that names what is wrong. Unknown fields are ignored. @param {string} text @returns {Session} */
export function parseSession(text) {
  if (text.length > MAX_CHARACTERS) throw new Refusal("it is too long to be a layout");
  let given;
  try {
    given = JSON.parse(text);
  } catch (error) {
    throw new Refusal(`it is cut short or damaged (${/** @type {SyntaxError} */ (error).message})`);
  }
  if (!Number.isInteger(given?.version) || given.version < 1) {
    throw new Refusal('it is not a layout, which has a "version" such as 1');
  }
  if (given.version > VERSION) throw new Refusal(`it is of version ${given.version}, from a later release`);
  const panes = field(given, "panes", listOf(isObject, 1, MAX_PANES)).map(parsePane);
  if (panes.flatMap((/** @type {Pane} */ pane) => pane.plots).length > MAX_PLOTS) {
    throw new Refusal(`it has over ${MAX_PLOTS} traces`);
  }
  const isPlace = (/** @type {unknown} */ place) => place === null || isObject(place);
  return {
    columns: field(given, "columns", (count) => Number.isInteger(count) && between(1, 8)(count), 1),
    panes,
    spanNs: Math.round(field(given, "spanNs", between(SPAN_RANGE_NS[0], MAX_LIVE_SPAN_NS), DEFAULT_SPAN_NS)),
    cursorsNs: field(given, "cursorsNs", listOf(between(-4e18, 4e18), 2, 2), null),
    trigger: field(given, "trigger", isText, "default"),
    triggerSettings: field(given, "triggerSettings", isObject, null),
    place: parsePlace(field(given, "place", isObject, null)),
    panePlaces: field(given, "panePlaces", listOf(isPlace, 0, panes.length), []).map(parsePlace),
    isPaused: field(given, "isPaused", isFlag, false),
    showsCaptures: field(given, "showsCaptures", isFlag, false),
    measuresBetween: field(given, "measuresBetween", isFlag, false),
    shots: field(given, "shots", listOf(isText, 0, MAX_SHOTS), []),
  };
}

/** Null for a live view. @param {Timeline} timeline @returns {Place | null} */
export function placeOf({ isLive, stopNs, originNs, spanNs, capture, hasOnlyShots }) {
  /** @type {[number, number] | null} */
  const reach = capture && [Number(originNs - capture.startNs), Number(capture.stopNs - originNs)];
  return isLive ? null : { stopNs, originNs, spanNs, capture: reach, hasOnlyShots };
}

/** @param {Place} place @returns {Timeline} */
export function timelineAt(place) {
  const { originNs, capture: reach } = place;
  const capture = reach && { startNs: originNs - toBig(reach[0]), stopNs: originNs + toBig(reach[1]) };
  return { ...place, isLive: false, capture };
}

/** As base64url, which no mail or chat program breaks. @param {string} text */
export function toLinkCode(text) {
  const bytes = Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
  return btoa(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} code */
export function fromLinkCode(code) {
  try {
    const bytes = Uint8Array.from(atob(code.replaceAll("-", "+").replaceAll("_", "/")), (c) =>
      c.charCodeAt(0),
    );
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal("it is cut short or damaged");
  }
}

/** @param {any} given @returns {Place | null} */
function parsePlace(given) {
  if (!given) return null;
  return {
    stopNs: BigInt(field(given, "stopNs", isInstant)),
    originNs: BigInt(field(given, "originNs", isInstant)),
    spanNs: Math.round(field(given, "spanNs", between(...SPAN_RANGE_NS))),
    capture: field(given, "capture", listOf(between(0, SPAN_RANGE_NS[1]), 2, 2), null),
    hasOnlyShots: field(given, "hasOnlyShots", isFlag, false),
  };
}

/** @param {any} given @returns {Pane} */
function parsePane(given) {
  const kind = field(given, "kind", (name) => Object.keys(KINDS).includes(name), newPane().kind);
  const choices = Object.entries(KINDS[kind].choices).map(([name, values]) => [
    name,
    field(given, name, (value) => values.includes(value), values[0]),
  ]);
  const plots = field(given, "plots", listOf(isObject, 0, MAX_PLOTS)).map(parsePlot);
  return { kind, ...Object.fromEntries(choices), plots };
}

/** @param {any} given @param {number} at @returns {Plot} */
function parsePlot(given, at) {
  const plot = newPlot(field(given, "key", isText), PALETTE[at % PALETTE.length]);
  for (const [name, check] of Object.entries(PLOT_CHECKS)) {
    Reflect.set(plot, name, field(given, name, check, Reflect.get(plot, name)));
  }
  return plot;
}

/** @param {any} given @param {string} name @param {Check} check @param {unknown} [usual] If it may be left out. */
function field(given, name, check, usual) {
  if (given[name] == null && usual !== undefined) return usual;
  if (!check(given[name])) throw new Refusal(`its "${name}" is missing or wrong`);
  return given[name];
}

/** @type {Check} */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
/** @type {Check} */
const isText = (value) => typeof value === "string" && value.length <= 1000;
/** @type {Check} */
const isFlag = (value) => typeof value === "boolean";
/** @type {Check} */
const isInstant = (value) => isText(value) && /^\d{1,19}$/.test(value) && Number(value) < 9e18;
/** @type {(lowest: number, highest: number) => Check} */
const between = (lowest, highest) => (value) =>
  typeof value === "number" && lowest <= value && value <= highest;
/** @type {(check: Check, minLength: number, maxLength: number) => Check} */
const listOf = (check, minLength, maxLength) => (value) =>
  Array.isArray(value) && between(minLength, maxLength)(value.length) && value.every(check);

/** @type {Record<string, Check>} */
const PLOT_CHECKS = {
  colour: (colour) => isText(colour) && /^#[\da-f]{6}$/i.test(colour),
  width: between(0.5, 8),
  hasMarkers: isFlag,
  isDigital: isFlag,
  hasOwnScale: isFlag,
  alias: isText,
  scale: (scale) => SCALES.includes(scale),
  perDivision: between(Number.MIN_VALUE, Number.MAX_VALUE),
  offset: Number.isFinite,
};
