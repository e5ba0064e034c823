/** The keyboard's short cuts, and the sheet that lists them. None of them changes the hub. */

import { GRIDS, setGrid } from "../model/layout.js";
import { div, el } from "./dom.js";
import { attempt, openDialog, toast } from "./popups.js";
import { toggleCaptures } from "./trigger_bar.js";
import {
  chooseOtherCursor,
  fit,
  moveCursor,
  NUDGE_SHARE,
  STEP_SHARE,
  step,
  stepScale,
  toggleCursors,
} from "./view_bar.js";

/** @import { App } from "../app.js" */
/** @import { HistoryBar } from "./history_bar.js" */
/** @import { Measurements } from "./measurements.js" */
/** @import { PaneGrid } from "./pane_view.js" */
/** @import { SignalList } from "./signals.js" */

const PAN_SHARE = 0.1;
const KEYS = {
  Space: "Pause",
  L: "Live",
  B: "Back",
  F: "Fit",
  "+  -": "Zoom time",
  "←  →": "Pan",
  "↑  ↓": "The pane's scale",
  G: "Go to a time",
  T: "Show captures",
  C: "Cursors",
  J: "The other cursor",
  "Shift+←  →": "Move the cursor",
  ",  .": "Nudge the cursor",
  M: "Measure",
  "1 to 9, 0": "Layout",
  "Ctrl+Z": "Undo a change of layout",
  "Ctrl+Shift+Z": "Redo it",
  "/": "Filter the signals",
  Enter: "Show the signal in the selected pane",
  Tab: "The next control, or pane",
  "F1  ?": "This sheet",
};
const GESTURES = {
  "Wheel, pinch": "Zoom time",
  Drag: "Pan, or move a cursor or the level",
  Tap: "The values there",
  "Shift+drag": "Zoom to a range",
  "Double-click": "Live, or the whole capture",
  "Wheel on an axis": "Change its scale",
  "Drag an axis": "Change its offset",
  "Double-click an axis": "Auto scale",
  "Click a legend": "Style, scale and the rest",
  "Drag a legend": "Move the trace",
  "Drag a heading": "Swap two panes",
  "Drag a signal": "Show it in that pane",
  "Drag the history bar": "Move across all that is held",
  "Double-click a shot": "Open it",
  "Right-click": "Menu",
};
/** The elements into which keys are typed. */
const TEXT_FIELD = "textarea, input:not([type=checkbox], [type=radio], [type=range], [type=color])";

export function showHelp() {
  const lists = [KEYS, GESTURES].map((lines) =>
    el(
      "dl",
      {},
      ...Object.entries(lines).flatMap(([keys, meaning]) => [el("dt", {}, keys), el("dd", {}, meaning)]),
    ),
  );
  return openDialog({
    title: "Keys and gestures",
    body: [div("help", ...lists)],
    isWide: true,
  });
}

