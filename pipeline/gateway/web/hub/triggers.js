/** The hub's triggers, and the commands for the one that this page has chosen. */

import { edited, rawSettings, shownSettings } from "../model/levels.js";
import { ignoreRefusal, Refusal } from "../model/refusal.js";
import { SECOND_NS, toBig } from "../model/times.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "./connection.js" */

export class Triggers {
  /** @type {Message[]} */
  all = [];
  name = "default";
  isAvailable = false;
  /** The levels that a drag has moved, and not yet sent. @type {Message} */
  dragged = {};
  /** Each command waits for the one before, so that it starts from that one's result. @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const { connection } = app;
    connection.on("open", () => connection.send("watchTriggers"));
    connection.on("closed", () => {
      this.isAvailable = false;
    });
    connection.on("triggers", (event) => this.#adopt(event));
  }

  /** @returns {Message | undefined} */
  get status() {
    return this.all.find((each) => each.name === this.name);
  }

  /** In calibrated units. @returns {Message | undefined} */
  get settings() {
    return (
      this.status && { ...shownSettings(this.status.settings, this.app.directory.catalogue), ...this.dragged }
    );
  }

  get mayEdit() {
    return this.app.mayChange && this.isAvailable && !this.status?.locked;
  }

  /** @param {string} name */
  choose(name) {
    this.name = name;
    if (this.app.navigation.showsCaptures) this.app.navigation.showCaptures();
    this.app.changed();
  }

  /** @param {string} type @param {Message} [fields] */
  command(type, fields = {}) {
    return this.#inTurn(() => this.#send(type, fields));
  }

  /** Arming or forcing turns this page to the captures that follow. @param {"arm" | "forceTrigger"} type */
  fire(type) {
    return this.#inTurn(async () => {
      const before = this.status?.lastCapture;
      await this.#send(type, {});
      this.app.navigation.showCaptures(before);
      this.app.changed();
    });
  }

  /** @param {Message} changes In calibrated units. */
  edit(changes) {
    return this.#inTurn(async () => {
      const { catalogue } = this.app.directory;
      if (!this.status) throw new Refusal("the hub has no such trigger");
      const before = shownSettings(this.status.settings, catalogue);
      const needsRange = "signal" in changes || "kind" in changes;
      const seen = needsRange ? await this.#rangeOf(changes.signal ?? before.signal) : null;
      await this.#send("setTrigger", rawSettings(edited(before, changes, seen), catalogue));
    });
  }

  /** Of the signal's last seconds, in calibrated units. @param {string} key */
  async #rangeOf(key) {
    const { connection, directory } = this.app;
    const entry = directory.catalogue.find(key);
    if (!entry) return null;
    const held = await connection
      .ask("getExtent", { signals: [entry.hubKey], runs: true })
      .catch(ignoreRefusal);
    const run = held?.signals[entry.hubKey]?.runs.at(-1);
    if (!run) return entry.range;
    const [runKey, startNs] = [entry.hubKey + run.suffix, BigInt(run.stopNs) - toBig(10 * SECOND_NS)];
    const measured = await connection.ask("measure", { signals: [runKey], startNs }).catch(ignoreRefusal);
    const found = measured?.signals[runKey];
    const [low, high] = [found?.min, found?.max]
      .map((end) => entry.calibrated(end ?? NaN))
      .sort((a, b) => a - b);
    return low < high && Number.isFinite(high - low) ? { low, high } : entry.range;
  }

  /** @param {string} type @param {Message} fields */
  async #send(type, fields) {
    this.#adopt({
      available: true,
      ...(await this.app.connection.command(type, { name: this.name, ...fields })),
    });
  }

  /** @param {() => Promise<void>} act */
  #inTurn(act) {
    const turn = this.#queue.then(act);
    this.#queue = turn.catch(() => {}); // The caller gets the error.
    return turn;
  }

  /** @param {Message} event */
  #adopt({ triggers, available }) {
    [this.all, this.isAvailable] = [triggers, available];
    this.app.changed();
  }
}
