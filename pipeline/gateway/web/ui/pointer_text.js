/** The time of day and the samples under the pointer. Each has the digits of its own type, so none is rounded. */

import { byRun, firstAfter } from "../draw/outline.js";
import { momentText } from "../model/times.js";
import { exactText, quantityText, withUnit } from "../model/units.js";

/** @import { App } from "../app.js" */
/** @import { Drawn } from "../draw/bands.js" */
/** @import { Scene } from "../draw/pane.js" */
/** @import { Pane } from "../model/layout.js" */

const REACH_PT = 4;

/**
 * The time, and a line for each trace that has samples there.
 * @param {App} app @param {Pane} pane @param {Scene} scene @param {number} x In the canvas's pixels.
 * @param {number} nearestPt Where no sample is under the pointer, the nearest is read if it is this near.
 * @returns {string[]}
 */
export function pointerLines(app, pane, { plot, bands }, x, nearestPt = 0) {
  const navigator = app.navigation.of(pane);
  const atPx = x - plot.left;
  const traces = bands.flatMap((band) => band.axes.flatMap((axis) => axis.traces));
  if (!traces.length) return [];
  if (atPx < 0 || atPx > plot.width) return ["Wheel: scale", "Drag: offset", "Double-click: auto"];
  if (pane.kind === "profile") {
    return traces.flatMap((trace) => {
      const at = Math.round(atPx / (trace.points.xPx[1] ?? Infinity));
      return at < trace.points.xPx.length ? `${trace.title}[${at}] = ${valuesText(trace, [at])}` : [];
    });
  }
  if (!navigator.hasTime) return [];
  const { spanNs, originNs, hasOnlyShots } = navigator.timeline;
  const [timeNs, pixelNs] = [navigator.timeAt(atPx / plot.width), spanNs / plot.width];
  const time = hasOnlyShots // Each has a time of day of its own.
    ? quantityText(Number(timeNs - originNs) / 1e9, "s", 6)
    : momentText(timeNs, pixelNs >= 1e6 ? 3 : pixelNs >= 1e3 ? 6 : 9);
  const texts = traces.flatMap((trace) => {
    const { points } = trace;
    const distancePx = (/** @type {number} */ at) => Math.abs(points.xPx[at] - atPx);
    let places = placesNear(points, atPx, REACH_PT);
    if (!places.length) {
      const byDistance = placesNear(points, atPx, nearestPt).sort((a, b) => distancePx(a) - distancePx(b));
      places = byDistance.slice(0, 1);
    }
    return places.length ? `${trace.title} = ${valuesText(trace, places)}` : [];
  });
  return [time, ...texts];
}

/** @param {Drawn["points"]} points @param {number} atPx @param {number} reachPt */
function placesNear(points, atPx, reachPt) {
  return byRun(points).flatMap(({ xPx, offset }) => {
    const [first, end] = [-1, 1].map((side) => firstAfter(xPx, atPx + side * reachPt * devicePixelRatio));
    return Array.from({ length: end - first }, (_, at) => offset + first + at);
  });
}

/** One value, or the extremes of several. @param {Drawn} drawn @param {number[]} places */
function valuesText({ entry, points, samples: { trace } }, places) {
  const [values, dtype] =
    entry.isCalibrated || !trace ? [points.values, "float64"] : [trace.values, trace.dtype];
  const all = places.map((at) => values[at]);
  const finite = all.filter((value) => Number.isFinite(Number(value))).sort((a, b) => (a < b ? -1 : 1));
  const ends = new Set(finite.length ? [finite[0], finite[finite.length - 1]] : [all[0]]);
  return withUnit([...ends].map((value) => exactText(value, dtype)).join(" to "), entry.unit);
}
