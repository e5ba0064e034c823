/** The hub's sources, signals, calibration and statistics, kept up to date. */

import { Catalogue } from "../model/catalogue.js";
import { ignoreRefusal } from "../model/refusal.js";
import { printable } from "../model/units.js";

/** @import { Calibration, SignalInfo } from "../model/catalogue.js" */
/** @import { Connection, Message } from "./connection.js" */

/** @param {Message} source */
export function sourceTitle(source) {
  return printable(source.label || source.id);
}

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
