/** The signals of a hub or of a shot, as the page names them. */

import { printable } from "./units.js";

/**
 * @typedef {{ source: string, signal: string, scale: number, offset: number, unit: string }} Calibration
 * @typedef {object} SignalInfo As in the gateway's `description`.
 * @property {string} sourceId
 * @property {string} sourceLabel
 * @property {string} name
 * @property {string} unit
 * @property {string} dtype
 * @property {number[]} shape
 * @property {boolean} isTime
 * @property {[number, number] | null} range
 * @property {string} layout
 * @property {string[]} layouts
 * @property {string} matrix The array that it is a channel of, if any.
 */

/** A signal, or one element of it. */
export class Entry {
  /**
   * @param {SignalInfo} info @param {Calibration | undefined} calibration
   * @param {string} title Its name, with its source's if another has the same.
   * @param {string} index Such as `[3]`.
   */
  constructor(info, calibration, title, index = "") {
    this.info = info;
    this.calibration = calibration;
    this.title = title + index;
    this.index = index;
    /** What a layout stores: a source's label outlives its id. */
    this.key = `${info.sourceLabel || info.sourceId}:${info.name}${index}`;
    this.hubKey = `${info.sourceId}:${info.name}${index}`;
    this.unit = printable(calibration?.unit || info.unit);
    this.scale = calibration?.scale ?? 1;
    this.offset = calibration?.offset ?? 0;
    this.isCalibrated = this.scale !== 1 || this.offset !== 0;
    this.isInteger = info.dtype.includes("int") && !this.isCalibrated;
    this.isVector = info.layout === "vector" && !index;
    this.elements = info.shape.reduce((product, length) => product * length, 1);
  }

  /** @param {number | bigint} raw */
  calibrated(raw) {
    return Number(raw) * this.scale + this.offset;
  }

  /** As declared, in calibrated units. */
  get range() {
    return this.calibratedRange(this.info.range ?? []);
  }

  /** Null unless they are two different finite values. @param {number[]} rawEnds */
  calibratedRange(rawEnds) {
    const [low, high] = rawEnds.map((end) => this.calibrated(end)).sort((a, b) => a - b);
    return low < high && Number.isFinite(high - low) ? { low, high } : null;
  }
}

/**
 * Finds a signal by any of the keys that the hub takes. It never changes; a new description makes a new one.
 */
export class Catalogue {
  /** @type {Map<string, Entry>} */
  #byKey = new Map();

  /** @param {SignalInfo[]} signals @param {Calibration[]} calibrations */
  constructor(signals = [], calibrations = []) {
    const bySignal = new Map(calibrations.map((each) => [`${each.source}\0${each.signal}`, each]));
    /** @type {Map<string, number>} */
    const uses = new Map();
    for (const { name } of signals) uses.set(name, (uses.get(name) ?? 0) + 1);
    this.entries = signals.map((info) => {
      const title =
        uses.get(info.name) === 1 ? info.name : `${info.sourceLabel || info.sourceId}:${info.name}`;
      return new Entry(info, bySignal.get(`${info.sourceLabel}\0${info.name}`), printable(title));
    });
    // The hub's rules for a key. A later kind wins over an earlier.
    for (const each of this.entries)
      if (uses.get(each.info.name) === 1) this.#byKey.set(each.info.name, each);
    for (const each of this.entries) this.#byKey.set(each.key, each);
    for (const each of this.entries) this.#byKey.set(each.hubKey, each);
  }

  /** @param {string} key */
  find(key) {
    const [, name, index] = (!this.#byKey.has(key) && /^(.*)\[(\d{1,10})\]$/s.exec(key)) || [];
    const entry = this.#byKey.get(name ?? key);
    if (!entry || !index) return entry;
    if (Number(index) >= entry.elements) return undefined;
    return new Entry(entry.info, entry.calibration, entry.title, `[${Number(index)}]`);
  }
}
