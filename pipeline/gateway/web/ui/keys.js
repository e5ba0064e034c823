/** The keyboard's short cuts, and the sheet that lists them. None of them changes the hub. */

import { GRIDS, setGrid } from "../model/layout.js";
import { chooseOtherCursor, moveCursor, NUDGE_SHARE, STEP_SHARE } from "./cursors.js";
import { openDialog } from "./dialog.js";
import { el } from "./dom.js";
import { attempt } from "./notices.js";
import { toggleCaptures } from "./trigger_bar.js";
import { fit, step, stepScale, toggleCursors } from "./view_actions.js";

/** @import { App } from "../app.js" */
/** @import { HistoryBar } from "./history_bar.js" */
/** @import { PaneGrid } from "./pane_grid.js" */
/** @import { Readout } from "./readout.js" */
/** @import { SignalList } from "./signal_list.js" */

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
    body: [el("div", { className: "help" }, ...lists)],
    isWide: true,
  });
}

/** @param {App} app @param {{ grid: PaneGrid, signals: SignalList, readout: Readout, historyBar: HistoryBar }} parts */
export function addKeys(app, { grid, signals, readout, historyBar }) {
  const zoom = (/** @type {number} */ factor) => () => step(app, (navigator) => navigator.zoom(factor));
  const pan = (/** @type {number} */ direction) => (/** @type {KeyboardEvent} */ event) =>
    event.shiftKey
      ? moveCursor(app, direction * STEP_SHARE)
      : step(app, (navigator) => navigator.pan(direction * PAN_SHARE));
  const scale = (/** @type {number} */ direction) => () => {
    for (const { axes, isDigital } of grid.selected?.scene?.bands ?? [])
      if (!isDigital) stepScale(axes[0], direction);
  };
  const grids = GRIDS.map(([rows, columns], at) => [(at + 1) % 10, () => setGrid(app.layout, rows, columns)]);
  /** @type {Record<string, (event: KeyboardEvent) => unknown>} */
  const actions = {
    " ": () => app.navigation.togglePause(),
    l: () => app.navigation.goLive(),
    b: () => app.navigation.back(app.selected),
    f: () => fit(app),
    "+": zoom(0.5),
    "=": zoom(0.5),
    "-": zoom(2),
    arrowleft: pan(-1),
    arrowright: pan(1),
    arrowup: scale(-1),
    arrowdown: scale(1),
    g: () => historyBar.askForTime(),
    t: () => toggleCaptures(app),
    c: () => toggleCursors(app),
    j: () => chooseOtherCursor(app),
    ",": () => moveCursor(app, -NUDGE_SHARE),
    ".": () => moveCursor(app, NUDGE_SHARE),
    m: () => readout.panel.setOpen(!readout.panel.isOpen),
    "/": () => signals.focusFilter(),
    "?": showHelp,
    f1: showHelp,
    ...Object.fromEntries(grids),
  };
  document.addEventListener("keydown", (event) => {
    const [key, target] = [event.key?.toLowerCase(), /** @type {Element} */ (event.target)];
    if (
      !Object.hasOwn(actions, key) ||
      event.defaultPrevented ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey
    )
      return;
    const hasOwnUse = key === " " ? "button, summary, .dock" : key.startsWith("arrow") ? ".dock" : "dialog";
    if (
      target.closest(`input:not([type=checkbox]), select, textarea, ${hasOwnUse}`) ||
      document.querySelector("dialog")
    )
      return;
    event.preventDefault();
    attempt(() => actions[key](event)).then(() => app.changed());
  });
}
