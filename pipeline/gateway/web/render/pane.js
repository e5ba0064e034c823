/** What the kinds of pane share in painting: the plot's place, and curves over a horizontal axis. */

import { exactText, withUnit } from "../model/units.js";
import { arrange, paintGaps, paintScales, paintTraces } from "./bands.js";

/** @import { App } from "../app.js" */
/** @import { Series } from "../hub/feed.js" */
/** @import { Trace } from "../hub/wire.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Mark, Scale } from "../model/scale.js" */
/** @import { Axis, Band, Drawn } from "./bands.js" */
/** @import { Points } from "./outline.js" */
/** @import { Box, Painter } from "./painter.js" */

const MARGINS_PT = { axis: 68, bare: 14, top: 2, bottom: 19 };
const MIN_PLOT_PX = 8;
const NOTHING = {
  xPx: new Float64Array(),
  values: new Float64Array(),
  isJoined: new Uint8Array(),
  isWhole: true,
};

/**
 * @typedef {object} PaneCanvas What a kind of pane paints on.
 * @property {Painter} painter
 * @property {App} app
 * @property {Pane} pane
 * @property {Box} plot
 * @property {Map<string, Scale>} autoScales Those of the frame before.
 */

/**
 * @typedef {object} Scene What was painted, in the canvas's pixels. The pointer is judged against it.
 * @property {Box} plot
 * @property {Band[]} bands
 * @property {{ x: number, label: string }[]} ticks
 * @property {{ x: number, number: number, flag?: Box }[]} cursors One that is out of view has only a flag, at the edge.
 * @property {{ y: number, name: string, box: Box, axis: Axis }[]} levels The trigger's.
 */

/**
 * @param {Painter} painter
 * @param {boolean} hasRightAxis Of any pane: they all have the same margins, so that their times line up.
 * @returns {Box}
 */
export function plotBox(painter, hasRightAxis) {
  const [left, top] = [painter.px(MARGINS_PT.axis), painter.px(MARGINS_PT.top)];
  const width = painter.width - left - painter.px(hasRightAxis ? MARGINS_PT.axis : MARGINS_PT.bare);
  const height = painter.height - top - painter.px(MARGINS_PT.bottom);
  return { left, top, width: Math.max(width, MIN_PLOT_PX), height: Math.max(height, MIN_PLOT_PX) };
}

/**
 * Paints each of the pane's signals as a curve, with the axes, the gaps and any notes.
 * @param {PaneCanvas} canvas
 * @param {object} across The horizontal axis.
 * @param {Mark[]} across.marks
 * @param {(trace: Trace, entry: Entry, shiftNs: bigint) => Points} across.pointsOf
 * @param {string} [across.note]
 * @returns {Scene}
 */
export function paintCurves({ painter, app, pane, plot, autoScales }, { marks, pointsOf, note = "" }) {
  const traces = app.feed.seriesOf(pane).map((series) => {
    const samples = app.feed.samplesOf(pane, series);
    const points = samples.trace ? pointsOf(samples.trace, series.entry, samples.shiftNs) : NOTHING;
    return { ...series, samples, points, colour: colourOf(app, series) };
  });
  const bands = arrange(pane, traces, plot, autoScales);
  const ticks = marks.map(({ share, label }) => ({ x: painter.column(plot, share), label }));

  const { colours } = painter;
  const { left, top, width, height } = plot;
  painter.fill(plot, colours.plot);
  for (const { x, label } of ticks) {
    painter.upright(plot, x, colours.grid);
    painter.upright({ ...plot, top: top + height, height: painter.px(3) }, x, colours.dim);
    painter.text(label, x, top + height + painter.px(11), colours.dim, 0.5);
  }
  for (const band of bands) {
    if (band !== bands[0]) painter.level(plot, band.box.top, colours.edge);
    paintScales(painter, band, bands.length === 1);
    paintGaps(painter, band, app.navigation.of(pane).range);
    paintTraces(painter, band);
  }
  const notes = new Set([...traces.map((trace) => trace.samples.note), note].filter(Boolean));
  if (notes.size) painter.note([...notes].join("; "), left + width, top + painter.px(9), 1);
  const absence = absenceText(app, pane, traces);
  if (absence) painter.note(absence, left + width / 2, top + height / 2, 0.5);
  return { plot, bands, ticks, levels: [], cursors: [] };
}

/** @param {Scene} scene */
export function tracesIn({ bands }) {
  return bands.flatMap((band) => band.axes.flatMap((axis) => axis.traces));
}

/** One value, or the extremes of several, with all the digits of its own type. @param {Drawn} drawn @param {number[]} places */
export function valuesText({ entry, points, samples: { trace } }, places) {
  const [values, dtype] =
    entry.isCalibrated || !trace ? [points.values, "float64"] : [trace.values, trace.dtype];
  const all = places.map((at) => values[at]);
  const finite = all.filter((value) => Number.isFinite(Number(value))).sort((a, b) => (a < b ? -1 : 1));
  const ends = new Set(finite.length ? [finite[0], finite[finite.length - 1]] : [all[0]]);
  return withUnit([...ends].map((value) => exactText(value, dtype)).join(" to "), entry.unit);
}

/** A shot has one colour in every pane, unless it is there alone. @param {App} app @param {Series} series */
export function colourOf({ theme, overlays, navigation }, { shot, plot }) {
  const isAlone = navigation.shared.timeline.hasOnlyShots && overlays.loaded.length === 1;
  return shot && !isAlone ? theme.shots[shot.colourNumber] : theme.traceColour(plot.colour);
}

/** @param {App} app @param {Pane} pane @param {Drawn[]} traces */
function absenceText(app, pane, traces) {
  if (!pane.plots.length) return "Drag a signal here, or double-click one";
  if (!traces.length && app.overlays.recordingName) return "Not in this recording";
  if (!traces.length)
    return app.navigation.of(pane).timeline.hasOnlyShots ? "Not in these shots" : "Waiting for these signals";
  const isEmpty = traces.every(
    ({ samples: { trace } }) => trace && !trace.timesNs.length && !trace.gaps.length && !trace.resolutionNs,
  );
  return isEmpty ? "No samples in view" : "";
}
