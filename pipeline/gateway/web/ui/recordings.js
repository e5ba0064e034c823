/**
 * Making recordings and keeping captures, and the list of recordings.
 *
 * The hub does the writing, so it goes on if the page closes. A recording that is opened takes the panes, as
 * a shot alone does.
 */

import {
  extentText,
  isIncomplete,
  isRecording,
  isUnderWay,
  outcomeText,
  progressText,
  RECORDING_PREFIX,
  verdictText,
} from "../hub/recorder.js";
import { show } from "../model/layout.js";
import { FieldRefusal, Refusal } from "../model/refusal.js";
import { clockText, dayText, momentText, nowNs, shortMomentText } from "../model/times.js";
import { countText, printable } from "../model/units.js";
import { withTimeSignals } from "../panes/kinds.js";
import { button, byId, div, el, rebuild, setPressed, setText, span } from "./dom.js";
import { choice, QuantityInput, textInput } from "./fields.js";
import { actionButton, attempt, formRow, hint, moreButton, openDialog, setBanner, toast } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Overlay } from "../hub/overlays.js" */
/** @import { Panel } from "./panels.js" */

const MAX_ROWS = 200;

/** Record, Keep and Keep all, beside the trigger's buttons. @param {App} app */
export function addRecorderBar(app) {
  const { recorder, triggers, navigation } = app;
  recorder.onEnded = (recording, before) => announce(app, recording, before);
  const keepsAll = () => recorder.state?.keeping.includes(triggers.name) ?? false;
  const badge = el("span", { id: "recording" });
  const verdict = toggleButton("", () => recorder.recording && showRecording(app, recorder.recording));
  verdict.id = "recorded";
  const record = toggleButton("Record…", () =>
    isUnderWay(recorder.recording) ? recorder.command("stopRecording") : askToRecord(app),
  );
  const keepCapture = async () => {
    // Numbers begin again when the hub restarts, so the time says which capture is meant.
    const { name, number, trigNs } = navigation.capture ?? {};
    const { shots } = await recorder.command("keepShot", { trigger: name, captureNumber: number, trigNs });
    toast(`Kept as shot ${shots[0].name}`);
  };
  const keep = actionButton("Keep", keepCapture, "Keep the capture on screen as a shot");
  const toggleKeeping = () =>
    recorder.command("keepAllShots", { trigger: triggers.name, enabled: !keepsAll() });
  const keepAll = toggleButton("Keep all", toggleKeeping, "Keep each capture of this trigger as a shot");
  byId("trigger-buttons").append(div("group last", badge, verdict, record, keep, keepAll));
  app.onChange(() => {
    const { recording } = recorder;
    record.disabled = keepAll.disabled = !app.mayChange || !recorder.state;
    keep.disabled = record.disabled || !navigation.capture;
    setText(record, isUnderWay(recording) ? "Stop recording" : "Record…");
    setPressed(keepAll, keepsAll());
    badge.hidden = !isUnderWay(recording);
    verdict.hidden = !recording || !badge.hidden;
    if (!recording) return;
    setText(badge, recorder.state ? progressText(recording) : "REC: the recorder is not answering");
    setText(verdict, verdictText(recording));
    verdict.className = isIncomplete(recording) ? "warning" : "";
    verdict.title = outcomeText(recording);
    badge.title = [recording.name, ...recording.notes].map(printable).join("\n");
  });
}

/**
 * A button that does the opposite when clicked again, so it takes a double click for one click.
 * @param {string} text @param {() => unknown} act @param {string} [title]
 */
function toggleButton(text, act, title) {
  return button(text, ({ detail }) => detail > 1 || attempt(act), title);
}

/**
 * A shortfall stays on screen until it is dismissed, since nobody may be looking.
 * @param {App} app @param {Message} recording @param {Message} [before]
 */
function announce(app, recording, before) {
  const text = outcomeText(recording, before);
  if (!isIncomplete(recording)) return toast(text);
  const id = "recording"; // Only the latest, since a script may make hundreds. The list marks them all.
  const actions = { "Details…": () => showRecording(app, recording), Dismiss: () => setBanner(id, null) };
  setBanner(id, { text, tone: "warning", actions });
}

/** @param {App} app */
function askToRecord(app) {
  const startNs = nowNs();
  const name = textInput(`${dayText(startNs)}_${clockText(startNs).replaceAll(":", "")}`);
  const which = choice("all", [
    ["all", "All"],
    ["shown", "Those in the panes"],
  ]);
  const duration = new QuantityInput("", { unit: "s", blank: "Until Stop recording" });
  const preRoll = new QuantityInput("", { unit: "s", blank: "None" });
  return openDialog({
    title: "Record",
    body: [
      formRow("New folder", name, "name"),
      formRow("Signals", which, "signals"),
      formRow("Duration", duration, "durationSec"),
      formRow("Pre-roll", preRoll, "preRollSec"),
      hint("The hub writes it among its recordings. Times are such as 30 s, 5 min or 2 h."),
    ],
    action: "Record",
    accept: () => {
      const entries = app.layout.panes.flatMap((pane) =>
        pane.plots.flatMap(({ key }) => app.directory.catalogue.find(key) ?? []),
      );
      const signals =
        which.value === "all"
          ? null
          : [...new Set(entries.map(({ info }) => `${info.sourceId}:${info.name}`))];
      if (signals?.length === 0)
        throw new FieldRefusal("signals", "the panes show none of the hub's signals");
      const times = { durationSec: duration.value(), preRollSec: preRoll.value() };
      return app.recorder.command("startRecording", { name: name.value.trim(), signals, ...times });
    },
  });
}

