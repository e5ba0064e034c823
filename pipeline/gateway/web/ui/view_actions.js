/** What the buttons, the keys and the gestures do to the view. */

import { Refusal } from "../model/refusal.js";
import { divisionOf, nextStep } from "../model/scale.js";
import { rangeOf, union } from "../model/times.js";

/** @import { App } from "../app.js" */
/** @import { Axis } from "../draw/bands.js" */
/** @import { Navigator } from "../model/navigator.js" */
/** @import { Division } from "../model/scale.js" */

/** One step of the selected pane's time axis, which Back undoes. @param {App} app @param {(navigator: Navigator) => void} move */
export function step(app, move) {
  const navigator = app.navigation.of(app.selected);
  navigator.remember();
  move(navigator);
  app.changed();
}

/** The whole capture, or else all that the hub holds of the signals in the panes. @param {App} app */
export async function fit(app) {
  const range =
    app.navigation.of(app.selected).timeline.capture ?? (await heldRange(app, app.feed.shownKeys));
  if (!range) throw new Refusal("there are no samples to fit");
  step(app, (navigator) => navigator.fit(range));
}

/** @param {App} app @param {string[]} keys */
export async function heldRange(app, keys) {
  if (!keys.length) return null;
  const { signals } = await app.connection.ask("getExtent", { signals: keys, skipUnknown: true });
  const extents = Object.values(signals).filter(Boolean).map(rangeOf);
  return extents.length ? union(extents) : null;
}

/** @param {App} app */
export function toggleCursors(app) {
  const navigator = app.navigation.of(app.selected);
  const offsetNs = (/** @type {number} */ share) =>
    Number(navigator.timeAt(share) - navigator.timeline.originNs);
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
