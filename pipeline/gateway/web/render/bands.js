/** A pane's bands, one above the other: which traces and scales each has, and their painting. */

import { autoScale, clamp, dividedScale, padded, shareOf, valueMarks } from "../model/scale.js";
import { countText, quantityText } from "../model/units.js";
import { byRun, dotted, outline, valueRange } from "./outline.js";

/** @import { Samples, Series } from "../hub/feed.js" */
/** @import { Range } from "../hub/wire.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */
/** @import { Points } from "./outline.js" */
/** @import { Box, Painter } from "./painter.js" */

/** How a pane lays out its traces: over each other, each in a band of its own, or all as digital lanes. */
export const MODES = ["normal", "mixed", "digital"];
/** Of the height of the analogue band above it. */
const LANE_SHARE = 0.18;
const AXES_PER_BAND = 2;
const LABEL_SPACING_PT = 24;
const DOT_SPACING_PT = 7;
const MIN_GAP_PT = 3;
const GAP_OPACITY = 0.3;
/** Where runs overlap, the newest in view stands out. */
const EARLIER_RUN_OPACITY = 0.4;
const DIGITAL_SHARES = [0.15, 0.85];
/** The producer sent nothing. With any other cause, samples are missing. */
const SILENT_CAUSES = ["pause", "restart", "config"];

/**
 * @typedef {Series & { samples: Samples, points: Points, colour: string }} Drawn
 * @typedef {{ scale: Scale, unit: string, traces: Drawn[] }} Axis
 * @typedef {{ box: Box, axes: Axis[], isDigital: boolean }} Band It has an axis on the left, and may have one on the right.
 */

/**
 * @param {Pane} pane @param {Drawn[]} traces @param {Box} plot
 * @param {Map<string, Scale>} autoScales Those of the frame before. They are replaced with this one's.
 * @returns {Band[]}
 */
export function arrange(pane, traces, plot, autoScales) {
  const groups = bandsOf(pane, traces);
  const weights = groups.map(({ isDigital }) => (isDigital && isOverlaid(pane) ? LANE_SHARE : 1));
  const edge = (/** @type {number} */ count) =>
    Math.round((plot.height * sum(weights.slice(0, count))) / sum(weights));
  const before = new Map(autoScales);
  autoScales.clear();
  return groups.map(({ sharers, isDigital }, at) => {
    const axes = sharers.map((traces) => {
      const [name, points] = [`${at} ${axisName(traces[0])}`, traces.map((trace) => trace.points)];
      const scale = fixedScale(traces[0]) ?? autoScale(valueRange(points, plot.width), before.get(name));
      autoScales.set(name, scale);
      return { scale, unit: traces[0].entry.unit, traces };
    });
    const box = { ...plot, top: plot.top + edge(at), height: edge(at + 1) - edge(at) };
    return { box, axes, isDigital };
  });
}

/**
 * From the top. `sharers` has the traces of each axis. A band has an axis on each side, so traces on further
 * scales go to bands beneath it.
 * @template {Series} Trace
 * @param {Pane} pane @param {Trace[]} traces @returns {{ sharers: Trace[][], isDigital: boolean }[]}
 */
export function bandsOf(pane, traces) {
  const own = pane.plots
    .map((each) => traces.filter((trace) => trace.plot === each))
    .filter((each) => each.length);
  const isDigital = (/** @type {Trace[]} */ [first]) => pane.mode === "digital" || first.plot.isDigital;
  const analogue = own.filter((each) => !isDigital(each)).flat();
  const groups = isOverlaid(pane) && analogue.length ? [analogue, ...own.filter(isDigital)] : own;
  return groups.flatMap((group) => {
    /** @type {Map<string, Trace[]>} */
    const byAxis = new Map();
    for (const trace of group) {
      const name = axisName(trace);
      byAxis.set(name, [...(byAxis.get(name) ?? []), trace]);
    }
    const sharers = [...byAxis.values()];
    const perBand = isDigital(group) ? sharers.length : AXES_PER_BAND;
    return Array.from({ length: Math.ceil(sharers.length / perBand) }, (_, at) => ({
      sharers: sharers.slice(at * perBand, (at + 1) * perBand),
      isDigital: isDigital(group),
    }));
  });
}

