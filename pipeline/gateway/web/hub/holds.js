/** Asks the hub to keep the samples of stopped views. It does so for as long as the connection lasts. */

import { Refusal } from "../model/refusal.js";
import { union } from "../model/times.js";
import { toJson } from "./wire.js";

/** @import { App } from "../app.js" */
/** @import { Range } from "./wire.js" */

/** The hub's limit. */
const MAX_RANGES = 16;
/** A view that is being dragged asks this often. */
const MOVING_MS = 300;

/** @typedef {Range & { signals: string[], spare?: boolean }} Held */

/** Keeps the hub's hold equal to the ranges that stopped views need. One request is under way at a time. */
export class Holds {
  /** What the hub cannot keep at full resolution. @type {string[]} */
  notes = [];
  /** @type {Held[]} */
  #downloading = [];
  /** The last request on this connection. @type {Held[]} */
  #sent = [];
  #isAsking = false;
  #timer = 0;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    app.connection.on("closed", () => {
      this.#sent = [];
    });
    app.connection.on("held", ({ notes }) => this.#adopt(notes));
  }

  /** These are kept too, until the next call. @param {Held[]} ranges */
  whileDownloading(ranges) {
    this.#downloading = ranges;
    this.refresh();
  }

  /** @param {boolean} [mayWait] Whether a view that has only moved may wait for its next move. */
  refresh(mayWait = true) {
    const ranges = this.#wanted();
    if (!ranges.length && this.notes.length) this.#adopt([]);
    if (this.#isAsking || !this.app.connection.isOpen || toJson(ranges) === toJson(this.#sent)) return;
    // The oldest samples on screen may be about to expire, so a view that has just stopped does not wait.
    const count = (/** @type {Held[]} */ all) => all.filter(({ spare }) => !spare).length;
    if (!mayWait || count(ranges) > count(this.#sent)) this.#ask(ranges);
    else {
      this.#timer ||= setTimeout(() => {
        this.#timer = 0;
        this.refresh(false);
      }, MOVING_MS);
    }
  }

  /** @param {Held[]} ranges */
  async #ask(ranges) {
    [this.#isAsking, this.#sent] = [true, ranges];
    try {
      this.#adopt((await this.app.connection.ask("hold", { ranges })).notes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // The gateway goes on trying, and says when it has succeeded.
      if (this.app.connection.isOpen) this.#adopt([`the view is not being kept: ${error.message}`]);
    } finally {
      this.#isAsking = false;
    }
    this.refresh();
  }

  /** @param {string[]} notes */
  #adopt(notes) {
    this.notes = notes;
    this.app.changed();
  }

  /** Each range with just the signals that are shown over it. @returns {Held[]} */
  #wanted() {
    const { layout, navigation, directory } = this.app;
    /** @type {Held[][]} */
    const [shown, spare] = [[], []];
    for (const held of this.#downloading) add(shown, held);
    for (const pane of layout.panes) {
      const signals = pane.plots.flatMap((plot) => directory.catalogue.find(plot.key)?.hubKey ?? []);
      if (!signals.length) continue;
      for (const range of navigation.rangesToHold(pane)) add(shown, { ...range, signals });
      for (const range of navigation.spareRanges(pane)) add(spare, { ...range, signals, spare: true });
    }
    while (shown.length > MAX_RANGES) joinNearest(shown);
    return [...shown, ...spare].slice(0, MAX_RANGES);
  }
}

/** @param {Held[]} all @param {Held} held */
function add(all, held) {
  const at = all.findIndex(({ startNs, stopNs }) => startNs === held.startNs && stopNs === held.stopNs);
  if (at < 0) all.push(held);
  else all[at] = joined(all[at], held);
}

/** @param {Held} one @param {Held} other @returns {Held} */
function joined(one, other) {
  return { ...one, ...union([one, other]), signals: [...new Set([...one.signals, ...other.signals])] };
}

/** @param {Held[]} all */
function joinNearest(all) {
  all.sort((one, other) => Number(one.startNs - other.startNs));
  const gapsNs = all.slice(1).map((later, at) => Number(later.startNs - all[at].stopNs));
  const at = gapsNs.indexOf(Math.min(...gapsNs));
  all.splice(at, 2, joined(all[at], all[at + 1]));
}
