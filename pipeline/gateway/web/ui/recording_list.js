/** The hub's recordings, beneath its shots. One that is opened takes the panes, as a shot alone does. */

import { show } from "../model/layout.js";
import {
  extentText,
  isRecording,
  isShort,
  isUnderWay,
  outcomeText,
  RECORDING_PREFIX,
} from "../model/recordings.js";
import { Refusal } from "../model/refusal.js";
import { momentText } from "../model/times.js";
import { countText, printable } from "../model/units.js";
import { hint, openDialog } from "./dialog.js";
import { el, iconButton, rebuild } from "./dom.js";
import { textInput } from "./fields.js";
import { openMenu } from "./menu.js";
import { actionButton, attempt } from "./notices.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Overlay } from "../hub/overlays.js" */
/** @import { Panel } from "./panels.js" */

const MAX_ROWS = 200;

/** @param {App} app @param {Panel} panel @param {HTMLInputElement} filter */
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
    rebuild(
      list,
      [shown.map(({ name, state, notes }) => [name, state, notes.length]), matches.length],
      () => [
        ...shown.map((recording) => recordingRow(app, recording)),
        matches.length > MAX_ROWS &&
          hint(`${countText(matches.length - MAX_ROWS)} older: filter to see them.`),
        !matches.length && hint("No recording matches."),
      ],
    );
  });
  // It has no trigger instant, so it has no place on a capture or on the live view.
  app.onDraw(() => navigation.shared.timeline.hasOnlyShots || overlays.remove(isRecording));
}

/** @param {App} app @param {Message} recording From the list, or from the recorder's state. */
export async function openRecording(app, { id, name }) {
  const { recorder, overlays, layout } = app;
  await recorder.listRecordings();
  const listed = recorder.recordings.find((each) => (id ? each.id === id : each.name === name));
  if (!listed) throw new Refusal(`recording ${printable(name)} has been moved or deleted`);
  await overlays.open(RECORDING_PREFIX + listed.name);
  const [opened] = overlays.loaded;
  const isShown = layout.panes.some(
    ({ kind, plots }) => kind === "time" && plots.some(({ key }) => opened.catalogue.find(key)),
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
      el("p", {}, isShort(recording) ? `${facts} ${verdict}` : outcomeText(recording)),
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
  const choices = el("div", { className: "group" });
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    const matches = catalogue.entries.filter(
      (entry) => !entry.isProfile && entry.key.toLowerCase().includes(wanted),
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
  const more = iconButton("⋯", `Menu of recording ${printable(name)}`, () =>
    openMenu(more, [
      { text: "Open", isDisabled, act: open },
      {
        text: isShort(recording) ? "What it lacks…" : "Details…",
        isDisabled,
        act: () => showRecording(app, recording),
      },
    ]),
  );
  const when = momentText(BigInt(startNs));
  const marks = isShort(recording) ? (state === "failed" ? "⚠ failed" : "⚠") : "";
  const texts = el(
    "div",
    { title: [when, ...notes].map(printable).join("\n"), ondblclick: () => attempt(open) },
    el("p", {}, el("b", { className: "name" }, printable(name), el("span", { className: "marks" }, marks))),
    el(
      "p",
      {},
      el("span", { className: "dim" }, when.length > 8 ? when.slice(5, 16) : when),
      el("span", { className: "value" }, isDisabled ? "under way" : extentText(recording)),
    ),
  );
  return el("div", { className: "shot" }, texts, more);
}
