/** The profile: one update of a vector, drawn against the numbers of its elements. */

import { roundStep } from "../model/scale.js";
import { MODES } from "../render/bands.js";
import { arrayPoints } from "../render/outline.js";
import { paintCurves, tracesIn, valuesText } from "../render/pane.js";

/** @import { PaneCanvas } from "../render/pane.js" */
/** @import { PaneKind, PaneQuery, Pointer } from "./kinds.js" */

const MAX_ELEMENTS = 65_536;
const RATE_HZ = 10;
/** The room that one label needs on the axis. */
const LABEL_CHARACTERS = 8;

/** @type {PaneKind} */
export const PROFILE = {
  title: "Profile",
  showsVectors: true,
  hasTimeAxis: false,
  choices: { mode: MODES },
  subscriptionId: (where, entry) => `profile ${where} ${entry.elements}`,
  subscriptionFields,
  paint,
  pointerLines,
};

/** The newest update, or the last by the right edge of a stopped view. @param {PaneQuery} query */
function subscriptionFields({ entry, timeline, range }) {
  const newest = Math.min(entry.elements, MAX_ELEMENTS);
  return { newest, rateHz: RATE_HZ, stopNs: timeline.isLive ? undefined : range.stopNs };
}

/** @param {PaneCanvas} canvas */
function paint(canvas) {
  const { painter, app, pane, plot } = canvas;
  const last = Math.max(...app.feed.seriesOf(pane).map(({ entry }) => entry.elements - 1), 1);
  const step = Math.max(roundStep((last * LABEL_CHARACTERS * painter.characterPx) / plot.width), 1);
  const marked = Array.from({ length: Math.floor(last / step) + 1 }, (_, at) => at * step);
  return paintCurves(canvas, {
    marks: marked.map((element) => ({ share: element / last, label: String(element) })),
    pointsOf: (trace, entry) => {
      const xPx = Float64Array.from(trace.timesNs, (_, at) => (at * plot.width) / last);
      return arrayPoints(xPx, trace, entry);
    },
    note: app.navigation.of(pane).timeline.isLive ? "" : "at the end of the view",
  });
}

/** The nearest element of each vector. @param {Pointer} pointer */
function pointerLines({ scene, atPx }) {
  return tracesIn(scene).flatMap((trace) => {
    const at = Math.round(atPx / (trace.points.xPx[1] ?? Infinity));
    return at < trace.points.xPx.length ? `${trace.title}[${at}] = ${valuesText(trace, [at])}` : [];
  });
}
