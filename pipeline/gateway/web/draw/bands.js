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

/**
 * @typedef {Series & { samples: Samples, points: Points, colour: string }} Drawn
 * @typedef {{ scale: Scale, unit: string, traces: Drawn[] }} Axis
 * @typedef {{ box: Box, axes: Axis[], isDigital: boolean }} Band Its first two axes are labelled.
 */

/**
 * @param {Pane} pane @param {Drawn[]} traces @param {Box} plot
 * @param {Map<string, Scale>} autoScales Those of the frame before. They are replaced with this one's.
 * @returns {Band[]}
 */
export function arrange(pane, traces, plot, autoScales) {
  const own = pane.plots
    .map((each) => traces.filter((trace) => trace.plot === each))
    .filter((each) => each.length);
  const isDigital = (/** @type {Drawn[]} */ [first]) => pane.mode === "digital" || first.plot.isDigital;
  const analogue = own.filter((each) => !isDigital(each)).flat();
  const groups = pane.mode === "normal" && analogue.length ? [analogue, ...own.filter(isDigital)] : own;
  const weights = groups.map((group) => (group === analogue || pane.mode !== "normal" ? 1 : LANE_SHARE));
  const edge = (/** @type {number} */ count) =>
    Math.round((plot.height * sum(weights.slice(0, count))) / sum(weights));
  const before = new Map(autoScales);
  autoScales.clear();
  return groups.map((group, at) => {
    /** @type {Map<string, Drawn[]>} */
    const sharing = new Map();
    for (const trace of group) {
      const name = JSON.stringify([at, trace.entry.unit, fixedScale(trace)]);
      sharing.set(name, [...(sharing.get(name) ?? []), trace]);
    }
    const axes = [...sharing].map(([name, traces]) => {
      const points = traces.map((trace) => trace.points);
      const scale = fixedScale(traces[0]) ?? autoScale(valueRange(points, plot.width), before.get(name));
      autoScales.set(name, scale);
      return { scale, unit: traces[0].entry.unit, traces };
    });
    const box = { ...plot, top: plot.top + edge(at), height: edge(at + 1) - edge(at) };
    return { box, axes, isDigital: isDigital(group) };
  });
}

/** Whether a pane's traces need an axis on the right as well. @param {Pane} pane @param {Series[]} series */
export function hasSecondAxis(pane, series) {
  const analogue = series.filter((each) => pane.mode === "normal" && !each.plot.isDigital);
  return new Set(analogue.map((each) => JSON.stringify([each.entry.unit, fixedScale(each)]))).size > 1;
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
