/** Paints a pane, and returns its scene, which the pointer is judged against. */

import { isUsed } from "../model/levels.js";
import { clamp, roundStep, shareOf } from "../model/scale.js";
import { shifted, timeTicks, toBig } from "../model/times.js";
import { arrange } from "./bands.js";
import { arrayPoints, tracePoints } from "./outline.js";
import { paintGaps, paintScales, paintTraces } from "./traces.js";

/** @import { App } from "../app.js" */
/** @import { Series } from "../hub/feed.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */
/** @import { Axis, Band, Drawn } from "./bands.js" */
/** @import { Box, Painter } from "./painter.js" */

const MARGINS_PT = { axis: 68, bare: 14, top: 2, bottom: 19 };
const NOTHING = {
  xPx: new Float64Array(),
  values: new Float64Array(),
  isJoined: new Uint8Array(),
  isWhole: true,
};

/**
 * @typedef {object} Scene In the canvas's pixels.
 * @property {Box} plot
 * @property {Band[]} bands
 * @property {{ x: number, label: string }[]} ticks
 * @property {{ x: number, number: number, flag?: Box }[]} cursors One that is out of view has only a flag, at the edge.
 * @property {{ y: number, name: string, box: Box, axis: Axis }[]} levels The trigger's.
 */

/**
 * @param {Painter} painter @param {App} app @param {Pane} pane @param {Map<string, Scale>} autoScales
 * @param {boolean} hasRightAxis Of any pane: they all have the same margins, so that their times line up.
 * @returns {Scene}
 */
export function paintPane(painter, app, pane, autoScales, hasRightAxis) {
  const [left, top] = [painter.px(MARGINS_PT.axis), painter.px(MARGINS_PT.top)];
  const width = Math.max(
    painter.width - left - painter.px(hasRightAxis ? MARGINS_PT.axis : MARGINS_PT.bare),
    8,
  );
  const plot = {
    left,
    top,
    width,
    height: Math.max(painter.height - top - painter.px(MARGINS_PT.bottom), 8),
  };
  const { range, timeline } = app.navigation.of(pane);
  const series = app.feed.seriesOf(pane);
  const lastElement = Math.max(...series.map(({ entry }) => entry.elements - 1), 1);
  const traces = series.map((each) => {
    const samples = app.feed.samplesOf(pane, each);
    const { trace } = samples;
    const points = !trace
      ? NOTHING
      : pane.kind === "time"
        ? tracePoints(trace, each.entry, shifted(range, samples.shiftNs), width)
        : arrayPoints(
            Float64Array.from(trace.timesNs, (_, at) => (at * width) / lastElement),
            trace,
            each.entry,
          );
    return { ...each, samples, points, colour: colourOf(app, each) };
  });
  const bands = arrange(pane, traces, plot, autoScales);
  const marks =
    pane.kind === "time" ? timeMarks(painter, app, pane, plot) : elementMarks(painter, plot, lastElement);
  const ticks = marks.map(({ share, label }) => ({ x: painter.column(plot, share), label }));

  const { colours } = painter;
  painter.fill(plot, colours.plot);
  for (const { x, label } of ticks) {
    painter.upright(plot, x, colours.grid);
    painter.upright({ ...plot, top: top + plot.height, height: painter.px(3) }, x, colours.dim);
    painter.text(label, x, top + plot.height + painter.px(11), colours.dim, 0.5);
  }
  for (const band of bands) {
    if (band !== bands[0]) painter.level(plot, band.box.top, colours.edge);
    paintScales(painter, band, bands.length === 1);
    paintGaps(painter, band, range);
    paintTraces(painter, band);
  }
  const notes = new Set(traces.map((trace) => trace.samples.note).filter(Boolean));
  if (pane.kind === "profile" && !timeline.isLive) notes.add("at the end of the view");
  if (notes.size) painter.note([...notes].join("; "), left + width, top + painter.px(9), 1);
  const absence = absenceText(app, pane, traces);
  if (absence) painter.note(absence, left + width / 2, top + plot.height / 2, 0.5);
  const isTime = pane.kind === "time";
  const levels = isTime ? paintLevels(painter, app, bands) : [];
  return { plot, bands, ticks, levels, cursors: isTime ? paintInstants(painter, app, pane, plot) : [] };
}

/** A shot has one colour in every pane, unless it is there alone. @param {App} app @param {Series} series */
export function colourOf({ theme, overlays, navigation }, { shot, plot }) {
  const isAlone = navigation.shared.timeline.hasOnlyShots && overlays.loaded.length === 1;
  return shot && !isAlone ? theme.shots[shot.colourNumber] : theme.traceColour(plot.colour);
}

/** @param {Painter} painter @param {App} app @param {Pane} pane @param {Box} plot */
function timeMarks(painter, app, pane, plot) {
  const navigator = app.navigation.of(pane);
  const ticks = timeTicks(navigator.range, navigator.timeline.originNs, plot.width / painter.characterPx);
  return ticks.map(({ timeNs, label }) => ({ share: navigator.shareOf(timeNs), label }));
}

/** @param {Painter} painter @param {Box} plot @param {number} last */
function elementMarks(painter, plot, last) {
  const step = Math.max(roundStep((last * 8 * painter.characterPx) / plot.width), 1);
  return Array.from({ length: Math.floor(last / step) + 1 }, (_, at) => ({
    share: (at * step) / last,
    label: String(at * step),
  }));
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
      painter.tag(
        share > 1 ? "↑" : share < 0 ? "↓" : "T",
        box.left + painter.px(7),
        tagY,
        painter.colours.warning,
      );
      return { y, name, box, axis };
    });
  });
}

/** The trigger's instant, and the cursors. @param {Painter} painter @param {App} app @param {Pane} pane @param {Box} plot */
function paintInstants(painter, app, pane, plot) {
  const navigator = app.navigation.of(pane);
  const { colours } = painter;
  const [halfPx, bottom] = [painter.px(7), plot.top + plot.height];
  /** @param {number} offsetNs */
  const shareAt = (offsetNs) => navigator.shareOf(navigator.timeline.originNs + toBig(offsetNs));
  if (navigator.timeline.capture && !app.overlays.recordingName && shareAt(0) >= 0 && shareAt(0) <= 1) {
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