/** Beneath the shots, and under their filter. @param {App} app @param {Panel} panel @param {HTMLInputElement} filter */
export function addRecordingList(app, panel, filter) {
  const { recorder, overlays, navigation } = app;
  const [heading, list] = [el("h3"), el("div", { className: "rows", id: "recordings" })];
  panel.element.append(heading, list);
  app.onChange(() => {
    recorder.wantRecordings(panel.isOpen || overlays.loaded.some(isRecording));
    const { recordings } = recorder;
    heading.hidden = list.hidden = !recordings.length;
    const wanted = filter.value.trim().toLowerCase();
    const matches = recordings.filter(({ name }) => name.toLowerCase().includes(wanted));
    const shown = panel.isOpen ? matches.slice(0, MAX_ROWS) : [];
    rebuild(heading, recordings.length, () => [`Recordings (${countText(recordings.length)})`]);
    const rows = shown.map(({ name, state, notes }) => [name, state, notes.length]);
    rebuild(list, [rows, matches.length], () => [
      ...shown.map((recording) => recordingRow(app, recording)),
      matches.length > MAX_ROWS && hint(`${countText(matches.length - MAX_ROWS)} older: filter to see them.`),
      !matches.length && hint("No recording matches."),
    ]);
  });
  // It has no trigger instant, so it has no place on a capture or on the live view.
  app.onDraw(() => navigation.shared.timeline.hasOnlyShots || overlays.remove(isRecording));
}

/** @param {App} app @param {Message} recording From the list, or from the recorder's state. */
async function openRecording(app, { id, name }) {
  const { recorder, overlays, layout } = app;
  await recorder.listRecordings();
  const listed = recorder.recordings.find((each) => (id ? each.id === id : each.name === name));
  if (!listed) throw new Refusal(`recording ${printable(name)} has been moved or deleted`);
  await overlays.open(RECORDING_PREFIX + listed.name);
  const [opened] = overlays.loaded;
  const isShown = withTimeSignals(layout.panes).some(({ plots }) =>
    plots.some(({ key }) => opened.catalogue.find(key)),
  );
  if (!isShown) chooseSignals(app, opened);
}

/** All that it lacks, and the way to open it. @param {App} app @param {Message} recording */
export function showRecording(app, recording) {
  const { name, path, startNs, notes, state } = recording;
  const verdict = state === "failed" ? "It failed." : "It is incomplete.";
  const facts = `${momentText(BigInt(startNs))}, ${extentText(recording)}.`;
  return openDialog({
    title: `Recording ${printable(name)}`,
    body: [
      el("p", {}, isIncomplete(recording) ? `${facts} ${verdict}` : outcomeText(recording)),
      ...notes.map((/** @type {string} */ note) => el("p", { className: "warning" }, printable(note))),
      path && hint(printable(path)),
    ],
    action: "Open",
    accept: () => openRecording(app, recording),
  });
}

/** The list of signals is the live hub's, which may have none of these. @param {App} app @param {Overlay} overlay */
export function chooseSignals(app, { name, catalogue }) {
  const filter = textInput("", "Filter signals");
  const choices = div("group");
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    const matches = catalogue.entries.filter(
      (entry) => !entry.isVector && entry.key.toLowerCase().includes(wanted),
    );
    const buttons = matches.slice(0, MAX_ROWS).map((entry) =>
      actionButton(printable(entry.key), () => {
        app.selected = show(app.layout, entry, app.selected);
      }),
    );
    choices.replaceChildren(...buttons);
  };
  filter.dispatchEvent(new Event("input"));
  return openDialog({
    title: `Signals of ${printable(name.slice(RECORDING_PREFIX.length))}`,
    body: [filter, choices, hint("Click one to show it in the selected pane.")],
  });
}

/** @param {App} app @param {Message} recording */
function recordingRow(app, recording) {
  const { name, state, notes, startNs } = recording;
  const isDisabled = isUnderWay(recording);
  const open = () => openRecording(app, recording);
  const more = moreButton(`Menu of recording ${printable(name)}`, () => [
    { text: "Open", isDisabled, act: open },
    {
      text: isIncomplete(recording) ? "What it lacks…" : "Details…",
      isDisabled,
      act: () => showRecording(app, recording),
    },
  ]);
  const when = momentText(BigInt(startNs));
  const marks = isIncomplete(recording) ? (state === "failed" ? "⚠ failed" : "⚠") : "";
  const texts = el(
    "div",
    { title: [when, ...notes].map(printable).join("\n"), ondblclick: () => attempt(open) },
    el("p", {}, el("b", { className: "name" }, printable(name), span("marks", marks))),
    el(
      "p",
      {},
      span("dim", shortMomentText(BigInt(startNs))),
      span("value", isDisabled ? "under way" : extentText(recording)),
    ),
  );
  return div("shot", texts, more);
}
