/** Recording, and keeping captures as shots. The hub does the writing, so it goes on if the page closes. */

import { Refusal } from "../model/refusal.js";
import { clockText, dayText } from "../model/times.js";
import { parseNumber } from "../model/typed.js";
import { countText, printable, sizeText } from "../model/units.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { byId, el, setPressed, setText } from "./dom.js";
import { choice, textInput } from "./fields.js";
import { actionButton, toast } from "./notices.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */

/** @param {App} app */
export function addRecorderBar(app) {
  const { recorder, triggers, navigation } = app;
  const isRecording = () => recorder.state?.recording?.state === "recording";
  const keepsAll = () => recorder.state?.keeping.includes(triggers.name) ?? false;
  const badge = el("span", { id: "recording" });
  const record = actionButton("Record…", () =>
    isRecording() ? recorder.command("stopRecording") : askToRecord(app),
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
  const keepAll = actionButton("Keep all", toggleKeeping, "Keep each capture of this trigger as a shot");
  byId("trigger-buttons").append(el("div", { className: "group last" }, badge, record, keep, keepAll));
  app.onChange(() => {
    const { recording } = recorder.state ?? {};
    record.disabled = keepAll.disabled = !app.mayChange || !recorder.state;
    keep.disabled = record.disabled || !navigation.capture;
    setText(record, isRecording() ? "Stop recording" : "Record…");
    setPressed(keepAll, keepsAll());
    badge.hidden = !recording || recording.state === "finished";
    if (!recording) return;
    setText(badge, recordingText(recording));
    badge.title = [recording.name, ...recording.notes].map(printable).join("\n");
  });
}

/** @param {Message} recording */
function recordingText({ state, startNs, sizeBytes, missedSamples }) {
  if (state === "failed") return "Recording failed";
  const lengthS = Math.max(Math.floor((Date.now() - Number(startNs ?? Infinity) / 1e6) / 1000), 0);
  const length =
    state === "finishing"
      ? "finishing"
      : `${Math.floor(lengthS / 60)}:${String(lengthS % 60).padStart(2, "0")}`;
  return `● REC ${length} · ${sizeText(sizeBytes)}${missedSamples ? ` · ${countText(missedSamples)} missed` : ""}`;
}

/** @param {App} app */
function askToRecord(app) {
  const nowNs = BigInt(Date.now()) * 1_000_000n;
  const name = textInput(`${dayText(nowNs)}_${clockText(nowNs).replaceAll(":", "")}`);
  const which = choice("all", [
    ["all", "All"],
    ["shown", "Those in the panes"],
  ]);
  const [duration, preRoll] = [textInput("", "Until Stop recording"), textInput("", "None")];
  const seconds = (/** @type {HTMLInputElement} */ { value }) =>
    value.trim() ? parseNumber(value, "s") : null;
  return openDialog({
    title: "Record",
    body: [
      formRow("New folder", name),
      formRow("Signals", which),
      formRow("Duration", duration),
      formRow("Pre-roll", preRoll),
      hint("The hub writes it among its recordings. Times are such as 30 s or 2 h."),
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
      if (signals?.length === 0) throw new Refusal("the panes show none of the hub's signals");
      const times = { durationSec: seconds(duration), preRollSec: seconds(preRoll) };
      return app.recorder.command("startRecording", { name: name.value.trim(), signals, ...times });
    },
  });
}
