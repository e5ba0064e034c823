/** The hub's sources and signals: what they are, whether they are sending, and what is not saved. */

import { Catalogue } from "../model/catalogue.js";
import { ignoreRefusal } from "../model/refusal.js";
import { countText, printable } from "../model/units.js";

/** @import { App } from "../app.js" */
/** @import { Calibration, SignalInfo } from "../model/catalogue.js" */
/** @import { Connection, Message } from "./connection.js" */

const MAX_NAMES = 8;

/** The hub's sources, signals, calibration and statistics, kept up to date from its events. */
export class Directory {
  /** @type {Message[]} */
  sources = [];
  /** By a source's id. @type {Record<string, Message | undefined>} */
  stats = {};
  catalogue = new Catalogue();
  /** Grows with each new catalogue. 0 until the hub has described itself. */
  revision = 0;
  smoothsStamps = false;
  /** @type {SignalInfo[]} */
  #signals = [];
  /** @type {Calibration[]} */
  #calibrations = [];
  #described = "";
  #isAsking = false;
  #isStale = false;

  /** @param {Connection} connection @param {() => void} changed */
  constructor(connection, changed) {
    this.connection = connection;
    this.changed = changed;
    for (const type of ["open", "config", "sources"]) {
      connection.on(type, () => {
        this.#described = ""; // An event can come before its signals are stored, so the next `stats` asks again.
        this.refresh();
      });
    }
    connection.on("sources", ({ sources }) => {
      this.sources = sources;
      changed();
    });
    connection.on("calibration", ({ cal }) => {
      this.#calibrations = cal;
      if (this.revision) this.#adopt();
    });
    connection.on("stats", ({ sources, monotonic, stateVersion }) => {
      [this.stats, this.smoothsStamps] = [sources, monotonic];
      const described = String([
        stateVersion,
        ...Object.values(sources).map((each) => each.totalReceived > 0),
      ]);
      if (described !== this.#described) this.refresh();
      this.#described = described;
      changed();
    });
  }

  async refresh() {
    this.#isStale = true;
    if (this.#isAsking) return;
    this.#isAsking = true;
    while (this.#isStale && this.connection.isOpen) {
      this.#isStale = false;
      const description = await this.connection.ask("describe").catch(ignoreRefusal);
      if (description) {
        this.#signals = description.signals;
        this.#adopt();
      } else this.#described = "";
    }
    this.#isAsking = false;
  }

  #adopt() {
    this.catalogue = new Catalogue(this.#signals, this.#calibrations);
    this.revision++;
    this.changed();
  }
}

/** What a restart of the hub would undo. It is asked for with each report of the statistics. */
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

/** @param {Message} source */
export function sourceTitle(source) {
  return printable(source.label || source.id);
}

/** @param {string[]} names @param {number} count */
function namesText(names, count) {
  const more = count > MAX_NAMES ? ` and ${countText(count - MAX_NAMES)} more` : "";
  return printable(names.slice(0, MAX_NAMES).join(", ")) + more;
}

/**
 * The desktop has the same rules for this and `liveness`.
 * `connected` only while a source's samples are known to arrive; else `idle`, `unknown` or its state.
 * @param {App} app @param {string} sourceId @returns {string}
 */
export function conditionOf({ connection, directory }, sourceId) {
  const state = directory.sources.find(({ id }) => id === sourceId)?.state;
  const doubt = directory.stats[sourceId]?.doubt;
  if (!state || !connection.isOpen || connection.silence || doubt === "unknown") return "unknown";
  return (state === "connected" && doubt) || state; // A change of state comes before the statistics do.
}

/**
 * What to call a view that follows the newest samples, and whether every source in it is sending.
 * @param {App} app
 */
export function liveness(app) {
  const { connection, directory, layout } = app;
  if (!connection.isAnswering) return { text: "NOT CONNECTED", isFresh: false };
  if (connection.silence) return { text: "DELAYED", isFresh: false };
  const plots = layout.panes.flatMap((pane) => pane.plots);
  const shown = new Set(plots.flatMap(({ key }) => directory.catalogue.find(key)?.info.sourceId ?? []));
  const conditions = [...(shown.size ? shown : directory.sources.map(({ id }) => id))].map((id) =>
    conditionOf(app, id),
  );
  if (conditions.every((each) => each === "connecting" || each === "disconnected"))
    return { text: "NO DATA", isFresh: false };
  return { text: "LIVE", isFresh: conditions.every((each) => each === "connected") };
}
