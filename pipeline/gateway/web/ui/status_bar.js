/** What is on screen, what is under the pointer, what stands in the way, and how the sources are doing. */

import { sourceTitle } from "../hub/directory.js";
import { durationText, momentText, showsClock } from "../model/times.js";
import { countText, printable, quantityText } from "../model/units.js";
import { button, byId, el, setText } from "./dom.js";
import { showStatistics } from "./statistics.js";

/** @import { App } from "../app.js" */

const HINT = matchMedia("(pointer: coarse)").matches
  ? "Pinch: zoom   Drag: pan"
  : "Wheel: zoom   Drag: pan   Right-click: menu   F1: help";
/** Counters that are no sign of a lost sample. */
const HARMLESS = new Set([
  ...["reordered_updates", "restarts", "wild_stamps", "stamped_by_arrival", "config_changes", "reconnects"],
  ...["repeated_updates", "repeated_fragments", "before_config"],
]);

/** @param {App} app */
export function addStatusBar(app) {
  const [mode, pointer, notes] = ["mode", "pointer", "notes"].map((id) => el("span", { id }));
  const [health, loss] = [el("span", { id: "health" }), el("span", { id: "loss" })];
  const statistics = button("", () => showStatistics(app), "Source statistics");
  statistics.append(health, loss);
  byId("status-bar").append(mode, pointer, notes, statistics);
  app.onDraw(() => {
    setText(mode, modeText(app));
    mode.className = mode.textContent === "LIVE" ? "good" : "warning";
    setText(pointer, app.pointerText || HINT);
  });
  app.onChange(() => {
    setText(notes, notesOf(app).map(printable).join("; "));
    notes.title = notes.textContent ?? "";
    const { sources, stats } = app.directory;
    const reports = Object.values(stats).flatMap((each) => each ?? []);
    const total = (/** @type {string} */ name) => reports.reduce((sum, each) => sum + Number(each[name]), 0);
    const connected = sources.filter(({ state }) => state === "connected").length;
    const count = `${connected < sources.length ? `${connected} of ` : ""}${countText(sources.length, "source")}`;
    setText(health, `${count} · ${quantityText(total("samplesPerSec"), "S/s", 3)}`);
    health.className = connected < sources.length ? "warning" : "";
    const discards = reports
      .flatMap(({ counters }) => Object.entries(counters))
      .filter(([name]) => !HARMLESS.has(name));
    const dropped = discards.reduce((sum, [, each]) => sum + Number(each), 0);
    setText(loss, `${countText(total("totalLost"))} lost${dropped ? `, ${countText(dropped)} dropped` : ""}`);
    loss.className = total("totalLost") || dropped ? "lost" : "";
  });
}

/** @param {App} app */
export function modeText({ navigation, connection }) {
  const { timeline, range } = navigation.shared;
  if (timeline.isLive) return connection.isOpen ? "LIVE" : "NOT CONNECTED";
  if (timeline.hasOnlyShots) return "SHOTS";
  if (showsClock(range, timeline.originNs)) return `HISTORY ${momentText(range.startNs)}`;
  const cause = navigation.capture?.cause ?? "signal";
  const mode = navigation.isPaused ? "PAUSED" : timeline.capture ? "CAPTURE" : "HELD";
  return `${mode} ${momentText(timeline.originNs, 3)}${cause === "signal" ? "" : ` (${cause})`}`;
}

/**
 * One for each cause and set of signals, however many gaps there are.
 * @param {Record<string, any>[]} missing @param {(id: string) => string} title
 */
function lackNotes(missing, title) {
  /** @type {Map<string, number>} */
  const totalsNs = new Map();
  for (const { sourceId, startNs, stopNs, cause, signals = [], lackingNs } of missing) {
    const names = signals.slice(0, 3).join(", ") + (signals.length > 3 ? " and more" : "");
    const subject = `${title(sourceId)}${names && `: ${names}`} (${cause})`;
    const lengthNs = Number(lackingNs || BigInt(stopNs) - BigInt(startNs));
    totalsNs.set(subject, (totalsNs.get(subject) ?? 0) + lengthNs);
  }
  return [...totalsNs].map(
    ([subject, totalNs]) => `the capture lacks ${durationText(totalNs)} of ${subject}`,
  );
}

/** @param {App} app @returns {string[]} */
function notesOf({ navigation, directory, triggers, feed, recorder }) {
  const { missing = [], summariesOnly = [] } = navigation.capture ?? {};
  const title = (/** @type {string} */ id) =>
    sourceTitle(directory.sources.find((each) => each.id === id) ?? { id });
  const { state = "idle", notes = [] } = triggers.status ?? {};
  const recording = recorder.state?.recording;
  return [
    ...lackNotes(missing, title),
    ...summariesOnly.map((/** @type {string} */ id) => `the capture has only the extremes of ${title(id)}`),
    ...(state === "idle" ? [] : notes),
    ...feed.holdNotes,
    ...(recording?.state === "failed" ? recording.notes : []),
    ...(recorder.state?.warnings ?? []),
  ];
}
