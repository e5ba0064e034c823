/** The recorder's state and its shots and its recordings. The hub sends none unasked, so they are polled. */

import { isUnderWay } from "../model/recordings.js";
import { ignoreRefusal } from "../model/refusal.js";

/** @import { Connection, Message } from "./connection.js" */

const POLL_MS = 1000;
/** A question for a recorder that is away holds up the commands behind it. */
const ABSENT_POLL_MS = 5000;
/** Recordings are folders that a user may move, so the hub cannot tell when their list changes. */
const RELIST_MS = 5000;

export class Recorder {
  /** Null while it does not answer. @type {Message | null} */
  state = null;
  /** Newest first. Null until they have been listed. @type {Message[] | null} */
  shots = null;
  /** Newest first, as they were last listed. @type {Message[]} */
  recordings = [];
  /** The one under way, or else the last. It stands while the recorder is away. @type {Message | null} */
  recording = null;
  /** Told of each recording that ends, and how it was before. @type {(ended: Message, before?: Message) => void} */
  onEnded = () => {};
  hasHistory = false;
  /** @type {number | null} */
  listedRevision = null;
  #timer = 0;
  #hasHeard = false;
  #wantsRecordings = false;
  #relistMs = 0;
  /** The recording before it was stopped, when its stop was still the planned one. @type {Message | undefined} */
  #planned;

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

  /** @param {boolean} isWanted Whether their list is on screen. */
  wantRecordings(isWanted) {
    const isNew = isWanted && !this.#wantsRecordings;
    this.#wantsRecordings = isWanted;
    if (isNew) this.listRecordings().catch(ignoreRefusal);
  }

  async listRecordings() {
    this.recordings = (await this.connection.ask("listRecordings")).recordings.reverse();
    this.#relistMs = performance.now() + RELIST_MS;
    this.changed();
  }

  /** Between two polls one may end, and another begin and end too. @param {Message | null} newest */
  async #follow(newest) {
    const [before, hadHeard] = [this.recording, this.#hasHeard];
    [this.recording, this.#hasHeard] = [newest, true];
    const isSame = before?.id === newest?.id;
    if (!hadHeard || (isSame && isUnderWay(before) === isUnderWay(newest))) return;
    this.#relistMs = 0;
    if (before && isUnderWay(before) && !isSame) {
      await this.listRecordings().catch(ignoreRefusal);
      const gone = { ...before, state: "failed", stopNs: null, notes: ["its folder has gone"] };
      this.onEnded(this.recordings.find(({ id }) => id === before.id) ?? gone, this.#planned);
    }
    if (newest && !isUnderWay(newest)) this.onEnded(newest, this.#planned);
  }

  async #poll() {
    let state = await this.connection.ask("getRecorder").catch(ignoreRefusal);
    if (state && state.shotsRevision !== this.listedRevision) {
      state = await this.connection.ask("listShots").catch(ignoreRefusal);
      if (state) [this.shots, this.listedRevision] = [state.shots.reverse(), state.shotsRevision];
    }
    this.state = state ?? null;
    if (state) this.hasHistory = state.history.budgetBytes > 0;
    if (state) await this.#follow(state.recording);
    if (state?.recording?.state === "recording") this.#planned = state.recording;
    this.changed();
    if (state && this.#wantsRecordings && performance.now() >= this.#relistMs)
      await this.listRecordings().catch(ignoreRefusal);
    clearTimeout(this.#timer);
    if (this.connection.isOpen)
      this.#timer = setTimeout(() => this.#poll(), state ? POLL_MS : ABSENT_POLL_MS);
  }
}
