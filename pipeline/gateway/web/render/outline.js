/**
 * A trace as columns of pixels. A canvas fades a line that is thin or short, which is how a glitch gets lost.
 * Here each column covers all of its samples, and the line that passes through it, by construction.
 */

import { offsetsNs } from "../hub/wire.js";
import { clamp } from "../model/scale.js";

/** @import { Range, Trace } from "../hub/wire.js" */
/** @import { Entry } from "../model/catalogue.js" */

/** How far off its scale a sample is taken to be, at most, so that the line to it has a finite slope. */
const FARTHEST_SHARE = 1e6;

/**
 * @typedef {object} Points Each run in rising order across the plot. Those just out of view end a line that is in it.
 * @property {Float64Array} xPx
 * @property {Float64Array} values Calibrated.
 * @property {Uint8Array} isJoined To the one before.
 * @property {boolean} isWhole False if they are only the extremes of many more.
 * @property {number[]} [runStarts] The places at which later runs start.
 */

/** @param {Trace} trace @param {Entry} entry @param {Range} range @param {number} widthPx @returns {Points} */
export function tracePoints(trace, entry, { startNs, stopNs }, widthPx) {
  const xPx = offsetsNs(trace.timesNs, startNs);
  const spanNs = Number(stopNs - startNs);
  for (let at = 0; at < xPx.length; at++) xPx[at] = (xPx[at] * widthPx) / spanNs;
  const points = arrayPoints(xPx, trace, entry);
  const edges = [[0, -1, 0], ...trace.seams, [xPx.length, trace.gaps.length, trace.invalid.length]];
  for (let run = 1; run < edges.length; run++) {
    const [[first, firstGap, firstSpan], [end, endGap, endSpan]] = [edges[run - 1], edges[run]];
    const [timesNs, isJoined] = [trace.timesNs.subarray(first, end), points.isJoined.subarray(first, end)];
    /** No line joins two samples if it would meet the time between these. @param {bigint} afterNs @param {bigint} beforeNs */
    const cut = (afterNs, beforeNs) => {
      for (let at = firstAfter(timesNs, afterNs) || 1; at < end - first && timesNs[at - 1] < beforeNs; at++) {
        isJoined[at] = 0;
      }
    };
    isJoined.fill(0, 0, 1);
    // A gap's ends are good samples, whereas an invalid span includes its own.
    for (const gap of trace.gaps.slice(firstGap + 1, endGap)) cut(gap.startNs, gap.stopNs);
    for (const span of trace.invalid.slice(firstSpan, endSpan)) cut(span.startNs - 1n, span.stopNs + 1n);
  }
  return { ...points, runStarts: trace.seams.map(([first]) => first) };
}

/** Those of each run that has any, oldest first, with the place of its first. @param {Points} points */
export function byRun({ xPx, values, isJoined, isWhole, runStarts = [] }) {
  const ends = [...runStarts, xPx.length];
  const runs = [0, ...runStarts].map((offset, run) => ({
    xPx: xPx.subarray(offset, ends[run]),
    values: values.subarray(offset, ends[run]),
    isJoined: isJoined.subarray(offset, ends[run]),
    isWhole,
    offset,
  }));
  return runs.filter((run) => run.xPx.length);
}

/** @param {Float64Array} xPx @param {Trace} trace @param {Entry} entry @returns {Points} */
export function arrayPoints(xPx, trace, entry) {
  const [values, isJoined] = [new Float64Array(xPx.length), new Uint8Array(xPx.length)];
  for (let at = 0; at < xPx.length; at++) {
    values[at] = entry.calibrated(trace.values[at]);
    isJoined[at] = Number(at > 0 && Number.isFinite(values[at]) && Number.isFinite(values[at - 1]));
  }
  return { xPx, values, isJoined, isWhole: !trace.resolutionNs };
}

/** @template {number | bigint} T @param {ArrayLike<T>} rising @param {T} value */
export function firstAfter(rising, value) {
  let [low, high] = [0, rising.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rising[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The finite values in view, and the ends of the lines that leave it. @param {Points[]} traces @param {number} widthPx */
export function valueRange(traces, widthPx) {
  let [low, high] = [Infinity, -Infinity];
  for (const { xPx, values, isJoined, isWhole } of traces.flatMap(byRun)) {
    let [first, end] = [firstAfter(xPx, -1e-6), firstAfter(xPx, widthPx)];
    if (isWhole && isJoined[first] && xPx[first] > 1) first--;
    if (isWhole && isJoined[end] && xPx[end - 1] < widthPx - 1) end++;
    for (let at = first; at < end; at++) {
      if (!Number.isFinite(values[at])) continue;
      if (values[at] < low) low = values[at];
      if (values[at] > high) high = values[at];
    }
  }
  return low <= high ? { low, high } : null;
}

/**
 * The lowest and highest share of the scale in each column. An empty one has its low above its high.
 * @param {Points} points @param {number} widthPx @param {(value: number) => number} shareOf @param {boolean} isStepped
 */
export function outline({ xPx, values, isJoined }, widthPx, shareOf, isStepped) {
  const lows = new Float32Array(widthPx).fill(Infinity);
  const highs = new Float32Array(widthPx).fill(-Infinity);
  /** @param {number} column @param {number} share */
  const cover = (column, share) => {
    if (share < lows[column]) lows[column] = share;
    if (share > highs[column]) highs[column] = share;
  };
  let before = 0;
  for (let at = 0; at < xPx.length; at++) {
    if (!Number.isFinite(values[at])) continue;
    const x = xPx[at];
    const share = clamp(shareOf(values[at]), -FARTHEST_SHARE, FARTHEST_SHARE);
    // A sample on the right edge belongs to the last column.
    if (x >= 0 && x <= widthPx) cover(Math.min(Math.floor(x), widthPx - 1), share);
    if (isJoined[at]) {
      const from = xPx[at - 1];
      for (let edge = Math.max(Math.floor(from) + 1, 0); edge <= Math.min(x, widthPx); edge++) {
        const crossing = isStepped ? before : before + ((share - before) * (edge - from)) / (x - from);
        if (edge > 0) cover(edge - 1, crossing);
        if (edge < widthPx) cover(edge, crossing);
      }
    }
    before = share;
  }
  return { lows, highs };
}

/**
 * The places of the samples that get a dot: all in view once they are `spacingPx` apart, and any that no line reaches.
 * @param {Points} points @param {number} widthPx @param {number} spacingPx
 */
export function dotted({ xPx, values, isJoined, isWhole }, widthPx, spacingPx) {
  const [first, end] = [firstAfter(xPx, -1e-6), firstAfter(xPx, widthPx)];
  const places = [];
  const isSparse = isWhole && xPx[end - 1] - xPx[first] >= (end - first - 1) * spacingPx;
  for (let at = first; at < end; at++) {
    if (Number.isFinite(values[at]) && (isSparse || !(isJoined[at] || isJoined[at + 1]))) places.push(at);
  }
  return places;
}