/** A kind of pane need not offer the modes. @param {Pane} pane */
function isOverlaid({ mode = "normal" }) {
  return mode === "normal";
}

/** The traces whose axis is on the right. @param {Pane} pane @param {Series[]} series */
export function onRightAxes(pane, series) {
  return bandsOf(pane, series).flatMap(({ sharers, isDigital }) => (isDigital ? [] : (sharers[1] ?? [])));
}

/** Traces of one unit, or of none, share a scale so that they can be compared, unless parted. @param {Series} series */
function axisName(series) {
  const { plot, entry } = series;
  return JSON.stringify([entry.unit, fixedScale(series), plot.hasOwnScale && plot.key]);
}

/** @param {Series} series */
function fixedScale({ plot, entry }) {
  if (plot.scale === "divisions") return dividedScale(plot);
  return plot.scale === "declared" && entry.range ? padded(entry.range) : null;
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, each) => total + each, 0);
}

/** @param {Painter} painter @param {Band} band @param {boolean} isAlone Whether it is its pane's only band. */
export function paintScales(painter, { box, axes, isDigital }, isAlone) {
  const { colours } = painter;
  const [gapPx, halfLinePx] = [painter.px(5), painter.px(6)];
  if (isDigital) {
    const [{ title, colour }] = axes[0].traces.slice(-1);
    // Names of one source tend to differ at their ends. The legend has them whole.
    const name = title.length > 10 ? `${title.slice(0, 2)}…${title.slice(-7)}` : title;
    painter.text(name, box.left - gapPx, box.top + box.height / 2, colour, 1, box.left - gapPx);
    return;
  }
  for (const [side, { scale, unit, traces }] of axes.entries()) {
    const isInteger = traces.every(({ entry }) => entry.isInteger);
    const { marks, base } = valueMarks(scale, unit, box.height / painter.px(LABEL_SPACING_PT), isInteger);
    const colour = isAlone && axes.length === 1 ? colours.dim : traces[traces.length - 1].colour;
    const x = side ? box.left + box.width + gapPx : box.left - gapPx;
    if (box.height < 4 * halfLinePx) {
      // Room for one line, which gives both ends.
      const ends = [scale.low, scale.high].map((end) => quantityText(end, unit)).join(" to ");
      if (box.height >= 2 * halfLinePx)
        painter.text(ends, box.left + side * box.width, box.top + box.height / 2, colour, side);
      continue;
    }
    let lastY = Infinity;
    for (const { share, label } of marks) {
      const y = painter.row(box, share);
      const labelY = clamp(y, box.top + halfLinePx, box.top + box.height - halfLinePx);
      if (!side) painter.level(box, y, colours.grid);
      if (!label || lastY - labelY < 2 * halfLinePx) continue;
      painter.text(label, x, labelY, colour, 1 - side, side ? painter.width - x : x);
      lastY = labelY;
    }
    if (base)
      painter.note(base, box.left + side * box.width, box.top + box.height - painter.px(9), side, colour);
  }
}

