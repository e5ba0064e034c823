/** The recorder's state and its shots. The hub sends neither unasked, so they are polled. */

import { ignoreRefusal } from "../model/refusal.js";

/** @import { Connection, Message } from "./connection.js" */

const POLL_MS = 1000;
/** A question for a recorder that is away holds up the commands behind it. */
const ABSENT_POLL_MS = 5000;

export class Recorder {
  /** Null while it does not answer. @type {Message | null} */
  state = null;
  /** Newest first. Null until they have been listed. @type {Message[] | null} */
  shots = null;
  hasHistory = false;
  /** @type {number | null} */
  listedRevision = null;
  #timer = 0;

  /** @param {Connection} connection @param {() => void} changed */
  constructor(connection, changed) {
    this.connection = connection;
    this.changed = changed;
    connection.on("open", () => {
      this.listedRevision = null;
      this.#poll();
    });
  }

  /** @param {string} type @param {Message} [fields] */
  async command(type, fields = {}) {
    const reply = await this.connection.ask(type, fields);
    await this.#poll();
    return reply;
  }

  async #poll() {
    let state = await this.connection.ask("getRecorder").catch(ignoreRefusal);
    if (state && state.shotsRevision !== this.listedRevision) {
      state = await this.connection.ask("listShots").catch(ignoreRefusal);
      if (state) [this.shots, this.listedRevision] = [state.shots.reverse(), state.shotsRevision];
    }
    this.state = state ?? null;
    if (state) this.hasHistory = state.history.budgetBytes > 0;
    this.changed();
    clearTimeout(this.#timer);
    if (this.connection.isOpen)
      this.#timer = setTimeout(() => this.#poll(), state ? POLL_MS : ABSENT_POLL_MS);
  }
}
