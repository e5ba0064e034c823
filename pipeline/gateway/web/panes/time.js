/** The pane of traces against time, with the cursors and the trigger on them. */

import { isUsed } from "../model/levels.js";
import { clamp, shareOf } from "../model/scale.js";
import { momentText, SECOND_NS, shifted, timeTicks, toBig } from "../model/times.js";
import { quantityText } from "../model/units.js";
import { MODES } from "../render/bands.js";
import { byRun, firstAfter, tracePoints } from "../render/outline.js";
import { paintCurves, tracesIn, valuesText } from "../render/pane.js";

/** @import { App } from "../app.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Band, Drawn } from "../render/bands.js" */
/** @import { Box, Painter } from "../render/painter.js" */
/** @import { PaneCanvas, Scene } from "../render/pane.js" */
/** @import { PaneKind, PaneQuery, Pointer } from "./kinds.js" */

/** Over 4, so that each pixel holds a whole column of the envelope. With fewer, noise looks combed. */
const POINTS_PER_PIXEL = 4.3;
/** Runs that overlap share an envelope's points, so more are asked for, up to this many times. */
const MAX_RUNS = 8;
const MAX_RATE_HZ = 20;
const MIN_RATE_HZ = 2;
const POINTER_REACH_PT = 4;

/** @type {PaneKind} */
export const TIME = {
  title: "In time",
  showsVectors: false,
  hasTimeAxis: true,
  choices: { mode: MODES },
  // The hub may refuse an element over a long range, which must not blank the other traces.
  subscriptionId: (where, entry) => (entry.index ? `${where} elements` : where),
  subscriptionFields,
  paint,
  pointerLines,
};

/** @param {PaneQuery} query */
function subscriptionFields({ timeline, range, widthPx, frame }) {
  const spanS = timeline.spanNs / SECOND_NS;
  const traces = [...(frame?.traces.values() ?? [])];
  const runs = Math.min(Math.max(0, ...traces.map(({ seams }) => seams.length)) + 1, MAX_RUNS);
  return {
    n: Math.ceil(widthPx * POINTS_PER_PIXEL) * runs,
    // A frame that scrolls by less than a pixel would show nothing new.
    rateHz: Math.round(clamp(widthPx / spanS, MIN_RATE_HZ, MAX_RATE_HZ)),
    neighbours: true,
    ...(timeline.isLive ? { windowSec: spanS, sharedEdge: true } : range),
  };
}

/** @param {PaneCanvas} canvas @returns {Scene} */
function paint(canvas) {
  const { painter, app, pane, plot } = canvas;
  const timeAxis = app.navigation.of(pane);
  const { range, timeline } = timeAxis;
  const ticks = timeTicks(range, timeline.originNs, plot.width / painter.characterPx);
  const scene = paintCurves(canvas, {
    marks: ticks.map(({ timeNs, label }) => ({ share: timeAxis.shareOf(timeNs), label })),
    pointsOf: (trace, entry, shiftNs) => tracePoints(trace, entry, shifted(range, shiftNs), plot.width),
  });
  const levels = paintLevels(painter, app, scene.bands);
  return { ...scene, levels, cursors: paintInstants(painter, app, pane, plot) };
}

/** @param {Painter} painter @param {App} app @param {Band[]} bands */
function paintLevels(painter, { triggers, directory }, bands) {
  const { settings } = triggers;
  const key = settings && directory.catalogue.find(settings.signal)?.hubKey;
  if (!key) return [];
  const names = ["threshold", "upper"].filter((name) => isUsed(name, settings.kind));
  return bands.flatMap(({ box, axes, isDigital }) => {
    const axis = axes.find(({ traces }) => traces.some((trace) => !trace.shot && trace.entry.hubKey === key));
    if (!axis || isDigital) return [];
    return names.map((name) => {
      const share = shareOf(axis.scale, settings[name]);
      const y = painter.row(box, clamp(share, 0, 1));
      if (share >= 0 && share <= 1) painter.level(box, y, painter.colours.warning, true);
      const tagY = clamp(y, box.top + painter.px(7), box.top + box.height - painter.px(7));
      const letter = share > 1 ? "↑" : share < 0 ? "↓" : "T";
      painter.tag(letter, box.left + painter.px(7), tagY, painter.colours.warning);
      return { y, name, box, axis };
    });
  });
}

/** The trigger's instant, and the cursors. @param {Painter} painter @param {App} app @param {Pane} pane @param {Box} plot */
function paintInstants(painter, app, pane, plot) {
  const timeAxis = app.navigation.of(pane);
  const { colours } = painter;
  const [halfPx, bottom] = [painter.px(7), plot.top + plot.height];
  /** @param {number} offsetNs */
  const shareAt = (offsetNs) => timeAxis.shareOf(timeAxis.timeline.originNs + toBig(offsetNs));
  if (timeAxis.timeline.capture && !app.overlays.recordingName && shareAt(0) >= 0 && shareAt(0) <= 1) {
    const x = painter.column(plot, shareAt(0));
    painter.upright(plot, x, colours.warning, true);
    painter.tag("T", x, plot.top + halfPx, colours.warning);
  }
  return (app.cursorsNs ?? []).map((offsetNs, number) => {
    const [share, lit] = [shareAt(offsetNs), number === app.chosenCursor && colours.accent];
    if (share >= 0 && share <= 1) {
      const x = painter.column(plot, share);
      painter.upright(plot, x, colours.text);
      painter.tag("AB"[number], x, bottom - halfPx, lit || colours.text);
      return { x, number };
    }
    const x = share < 0 ? plot.left + halfPx : plot.left + plot.width - halfPx;
    const top = bottom - (2 - number) * 2 * halfPx;
    painter.tag("AB"[number], x, top + halfPx, lit || colours.dim);
    return { x, number, flag: { left: x - halfPx, top, width: 2 * halfPx, height: 2 * halfPx } };
  });
}

/** The time, and a line for each trace that has samples there. @param {Pointer} pointer */
function pointerLines({ app, pane, scene, atPx, nearestPt }) {
  const timeAxis = app.navigation.of(pane);
  const { plot } = scene;
  if (!timeAxis.hasTime) return [];
  const { spanNs, originNs, hasOnlyShots } = timeAxis.timeline;
  const [timeNs, pixelNs] = [timeAxis.timeAt(atPx / plot.width), spanNs / plot.width];
  const time = hasOnlyShots // Each has a time of day of its own.
    ? quantityText(Number(timeNs - originNs) / 1e9, "s", 6)
    : momentText(timeNs, pixelNs >= 1e6 ? 3 : pixelNs >= 1e3 ? 6 : 9);
  const texts = tracesIn(scene).flatMap((trace) => {
    const { points } = trace;
    const distancePx = (/** @type {number} */ at) => Math.abs(points.xPx[at] - atPx);
    let places = placesNear(points, atPx, POINTER_REACH_PT);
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
