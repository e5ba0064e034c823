/** What the page says of a recording, and how a query names one. */

import { durationText, SECOND_NS } from "./times.js";
import { countText, printable, sizeText } from "./units.js";

/** @import { Message } from "../hub/connection.js" */

/** Before a recording's name, wherever a shot's name may stand. */
export const RECORDING_PREFIX = "recordings/";
const MAX_TOLD_NOTES = 2;

/** @param {{ name: string }} overlay */
export function isRecording({ name }) {
  return name.startsWith(RECORDING_PREFIX);
}

/** @param {Message | null | undefined} recording */
export function isUnderWay(recording) {
  return recording?.state === "recording" || recording?.state === "finishing";
}

/** @param {Message} recording One that has ended. */
export function isShort({ state, notes }) {
  return state === "failed" || notes.length > 0;
}

/** Such as `12 s, 3.1 MiB`. @param {Message} recording */
export function extentText({ startNs, stopNs, sizeBytes }) {
  const length = stopNs ? `${durationText(Number(BigInt(stopNs) - BigInt(startNs)))}, ` : "";
  return length + sizeText(sizeBytes);
}

/** The badge while it is under way. @param {Message} recording */
export function progressText({ state, startNs, sizeBytes, missedSamples }) {
  const lengthS = Math.max(Math.floor((Date.now() - Number(startNs) / 1e6) / 1000), 0);
  const length =
    state === "finishing"
      ? "finishing"
      : `${Math.floor(lengthS / 60)}:${String(lengthS % 60).padStart(2, "0")}`;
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
  const more = notes.length > MAX_TOLD_NOTES ? [`and ${countText(notes.length - MAX_TOLD_NOTES)} more`] : [];
  const lacks = [...notes.slice(0, MAX_TOLD_NOTES), ...more].join("; ");
  if (state === "failed") return printable(`Recording ${name} failed: ${lacks}`);
  const plannedNs = before?.id === recording.id && before?.stopNs ? BigInt(before.stopNs) : 0n;
  const isEarly = stopNs && plannedNs - BigInt(stopNs) > SECOND_NS;
  const early = isEarly
    ? `, stopped before its ${durationText(Number(plannedNs - BigInt(startNs)))} were up`
    : "";
  const verdict = lacks ? `It is incomplete: ${lacks}` : "It has every sample that arrived.";
  return printable(`Recorded ${name} (${extentText(recording)})${early}. ${verdict}`);
}
