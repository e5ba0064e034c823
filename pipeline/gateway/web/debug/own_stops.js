/** The breakpoints and the pause that this tab has asked of one plant, and which have ended without it. */

import { recall, remember } from "../hub/storage.js";

/** @import { Status } from "./services.js" */
/** @typedef {{ name: string, comparison: string, value: string }} Breakpoint */

const VERSION = 1;

/** They end with the connection. None is set again unasked, since each can stop a live plant. */
export class OwnStops {
  /** Those that the user has yet to set again, or to dismiss. @type {Breakpoint[]} */
  ended = [];
  hasPauseEnded = false;
  /** Whether this tab has paused or stepped the loop. */
  holdsLoop = false;
  #isStopped = false;
  /** A status that was already on its way may lack a new one, so it counts only once seen.
   * @type {(Breakpoint & { isSeen: boolean })[]} */
  #set = [];

  /** They are kept for the tab, so that a reload is explained too. @param {string} label */
  constructor(label) {
    this.key = `breakpoints.${label}`;
    try {
      const stored = JSON.parse(recall(this.key, "sessionStorage") ?? "{}");
      if (stored.version !== VERSION) return;
      this.#set = stored.breakpoints.map((/** @type {Breakpoint} */ each) => ({ ...each, isSeen: true }));
    } catch {
      // Unreadable, so there is nothing to tell of.
    }
  }

  /** @param {Breakpoint} point */
  add(point) {
    this.ended = this.ended.filter((each) => !isAlike(each, point));
    this.#set = [...this.#set.filter((each) => !isAlike(each, point)), { ...point, isSeen: false }];
    this.#save();
  }

  /** Before this tab clears them itself. @param {string} [name] A signal's; by default, all. */
  forget(name) {
    this.#set = this.#set.filter((each) => name !== undefined && each.name !== name);
    if (name === undefined) this.holdsLoop = false;
    this.#save();
  }

  dismiss() {
    [this.ended, this.hasPauseEnded] = [[], false];
    this.#save();
  }

  /** Notices those that a colleague, a reload or a restart of the service has cleared. @param {Status} status */
  compare({ breakpoints, state }) {
    for (const own of this.#set.splice(0)) {
      const isThere = breakpoints.some((each) => isAlike(each, own));
      if (own.isSeen && !isThere) this.ended.push(own);
      else this.#set.push({ ...own, isSeen: own.isSeen || isThere });
    }
    if (state === "running" && this.#isStopped) this.holdsLoop = false;
    this.#isStopped = state !== "running";
  }

  disconnected() {
    this.ended.push(...this.#set.splice(0));
    this.hasPauseEnded ||= this.holdsLoop;
    this.holdsLoop = false;
  }

  #save() {
    const breakpoints = [...this.#set, ...this.ended];
    const text = breakpoints.length ? JSON.stringify({ version: VERSION, breakpoints }) : null;
    remember(this.key, text, "sessionStorage");
  }
}

/** A service gives a value in its own spelling, and in the signal's type, which may be float32.
 * @param {Breakpoint} one @param {Breakpoint} other */
function isAlike(one, other) {
  const [first, second] = [Number(one.value), Number(other.value)];
  const differs = Math.abs(first - second) > 1e-6 * Math.abs(first);
  return one.name === other.name && one.comparison === other.comparison && !differs;
}
