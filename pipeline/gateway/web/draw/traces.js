/** Paints a band: its scales, its gaps and its traces. */

import { clamp, shareOf, valueMarks } from "../model/scale.js";
import { countText, quantityText } from "../model/units.js";
import { byRun, dotted, outline } from "./outline.js";

/** @import { Range } from "../hub/frames.js" */
/** @import { Axis, Band, Drawn } from "./bands.js" */
/** @import { Box, Painter } from "./painter.js" */

const LABEL_SPACING_PT = 24;
const DOT_SPACING_PT = 7;
const MIN_GAP_PT = 3;
const GAP_OPACITY = 0.3;
/** Where runs overlap, the newest in view stands out. */
const EARLIER_RUN_OPACITY = 0.4;
const DIGITAL_SHARES = [0.15, 0.85];
/** The producer sent nothing. With any other cause, samples are missing. */
const SILENT_CAUSES = ["pause", "restart", "config"];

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
    context.beginPath();
    context.arc(
      painter.column(box, points.xPx[at] / box.width) + 0.5,
      toY(toShare(points.values[at])),
      radiusPx,
      0,
      7,
    );
    context.fill();
  }
}
