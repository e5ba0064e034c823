/** Moving the cursors with keys. One of the two is chosen, and its flag is lit. */

import { clamp } from "../model/scale.js";
import { toggleCursors } from "./view_actions.js";

/** @import { App } from "../app.js" */

/** Of the view's span. */
export const STEP_SHARE = 0.02;
/** About a pixel. */
export const NUDGE_SHARE = 0.001;

/** If the cursors are off, they come on with A chosen. @param {App} app */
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
