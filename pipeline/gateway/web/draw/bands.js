/** Divides a pane into bands by its mode, and gives each trace its scale. */

import { autoScale, dividedScale, padded } from "../model/scale.js";
import { valueRange } from "./outline.js";

/** @import { Samples, Series } from "../hub/feed.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */
/** @import { Points } from "./outline.js" */
/** @import { Box } from "./painter.js" */

/** Of the height of the analogue band above it. */
const LANE_SHARE = 0.18;
const AXES_PER_BAND = 2;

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
  const weights = groups.map(({ isDigital }) => (isDigital && pane.mode === "normal" ? LANE_SHARE : 1));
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
  const groups = pane.mode === "normal" && analogue.length ? [analogue, ...own.filter(isDigital)] : own;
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
