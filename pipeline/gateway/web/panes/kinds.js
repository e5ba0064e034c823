/**
 * The table of the kinds of pane, and what the rest of the page may ask of one.
 *
 * To add a kind, write its module beside this one and give it a line in `KINDS`. Layouts, links and the
 * pane's menu then have it. No other file names a kind.
 */

import { PROFILE } from "./profile.js";
import { TIME } from "./time.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Frame } from "../hub/feed.js" */
/** @import { Range } from "../hub/wire.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Timeline } from "../model/navigation.js" */
/** @import { PaneCanvas, Scene } from "../render/pane.js" */

/**
 * @typedef {object} PaneKind
 * @property {string} title For the menu.
 * @property {boolean} showsVectors Whether it takes vectors, and no other signal. Any other pane's signals are
 *   samples in time, which can be measured, downloaded and overlaid with shots.
 * @property {boolean} hasTimeAxis Whether time runs across it, so that gestures pan and zoom there.
 * @property {Record<string, readonly string[]>} choices Its own fields of a pane, each with its values, the
 *   usual one first. They are stored with the layout, and offered in the pane's menu.
 * @property {(where: string, entry: Entry) => string} subscriptionId Signals with the same id are asked for
 *   together. `where` names the time axis or the shot, and must be part of it.
 * @property {(view: PaneQuery) => Message} subscriptionFields Those of `subscribe`, but for the signals.
 * @property {(canvas: PaneCanvas) => Scene} paint
 * @property {(pointer: Pointer) => string[]} pointerLines What is under the pointer, in words.
 */

/**
 * @typedef {object} PaneQuery What a pane shows of one signal.
 * @property {Pane} pane
 * @property {Entry} entry
 * @property {Timeline} timeline
 * @property {Range} range In the signal's own times, which for a shot are not the axis's.
 * @property {number} widthPx
 * @property {Frame | undefined} frame The subscription's last.
 */

/**
 * @typedef {object} Pointer A place within a pane's plot.
 * @property {App} app
 * @property {Pane} pane
 * @property {Scene} scene
 * @property {number} atPx From the plot's left edge.
 * @property {number} nearestPt Where no sample is under it, the nearest is read if it is this near.
 */

/** By the name that layouts store. The first that suits a signal is the one that it is shown in. */
export const KINDS = /** @type {Record<string, PaneKind>} */ ({
  time: TIME,
  profile: PROFILE,
});

/** @param {Pane} pane */
export function kindOf(pane) {
  return KINDS[pane.kind];
}

/** The names of the kinds that take vectors, or else of those that take other signals. @param {boolean} isVector */
export function kindsFor(isVector) {
  return Object.keys(KINDS).filter((name) => KINDS[name].showsVectors === isVector);
}

/** Those whose signals are samples in time. @param {Pane[]} panes */
export function withTimeSignals(panes) {
  return panes.filter((pane) => !kindOf(pane).showsVectors);
}