/** @param {App} app @param {{ grid: PaneGrid, signals: SignalList, measurements: Measurements, historyBar: HistoryBar }} parts */
export function addKeys(app, { grid, signals, measurements, historyBar }) {
  const zoom = (/** @type {number} */ factor) => () => step(app, (timeAxis) => timeAxis.zoom(factor));
  const pan = (/** @type {number} */ share) => () => step(app, (timeAxis) => timeAxis.pan(share));
  const scale = (/** @type {number} */ direction) => () => {
    for (const { axes, isDigital } of grid.selected?.scene?.bands ?? [])
      if (!isDigital) stepScale(axes[0], direction);
  };
  const grids = GRIDS.map(([rows, columns], at) => [(at + 1) % 10, () => chooseGrid(app, rows, columns)]);
  /** @type {Record<string, () => unknown>} */
  const actions = {
    l: () => app.navigation.goLive(),
    b: () => app.navigation.back(app.selected),
    f: () => fit(app),
    "+": zoom(0.5),
    "=": zoom(0.5),
    "-": zoom(2),
    arrowleft: pan(-PAN_SHARE),
    arrowright: pan(PAN_SHARE),
    "shift+arrowleft": () => moveCursor(app, -STEP_SHARE),
    "shift+arrowright": () => moveCursor(app, STEP_SHARE),
    arrowup: scale(-1),
    arrowdown: scale(1),
    g: () => historyBar.askForTime(),
    t: () => toggleCaptures(app),
    c: () => toggleCursors(app),
    j: () => chooseOtherCursor(app),
    ",": () => moveCursor(app, -NUDGE_SHARE),
    ".": () => moveCursor(app, NUDGE_SHARE),
    m: () => measurements.panel.setOpen(!measurements.panel.isOpen),
    "/": () => signals.focusFilter(),
    "?": showHelp,
    f1: showHelp,
    "ctrl+z": () => app.layoutHistory.undo(),
    "ctrl+shift+z": () => app.layoutHistory.redo(),
    "ctrl+y": () => app.layoutHistory.redo(),
    ...Object.fromEntries(grids),
  };
  const run = (/** @type {() => unknown} */ act) => attempt(act).then(() => app.changed());
  onSpace(() => run(() => app.navigation.togglePause()));
  document.addEventListener("keydown", (event) => {
    const name = namesOf(event).find((each) => Object.hasOwn(actions, each));
    if (!name || event.defaultPrevented || hasOwnUse(/** @type {Element} */ (event.target), name)) return;
    event.preventDefault();
    run(actions[name]);
  });
}

/** With Shift and then without, since some keyboards need it for `+` or a digit. @param {KeyboardEvent} event */
function namesOf({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  if (!key || altKey) return [];
  const shifts = shiftKey ? ["shift+", ""] : [""];
  return shifts.map((shift) => (ctrlKey || metaKey ? "ctrl+" : "") + shift + key.toLowerCase());
}

/** Whether what has the focus needs this key itself. @param {Element} target @param {string} name */
function hasOwnUse(target, name) {
  if (target.matches(TEXT_FIELD) || document.querySelector("dialog[open]")) return true;
  if (name.startsWith("ctrl+")) return false;
  return Boolean(target.closest(name.includes("arrow") ? "select, .dock" : "select"));
}

/** A digit is easily pressed by mistake, so this says how to get the panes back. @param {App} app @param {number} rows @param {number} columns */
function chooseGrid({ layout }, rows, columns) {
  const used = () => layout.panes.filter((pane) => pane.plots.length).length;
  const before = used();
  setGrid(layout, rows, columns);
  if (used() < before) toast(`Merged ${before} panes into ${used()}. Ctrl+Z undoes it.`);
}

/**
 * Takes Space, which a browser would give to the control that was clicked last, and press that again.
 * It is still a control's own in a dialog, in the middle of a text, and where Tab has led to a control.
 * @param {() => void} act
 */
function onSpace(act) {
  /** @type {EventTarget | null} */
  let tabbedTo = null;
  /** The field whose text Enter has just ended. @type {EventTarget | null} */
  let entered = null;
  let [isTabbing, isTaken] = [false, false];

  const needsSpace = (/** @type {HTMLInputElement} */ target) =>
    target.matches(TEXT_FIELD)
      ? target.value !== "" && target !== entered
      : target === tabbedTo && target.matches("button, input, select, summary, [role=button]");

  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const target = /** @type {HTMLInputElement} */ (event.target);
    isTabbing = event.key === "Tab";
    if (event.key !== " ") {
      entered = event.key === "Enter" ? target : null;
      return;
    }
    const isChord = event.ctrlKey || event.metaKey || event.altKey || event.isComposing;
    isTaken = !isChord && !document.querySelector("dialog[open]") && !needsSpace(target);
    if (!isTaken) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) act();
  };

  addEventListener("keydown", press, true);
  // Some browsers press a button as the key comes up, whatever became of its going down.
  addEventListener("keyup", (event) => event.key === " " && isTaken && event.preventDefault(), true);
  addEventListener("focusin", (event) => {
    if (isTabbing) tabbedTo = event.target;
  });
  const forget = () => {
    [tabbedTo, entered, isTabbing] = [null, null, false];
  };
  addEventListener("pointerdown", forget, true);
}
