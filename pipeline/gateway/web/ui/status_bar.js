/** What is on screen, what is under the pointer, what stands in the way, and how the sources are doing. */

import { conditionOf, liveness, sourceTitle } from "../hub/directory.js";
import { durationText, momentText, showsClock } from "../model/times.js";
import { countText, printable, quantityText } from "../model/units.js";
import { button, byId, el, setText } from "./dom.js";
import { toast } from "./popups.js";
import { showStatistics } from "./sources.js";

/** @import { App } from "../app.js" */

const HINT = matchMedia("(pointer: coarse)").matches
  ? "Pinch: zoom   Drag: pan"
  : "Wheel: zoom   Drag: pan   Right-click: menu   F1: help";

/** @param {App} app */
export function addStatusBar(app) {
  const [mode, pointer, notes] = ["mode", "pointer", "notes"].map((id) => el("span", { id }));
  const [health, loss] = [el("span", { id: "health" }), el("span", { id: "loss" })];
  const statistics = button("", () => showStatistics(app), "Source statistics");
  statistics.append(health, loss);
  byId("status-bar").append(mode, pointer, notes, statistics);
  app.onDraw(() => {
    const { name, detail } = viewMode(app);
    setText(mode, detail ? `${name} ${detail}` : name);
    mode.className = app.navigation.shared.timeline.isLive && liveness(app).isFresh ? "good" : "warning";
    setText(pointer, app.pointerText || HINT);
  });
  addHoldNotice(app);
  app.onChange(() => {
    setText(notes, notesOf(app).map(printable).join("; "));
    notes.title = notes.textContent ?? "";
    const { text, isWell } = healthOf(app);
    setText(health, text);
    health.className = isWell ? "" : "warning";
    const [lost, discarded] = [total(app, "totalLost"), total(app, "totalDiscarded")];
    const discards = discarded ? `, ${countText(discarded, "datagram")} discarded` : "";
    setText(loss, `${countText(lost, "update")} lost${discards}`);
    loss.className = lost || discarded ? "lost" : "";
  });
}

/** Over all sources. @param {App} app @param {string} name A field of their statistics. */
function total({ directory }, name) {
  return Object.values(directory.stats).reduce((sum, each) => sum + Number(each?.[name] ?? 0), 0);
}

/** @param {App} app */
function healthOf(app) {
  const { connection, directory } = app;
  if (connection.state === "connecting") return { text: "Connecting", isWell: true };
  if (!connection.isAnswering) return { text: "The hub is not answering", isWell: false };
  if (connection.silence) return { text: "The link is busy", isWell: false };
  const conditions = directory.sources.map(({ id }) => conditionOf(app, id));
  if (conditions.includes("unknown"))
    return { text: "The hub's control process is not answering", isWell: false };
  const [sending, idle] = ["connected", "idle"].map(
    (one) => conditions.filter((each) => each === one).length,
  );
  const share = sending + idle < conditions.length ? `${sending + idle} of ` : "";
  const parts = [
    share + countText(conditions.length, "source"),
    idle && `${idle} idle`,
    quantityText(total(app, "samplesPerSec"), "S/s", 3),
  ];
  return { text: parts.filter(Boolean).join(" · "), isWell: sending === conditions.length };
}

/** What the shared axis shows, such as `PAUSED`, and when that was. @param {App} app */
export function viewMode(app) {
  const { navigation, overlays } = app;
  const { timeline, range } = navigation.shared;
  if (timeline.isLive) return { name: liveness(app).text };
  if (timeline.hasOnlyShots)
    return overlays.recordingName
      ? { name: "RECORDED", detail: momentText(timeline.originNs) }
      : { name: "SHOTS" };
  if (showsClock(range, timeline.originNs)) return { name: "HISTORY", detail: momentText(range.startNs) };
  const cause = navigation.capture?.cause ?? "signal";
  const name = navigation.isPaused ? "PAUSED" : timeline.capture ? "CAPTURE" : "HELD";
  const atNs = timeline.capture ? timeline.originNs : timeline.stopNs;
  return { name, detail: `${momentText(atNs, 3)}${cause === "signal" ? "" : ` (${cause})`}` };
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
    ...feed.holds.notes,
    ...lackNotes(missing, title),
    ...summariesOnly.map((/** @type {string} */ id) => `the capture has only the extremes of ${title(id)}`),
    ...(state === "idle" ? [] : notes),
    ...(recording?.state === "failed" ? recording.notes : []),
    ...(recorder.state?.warnings ?? []),
  ];
}

/**
 * A view that the hub cannot keep looks like any other until its samples have gone, so a toast says so once, as the
 * trouble begins.
 * @param {App} app
 */
function addHoldNotice(app) {
  let hadNotes = false;
  app.onChange(() => {
    const notes = app.feed.holds.notes;
    if (notes.length && !hadNotes) toast(`Not all of this view can be kept. ${printable(notes[0])}`, "error");
    hadNotes = notes.length > 0;
  });
}
