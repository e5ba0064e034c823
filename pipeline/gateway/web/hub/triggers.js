/** The hub's triggers, and the commands for the one that this page has chosen. */

import { edited, rawSettings, shownSettings } from "../model/levels.js";
import { FieldRefusal, ignoreRefusal, Refusal } from "../model/refusal.js";
import { SECOND_NS, toBig } from "../model/times.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "./connection.js" */

const DEFAULT_NAME = "default";

/**
 * Takes and gives levels in calibrated units. Commands go one at a time, in the order in which they were
 * made.
 */
export class Triggers {
  /** @type {Message[]} */
  all = [];
  name = DEFAULT_NAME;
  isAvailable = false;
  /** The levels that a drag has moved, and not yet sent. @type {Message} */
  dragged = {};
  /** Told the name of the chosen trigger when someone else has removed it. @type {(name: string) => void} */
  onRemoved = () => {};
  #isCheckingChoice = false;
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
    const { navigation } = this.app;
    if (name !== this.name && navigation.showsCaptures) {
      navigation.leaveCapture();
      navigation.showCaptures();
    }
    this.name = name;
    this.app.changed();
  }

  /** With the settings that the bar shows, and none of those that are in its menu. @param {string} name */
  add(name) {
    return this.#inTurn(async () => {
      if (this.all.some((each) => each.name === name))
        throw new FieldRefusal("name", `there is a trigger ${name} already`);
      await this.#send("setTrigger", { ...this.status?.settings, qualifier: null, holdoffSec: null, name });
      this.choose(name);
    });
  }

  remove() {
    return this.#inTurn(async () => {
      await this.#send("removeTrigger", {});
      this.#returnToDefault();
    });
  }

  /** Call when the hub does not list the chosen trigger. */
  async checkChoice() {
    if (this.#isCheckingChoice) return;
    this.#isCheckingChoice = true;
    // A stored trigger may be about to be restored, and the list may be older than one that was just made.
    await Promise.resolve();
    await this.#inTurn(async () => {
      this.#adopt(await this.app.connection.ask("getTriggers"));
      if (this.status) return;
      this.onRemoved(this.name);
      this.#returnToDefault();
    }).catch(ignoreRefusal);
    this.#isCheckingChoice = false;
  }

  /** Nobody asked for the default's captures. A paused capture stays, since someone is studying it. */
  #returnToDefault() {
    const { navigation } = this.app;
    if (navigation.showsCaptures && !navigation.isPaused) navigation.leaveCapture();
    navigation.showsCaptures = false;
    this.name = DEFAULT_NAME;
    this.app.changed();
  }

  /** @param {string} type @param {Message} [fields] */
  command(type, fields = {}) {
    return this.#inTurn(() => this.#send(type, fields));
  }

  /** Arming or forcing turns this page to the captures that follow. @param {"arm" | "forceTrigger"} type */
  fire(type) {
    return this.#inTurn(async () => {
      const { lastCapture: before, stopped, locked } = this.status ?? {};
      // Or it would take one capture and stop again. A locked trigger takes no command but arming.
      if (type === "arm" && stopped && !locked) await this.#send("trigStop", { stopped: false });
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
      const settings = rawSettings(edited(before, changes, seen), catalogue);
      await this.#send("setTrigger", { ...settings, clamp: false }).catch((error) => {
        // A drag has no field to stand beside, and the hub's own message names its command.
        throw error instanceof FieldRefusal ? new FieldRefusal(error.field, error.problem) : error;
      });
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
    return entry.calibratedRange([found?.min ?? NaN, found?.max ?? NaN]) ?? entry.range;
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