/** @param {Painter} painter @param {Band} band @param {Range} range */
export function paintGaps(painter, { box, axes }, range) {
  const { colours, context } = painter;
  const spanNs = Number(range.stopNs - range.startNs);
  /** One path for each colour, so that gaps which overlap are no darker. @type {Map<string, Path2D>} */
  const paths = new Map();
  /** @type {Map<number, { text: string, widthPx: number }>} */
  const labels = new Map();
  /** @param {number} fromPx @param {number} toPx @param {string} colour @param {string} text */
  const mark = (fromPx, toPx, colour, text) => {
    if (toPx < 0 || fromPx > box.width) return;
    const [left, right] = [fromPx, toPx].map((x) => Math.round(clamp(x, 0, box.width)));
    const widthPx = Math.max(right - left, painter.px(MIN_GAP_PT));
    const x = box.left + clamp(Math.round((left + right - widthPx) / 2), 0, box.width - widthPx);
    const path = paths.get(colour) ?? new Path2D();
    path.rect(x, box.top, widthPx, box.height);
    paths.set(colour, path);
    labels.set(Math.round(x + widthPx / 2), { text, widthPx });
  };
  for (const { samples, points } of axes.flatMap((axis) => axis.traces)) {
    const toPx = (/** @type {bigint} */ timeNs) =>
      (Number(timeNs - samples.shiftNs - range.startNs) * box.width) / spanNs;
    for (const { startNs, stopNs, cause, lost } of samples.trace?.gaps ?? []) {
      const colour = SILENT_CAUSES.includes(cause) ? colours.silent : colours.lost;
      // A restart that steps back takes no time, and is marked where the new run starts.
      const fromPx = Math.min(toPx(startNs), toPx(stopNs));
      mark(fromPx, toPx(stopNs), colour, lost ? `${cause}: ${countText(lost, "update")}` : cause);
    }
    for (const span of samples.trace?.invalid ?? [])
      mark(toPx(span.startNs), toPx(span.stopNs), colours.invalid, "invalid");
    for (const { xPx, values } of byRun(points)) {
      for (let at = 0; at < values.length; at++) {
        const first = at;
        while (at < values.length && !Number.isFinite(values[at])) at++;
        if (at > first) mark(xPx[first], xPx[at - 1], colours.invalid, "invalid");
      }
    }
  }
  context.globalAlpha = GAP_OPACITY;
  for (const [colour, path] of paths) {
    context.fillStyle = colour;
    context.fill(path);
  }
  context.globalAlpha = 1;
  for (const [x, { text, widthPx }] of labels) {
    if (widthPx > (text.length + 1) * painter.characterPx)
      painter.text(text, x, box.top + painter.px(10), colours.text, 0.5);
  }
}

/** @param {Painter} painter @param {Band} band */
export function paintTraces(painter, { box, axes, isDigital }) {
  const all = axes.flatMap((axis) => axis.traces.map((trace) => ({ axis, trace })));
  // The hub's own lie on top of the shots'.
  for (const { axis, trace } of all.sort((a, b) => Number(!a.trace.shot) - Number(!b.trace.shot))) {
    const runs = byRun(trace.points);
    for (const points of runs) {
      painter.context.globalAlpha = points === runs.at(-1) ? 1 : EARLIER_RUN_OPACITY;
      paintTrace(painter, box, axis, { ...trace, points }, isDigital);
    }
  }
}

/** @param {Painter} painter @param {Box} box @param {Axis} axis @param {Drawn} trace @param {boolean} isDigital */
function paintTrace(painter, box, { scale }, { points, plot, colour }, isDigital) {
  const { context } = painter;
  // A word that never changes has no middle to divide at, so it is high unless it is 0.
  const isConstant =
    isDigital && plot.scale === "auto" && points.values.every((value) => value === points.values[0]);
  /** @type {(value: number) => number} */
  const toShare = isDigital
    ? (value) => DIGITAL_SHARES[Number(isConstant ? value > 0 : shareOf(scale, value) >= 0.5)]
    : (value) => shareOf(scale, value);
  const thickPx = Math.max(plot.width * devicePixelRatio, 1);
  // What is off the scale is drawn along the edge.
  const toY = (/** @type {number} */ share) =>
    box.top + clamp((1 - share) * box.height, thickPx / 2, box.height - thickPx / 2);
  const { lows, highs } = outline(points, box.width, toShare, isDigital);
  context.fillStyle = colour;
  for (let first = 0, end = 1; first < box.width; first = end++) {
    while (end < box.width && lows[end] === lows[first] && highs[end] === highs[first]) end++;
    if (lows[first] > highs[first]) continue;
    let [top, bottom] = [toY(highs[first]), toY(lows[first])];
    // A level line between two rows of pixels would be pale in both.
    if (top === bottom) top = bottom = Math.floor(top) + 0.5;
    const left = box.left + first - (thickPx - 1) / 2;
    context.fillRect(left, top - thickPx / 2, end - first - 1 + thickPx, bottom - top + thickPx);
  }
  const radiusPx = thickPx / 2 + 1.75 * devicePixelRatio;
  for (const at of dotted(points, box.width, plot.hasMarkers ? 0 : painter.px(DOT_SPACING_PT))) {
    const x = painter.column(box, points.xPx[at] / box.width) + 0.5;
    context.beginPath();
    context.arc(x, toY(toShare(points.values[at])), radiusPx, 0, 2 * Math.PI);
    context.fill();
  }
}
