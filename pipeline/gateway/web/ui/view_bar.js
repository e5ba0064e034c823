/**
 * The bar of Live, Pause, Back, Fit, the span and the cursors, and the actions that keys and gestures share
 * with it.
 */

import { Refusal } from "../model/refusal.js";
import { clamp, divisionOf, nextStep } from "../model/scale.js";
import { durationText, SECOND_NS, wholeExtent } from "../model/times.js";
import { byId, setPressed } from "./dom.js";
import { ChoiceField, labelled } from "./fields.js";
import { layoutMenu } from "./layout_menu.js";
import { actionButton } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { TimeAxis } from "../model/navigation.js" */
/** @import { Division } from "../model/scale.js" */
/** @import { Axis } from "../render/bands.js" */

const SPANS_NS = [1e-4, 1e-3, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600].map((s) =>
  Math.round(s * SECOND_NS),
);
/** Of the view's span. */
export const STEP_SHARE = 0.02;
/** About a pixel. */
export const NUDGE_SHARE = 0.001;

/** @param {App} app */
export function addViewBar(app) {
  const { navigation } = app;
  /** @param {string} text @param {string} title @param {() => unknown} act */
  const tool = (text, title, act) =>
    actionButton(
      text,
      async () => {
        await act();
        app.changed();
      },
      title,
    );
  const live = tool("Live", "Follow the newest samples (L)", () => navigation.goLive());
  const pause = tool("Pause", "Stop every pane; acquisition goes on (Space)", () => navigation.togglePause());
  const back = tool("Back", "The view before (B)", () => navigation.back(app.selected));
  const fits = tool("Fit", "The whole capture, or all that the hub holds (F)", () => fit(app));
  const cursors = tool("Cursors", "Cursors A and B (C)", () => toggleCursors(app));
  const span = new ChoiceField("Span", (spanNs) =>
    step(app, (timeAxis) => timeAxis.zoom(Number(spanNs) / timeAxis.timeline.spanNs)),
  );
  byId("view-tools").append(
    live,
    pause,
    back,
    fits,
    labelled("Span", span.control),
    layoutMenu(app),
    cursors,
  );
  app.onChange(() => {
    const timeAxis = navigation.of(app.selected);
    const { spanNs } = timeAxis.timeline;
    setPressed(live, navigation.shared.timeline.isLive);
    setPressed(pause, navigation.isPaused);
    setPressed(cursors, app.cursorsNs !== null);
    back.disabled = !navigation.canGoBack(app.selected);
    const spansNs = [...new Set([...SPANS_NS, spanNs])].sort((a, b) => a - b);
    span.show(
      String(spanNs),
      spansNs.map((each) => [String(each), durationText(each)]),
    );
  });
}

/** One step of the selected pane's time axis, which Back undoes. @param {App} app @param {(timeAxis: TimeAxis) => void} move */
export function step(app, move) {
  const timeAxis = app.navigation.of(app.selected);
  timeAxis.remember();
  move(timeAxis);
  app.changed();
}

/** The whole capture, or else all that the hub holds of the signals in the panes. @param {App} app */
export async function fit(app) {
  const range =
    app.navigation.of(app.selected).timeline.capture ?? (await heldRange(app, app.feed.shownKeys));
  if (!range) throw new Refusal("there are no samples to fit");
  step(app, (timeAxis) => timeAxis.fit(range));
}

/** @param {App} app @param {string[]} keys */
export async function heldRange(app, keys) {
  if (!keys.length) return null;
  return wholeExtent(await app.connection.ask("getExtent", { signals: keys, skipUnknown: true }));
}

/** @param {App} app */
export function toggleCursors(app) {
  const timeAxis = app.navigation.of(app.selected);
  const offsetNs = (/** @type {number} */ share) =>
    Number(timeAxis.timeAt(share) - timeAxis.timeline.originNs);
  app.cursorsNs = app.cursorsNs ? null : [offsetNs(0.3), offsetNs(0.7)];
  app.changed();
}

/** What an axis is set to, or the round setting nearest to what it shows. @param {Axis} axis @returns {Division} */
export function divisionOfAxis({ scale, traces }) {
  const { perDivision, offset } = scale.isDivided ? traces[0].plot : divisionOf(scale);
  return { perDivision, offset };
}

/** @param {Axis} axis @param {Division | null} division Null for auto. */
export function setDivision(axis, division) {
  for (const { plot } of axis.traces)
    Object.assign(plot, { scale: division ? "divisions" : "auto", ...division });
}

/** @param {Axis} axis @param {number} direction Positive shows more. */
export function stepScale(axis, direction) {
  const { perDivision, offset } = divisionOfAxis(axis);
  setDivision(axis, { perDivision: nextStep(perDivision, direction), offset });
}

/** The keys move the chosen cursor, whose flag is lit. If the cursors are off, they come on with A chosen. @param {App} app */
export function chooseOtherCursor(app) {
  app.chosenCursor = app.cursorsNs ? 1 - app.chosenCursor : 0;
  if (!app.cursorsNs) toggleCursors(app);
  app.changed();
}

/**
 * Moves the chosen cursor later by this share of the span. It stays in view, or comes into it.
 * @param {App} app @param {number} share
 */
export function moveCursor(app, share) {
  if (!app.cursorsNs) toggleCursors(app);
  const cursorsNs = /** @type {number[]} */ (app.cursorsNs);
  const { spanNs, stopNs, originNs } = app.navigation.of(app.selected).timeline;
  const [stepNs, lastNs] = [Math.round(share * spanNs) || Math.sign(share), Number(stopNs - originNs)];
  cursorsNs[app.chosenCursor] = clamp(cursorsNs[app.chosenCursor] + stepNs, lastNs - spanNs, lastNs);
  app.changed();
}
