/** What a restart of the hub would undo. It is asked for with each report of the statistics. */

import { ignoreRefusal } from "../model/refusal.js";
import { countText, printable } from "../model/units.js";

/** @import { Connection } from "./connection.js" */

const MAX_NAMES = 8;

export class Unsaved {
  /** The labels of the sources that are not in the hub's file. @type {string[]} */
  added = [];
  /** Those of the sources that only the file has. @type {string[]} */
  removed = [];
  /** The `LABEL:NAME` of each signal whose calibration is not as the file has it. @type {string[]} */
  calibrated = [];
  calibratedCount = 0;

  /** @param {Connection} connection @param {() => void} changed */
  constructor(connection, changed) {
    this.connection = connection;
    this.changed = changed;
    for (const type of ["open", "stats", "sources", "calibration"])
      connection.on(type, () => this.refresh().catch(ignoreRefusal));
  }

  get count() {
    return this.added.length + this.removed.length + this.calibratedCount;
  }

  /** Whether a source, or the calibration of any of its signals, is not saved. @param {string} label */
  concerns(label) {
    return this.added.includes(label) || this.calibrated.some((key) => key.startsWith(`${label}:`));
  }

  /** A line for each kind of change. */
  get lines() {
    /** @type {[string, string[], number][]} */
    const kinds = [
      ["Added", this.added, this.added.length],
      ["Removed", this.removed, this.removed.length],
      ["Calibration", this.calibrated, this.calibratedCount],
    ];
    return kinds.flatMap(([kind, names, count]) => (count ? `${kind}: ${namesText(names, count)}` : []));
  }

  /** What a reload would cost. */
  get reloadText() {
    const loss = this.calibratedCount
      ? `The unsaved calibration of ${namesText(this.calibrated, this.calibratedCount)} is lost.`
      : "No calibration is unsaved.";
    const returning = this.removed.length ? ` It adds ${namesText(this.removed, this.removed.length)}.` : "";
    return `The hub takes the calibration from its sources file, for everyone. ${loss}${returning}`;
  }

  async refresh() {
    /** @type {Record<string, any>} */
    const { added, removed, cal, calCount } = await this.connection.ask("getUnsaved");
    const before = JSON.stringify([this.added, this.removed, this.calibrated, this.calibratedCount]);
    const now = [
      added,
      removed,
      cal.map((/** @type {any} */ each) => `${each.source}:${each.signal}`),
      calCount,
    ];
    [this.added, this.removed, this.calibrated, this.calibratedCount] = now;
    if (JSON.stringify(now) !== before) this.changed();
  }
}

/** @param {string[]} names @param {number} count */
function namesText(names, count) {
  const more = count > MAX_NAMES ? ` and ${countText(count - MAX_NAMES)} more` : "";
  return printable(names.slice(0, MAX_NAMES).join(", ")) + more;
}
