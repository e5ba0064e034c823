/** The hub's recorder with its shots and recordings, and what the page says of a recording. */

import { ignoreRefusal } from "../model/refusal.js";
import { durationText, elapsedText, nowNs, SECOND_NS } from "../model/times.js";
import { countText, printable, sizeText } from "../model/units.js";

/** @import { Connection, Message } from "./connection.js" */

const POLL_MS = 1000;
/** A question for a recorder that is away holds up the commands behind it. */
const ABSENT_POLL_MS = 5000;
/** Recordings are folders that a user may move, so the hub cannot tell when their list changes. */
const RELIST_MS = 5000;
/** Before a recording's name, wherever a shot's name may stand. */
export const RECORDING_PREFIX = "recordings/";
const MAX_SHOWN_NOTES = 2;

/**
 * The recorder's state, its shots and its recordings. The hub sends none of them unasked, so they are polled.
 */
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

/** @param {{ name: string }} overlay */
export function isRecording({ name }) {
  return name.startsWith(RECORDING_PREFIX);
}

/** @param {Message | null | undefined} recording */
export function isUnderWay(recording) {
  return recording?.state === "recording" || recording?.state === "finishing";
}

/** @param {Message} recording One that has ended. */
export function isIncomplete({ state, notes }) {
  return state === "failed" || notes.length > 0;
}

/** Such as `12 s, 3.1 MiB`. @param {Message} recording */
export function extentText({ startNs, stopNs, sizeBytes }) {
  const length = stopNs ? `${durationText(Number(BigInt(stopNs) - BigInt(startNs)))}, ` : "";
  return length + sizeText(sizeBytes);
}

/** The badge while it is under way. @param {Message} recording */
export function progressText({ state, startNs, sizeBytes, missedSamples }) {
  const length = state === "finishing" ? "finishing" : elapsedText(Number(nowNs() - BigInt(startNs)));
  return `● REC ${length} · ${sizeText(sizeBytes)}${missedSamples ? ` · ${countText(missedSamples)} missed` : ""}`;
}

/** The badge once it has ended. @param {Message} recording */
export function verdictText({ name, state, notes }) {
  if (state === "failed") return `⚠ Failed: ${printable(name)}`;
  return `${notes.length ? "⚠ Incomplete:" : "Recorded"} ${printable(name)}`;
}

/**
 * Its name, its length and what it lacks.
 * @param {Message} recording @param {Message} [before] As it was while under way, with any stop that was planned.
 */
export function outcomeText(recording, before) {
  const { name, state, notes, startNs, stopNs } = recording;
  const more =
    notes.length > MAX_SHOWN_NOTES ? [`and ${countText(notes.length - MAX_SHOWN_NOTES)} more`] : [];
  const lacks = [...notes.slice(0, MAX_SHOWN_NOTES), ...more].join("; ");
  if (state === "failed") return printable(`Recording ${name} failed: ${lacks}`);
  const plannedNs = before?.id === recording.id && before?.stopNs ? BigInt(before.stopNs) : 0n;
  const isEarly = stopNs && plannedNs - BigInt(stopNs) > SECOND_NS;
  const early = isEarly
    ? `, stopped before its ${durationText(Number(plannedNs - BigInt(startNs)))} were up`
    : "";
  const verdict = lacks ? `It is incomplete: ${lacks}` : "It has every sample that arrived.";
  return printable(`Recorded ${name} (${extentText(recording)})${early}. ${verdict}`);
}
