/** Recording, and keeping captures as shots. The hub does the writing, so it goes on if the page closes. */

import { isShort, isUnderWay, outcomeText, progressText, verdictText } from "../model/recordings.js";
import { FieldRefusal } from "../model/refusal.js";
import { clockText, dayText } from "../model/times.js";
import { printable } from "../model/units.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { button, byId, el, setPressed, setText } from "./dom.js";
import { choice, QuantityInput, textInput } from "./fields.js";
import { actionButton, attempt, setBanner, toast } from "./notices.js";
import { showRecording } from "./recording_list.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */

/** @param {App} app */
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
  byId("trigger-buttons").append(
    el("div", { className: "group last" }, badge, verdict, record, keep, keepAll),
  );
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
    verdict.className = isShort(recording) ? "warning" : "";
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
  if (!isShort(recording)) return toast(text);
  const id = "recording"; // Only the latest, since a script may make hundreds. The list marks them all.
  const actions = { "Details…": () => showRecording(app, recording), Dismiss: () => setBanner(id, null) };
  setBanner(id, { text, tone: "warning", actions });
}

/** @param {App} app */
function askToRecord(app) {
  const nowNs = BigInt(Date.now()) * 1_000_000n;
  const name = textInput(`${dayText(nowNs)}_${clockText(nowNs).replaceAll(":", "")}`);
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
