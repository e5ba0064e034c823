/** The shots that the hub has kept, and the bar of those that are overlaid. */

import { isRecording } from "../hub/recorder.js";
import { momentText, shortMomentText } from "../model/times.js";
import { countText, printable, sizeText } from "../model/units.js";
import { button, byId, div, el, iconButton, rebuild, setPressed, setText, span } from "./dom.js";
import { textInput } from "./fields.js";
import { Panel } from "./panels.js";
import { attempt, confirmDialog, formRow, hint, moreButton, openDialog } from "./popups.js";
import { addRecordingList, chooseSignals, showRecording } from "./recordings.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Overlay } from "../hub/overlays.js" */

const MAX_ROWS = 200;

/** @param {App} app */
export function addShotList(app) {
  const { recorder, overlays } = app;
  const panel = new Panel(app, { id: "shots", title: "Shots", side: "left" });
  const filter = el("input", { type: "search", "aria-label": "Filter shots", oninput: () => app.changed() });
  const list = div("rows");
  panel.element.append(filter, list);
  panel.button.title = "Shots and recordings";
  addRecordingList(app, panel, filter);
  let listed = recorder.shots;
  app.onChange(() => {
    const { shots, state } = recorder;
    if (shots !== listed)
      overlays.remove((each) => !isRecording(each) && !shots?.some(({ name }) => name === each.name));
    listed = shots;
    setText(panel.button, shots?.length ? `Shots (${shots.length})` : "Shots");
    filter.placeholder = state?.shotCount
      ? `Filter ${countText(state.shotCount, "shot")} · ${sizeText(state.shotsBytes)}`
      : "Filter shots";
    const ticked = overlays.loaded.map(({ name }) => name);
    const shown = [recorder.listedRevision, state === null, filter.value, ticked, app.theme.isLight];
    rebuild(list, panel.isOpen && shown, () => shotRows(app, filter.value.trim().toLowerCase()));
  });
  addOverlayBar(app);
}

/** @param {App} app @param {string} wanted What the filter has, in lower case. */
function shotRows(app, wanted) {
  const { shots, state } = app.recorder;
  const matches = (shots ?? []).filter(({ name, label }) =>
    `${name} ${label}`.toLowerCase().includes(wanted),
  );
  const absence = wanted ? "No shot matches." : "No shots yet. Keep saves the capture on screen.";
  return [
    ...matches.slice(0, MAX_ROWS).map((shot) => shotRow(app, shot)),
    matches.length > MAX_ROWS && hint(`${countText(matches.length - MAX_ROWS)} older: filter to see them.`),
    hint(matches.length ? "Tick shots to overlay them." : state ? absence : "The recorder is not answering."),
  ];
}

/** @param {App} app @param {Message} shot */
function shotRow(app, shot) {
  const { overlays, recorder } = app;
  const { name, label, pinned, notes, state } = shot;
  const overlay = overlays.find(name);
  const tick = el("input", {
    type: "checkbox",
    checked: Boolean(overlay),
    disabled: state !== "kept",
    "aria-label": `Overlay ${name}`,
  });
  tick.style.accentColor = overlay ? app.theme.shots[overlay.colourNumber] : "";
  tick.onchange = async () => {
    await attempt(() => (tick.checked ? overlays.add(name) : overlays.remove((each) => each.name === name)));
    tick.checked = Boolean(overlays.find(name));
  };
  const remove = () =>
    confirmDialog(`Delete shot ${name}?`, "Its samples are deleted from the hub's disk.", "Delete", () =>
      recorder.command("deleteShot", { shot: name }),
    );
  const more = moreButton(`Menu of shot ${name}`, () => [
    { text: "Open", isDisabled: state !== "kept", act: () => overlays.open(name) },
    notes.length > 0 && {
      text: "What it lacks…",
      act: () => openDialog({ title: `Shot ${name}`, body: notes.map(hint) }),
    },
    { text: "Label…", isDisabled: !app.mayChange, act: () => editLabel(app, shot) },
    {
      text: "Pinned",
      isChecked: pinned,
      isDisabled: !app.mayChange,
      act: () => recorder.command("changeShot", { shot: name, pinned: !pinned }),
    },
    { text: "Delete…", isDisabled: !app.mayChange || pinned, act: remove },
  ]);
  const marks = [notes.length && "⚠", pinned && "pinned", state !== "kept" && state]
    .filter(Boolean)
    .join(" ");
  const when = momentText(BigInt(shot.capture.trigNs));
  const texts = el(
    "div",
    {
      title: [when, label, ...notes].map(printable).join("\n"),
      ondblclick: () => attempt(() => overlays.open(name)),
    },
    el(
      "p",
      {},
      el("b", { className: "name" }, name, span("marks", marks)),
      span("value", shortMomentText(BigInt(shot.capture.trigNs))),
    ),
    el("p", {}, span("name", printable(label)), span("value", sizeText(shot.sizeBytes))),
  );
  return div("shot", tick, texts, more);
}

/** @param {App} app @param {Message} shot */
function editLabel({ recorder }, { name, label }) {
  const input = textInput(label);
  const accept = () => recorder.command("changeShot", { shot: name, label: input.value.trim() });
  return openDialog({
    title: `Shot ${name}`,
    body: [formRow("Label", input, "label")],
    action: "Apply",
    accept,
  });
}

/** @param {App} app @param {HTMLElement} element @param {Overlay} opened */
function showOpenRecording(app, element, opened) {
  const name = app.overlays.recordingName;
  const listed = app.recorder.recordings.find((each) => each.name === name);
  rebuild(element, [name, listed?.notes.length], () => [
    el("b", {}, `Recording ${printable(name)}`),
    listed?.notes.length > 0 && button("⚠ What it lacks…", () => listed && showRecording(app, listed)),
    button("Its signals…", () => chooseSignals(app, opened)),
    button("Close the recording", () => app.overlays.remove(isRecording)),
  ]);
}

/** @param {App} app */
function addOverlayBar(app) {
  const { overlays, navigation, recorder } = app;
  const alone = button("Shots alone", () => overlays.showAlone());
  const beside = button("With the current capture", () => app.edit(() => navigation.showCaptures()));
  const chips = div("group");
  const bar = byId("overlay-bar");
  const clear = button("Clear", () => overlays.remove(() => true));
  const forShots = div("group", alone, beside, clear);
  const forRecording = div("group");
  bar.append(forShots, forRecording, chips);
  app.onChange(() => {
    bar.hidden = !overlays.loaded.length;
    const opened = overlays.loaded.find(isRecording);
    forShots.hidden = chips.hidden = Boolean(opened);
    forRecording.hidden = !opened;
    if (opened) showOpenRecording(app, forRecording, opened);
    setPressed(alone, navigation.shared.timeline.hasOnlyShots);
    setPressed(beside, navigation.showsCaptures);
    const shown = overlays.loaded.map(({ name, colourNumber }) => {
      const label = recorder.shots?.find((shot) => shot.name === name)?.label;
      return {
        name,
        text: label ? `${name} · ${printable(label)}` : name,
        colour: app.theme.shots[colourNumber],
      };
    });
    rebuild(chips, shown, () =>
      shown.map(({ name, text, colour }) => {
        const remove = iconButton("×", `Stop overlaying ${name}`, () =>
          overlays.remove((each) => each.name === name),
        );
        const chip = span("chip", span("name", text), remove);
        chip.style.color = colour;
        return chip;
      }),
    );
  });
}
