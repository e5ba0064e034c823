/** The Layout menu: undo, the grids, and layouts that are saved under names. */

import { GRIDS, setGrid } from "../model/layout.js";
import { FieldRefusal, Refusal } from "../model/refusal.js";
import { parseSession, sessionText } from "../model/session.js";
import { momentText } from "../model/times.js";
import { countText, printable } from "../model/units.js";
import { backups, deleteSaved, namedLayouts, saveNamed } from "../storage.js";
import { div, el, iconButton } from "./dom.js";
import { textInput } from "./fields.js";
import { actionButton, confirmDialog, formRow, hint, menuButton, openDialog, toast } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Saved } from "../storage.js" */

const MAX_NAME_CHARACTERS = 60;

/** @param {App} app */
export function layoutMenu(app) {
  const { layoutHistory } = app;
  return menuButton("Layout", () => [
    { text: "Undo", isDisabled: !layoutHistory.canUndo, act: () => app.edit(() => layoutHistory.undo()) },
    { text: "Redo", isDisabled: !layoutHistory.canRedo, act: () => app.edit(() => layoutHistory.redo()) },
    "-",
    ...GRIDS.map(([rows, columns]) => ({
      text: `${rows} × ${columns}`,
      isChecked: columns === app.layout.columns && rows * columns === app.layout.panes.length,
      act: () => app.edit(() => setGrid(app.layout, rows, columns)),
    })),
    "-",
    { text: "Save as…", act: () => askForName(app) },
    { text: "Saved layouts…", act: () => showSaved(app) },
  ]);
}

/** Undo takes a drag as one step, so nothing is recorded while a pointer is down on a plot. @param {App} app */
export function recordLayoutChanges(app) {
  let isDragging = false;
  const record = () => isDragging || app.layoutHistory.record(performance.now());
  for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
    const follow = (/** @type {Event} */ { target }) => {
      isDragging = type === "pointerdown" && target instanceof HTMLCanvasElement;
      record();
    };
    addEventListener(type, follow, true);
  }
  app.onChange(record);
}

/** @param {App} app */
function askForName({ layout, navigation, triggers }) {
  const input = Object.assign(textInput("", "Such as Magnetics"), { maxLength: MAX_NAME_CHARACTERS });
  const accept = async () => {
    const name = input.value.trim();
    if (!name) throw new FieldRefusal("Name", "type one");
    if (namedLayouts().some((each) => each.name === name)) {
      const isReplaced = await confirmDialog(`Replace ${name}?`, "A layout has that name.", "Replace");
      if (!isReplaced) throw new FieldRefusal("Name", "a layout has that name; give another");
    }
    const spanNs = navigation.shared.liveSpanNs;
    if (!saveNamed(name, sessionText({ ...layout, spanNs, cursorsNs: null, trigger: triggers.name })))
      throw new Refusal("this browser lets the page keep no more; File → Save layout makes a file");
    toast(`Saved the layout as ${name}`);
  };
  const body = [formRow("Name", input), hint("This browser keeps its panes, their scales and the span.")];
  return openDialog({ title: "Save the layout", body, action: "Save", accept });
}

/** @param {App} app */
function showSaved(app) {
  const named = namedLayouts().map((each) => savedRow(app, printable(each.name), each));
  const kept = backups().map((each) =>
    savedRow(app, `Backup of ${momentText(BigInt(each.timeMs) * 1_000_000n)}`, each),
  );
  const body = [
    ...named,
    !named.length && hint("None has a name yet. Layout → Save as gives one."),
    kept.length > 0 && hint("The layouts of other tabs, and those that were replaced:"),
    ...kept,
  ];
  return openDialog({ title: "Saved layouts", body });
}

/** @param {App} app @param {string} title @param {Saved} saved */
function savedRow(app, title, saved) {
  const remove = iconButton("×", `Delete ${title}`, () =>
    confirmDialog(`Delete ${title}?`, "The panes on screen stay as they are.", "Delete", () => {
      deleteSaved(saved);
      row.remove();
    }),
  );
  const open = actionButton(title, () => {
    openSaved(app, saved);
    row.closest("dialog")?.close();
  });
  const contents = contentsText(saved);
  const detail = el("span", { className: "dim", title: contents }, contents);
  /** @type {HTMLElement} */
  const row = div("saved-layout", open, detail, remove);
  return row;
}

/** A view that is stopped stays where it is. @param {App} app @param {Saved} saved */
function openSaved(app, { text }) {
  const { columns, panes, spanNs } = parseSession(text);
  const { shared } = app.navigation;
  app.layout = { columns, panes };
  if (shared.timeline.isLive) {
    shared.remember();
    shared.move({ spanNs });
  }
  app.changed();
}

/** @param {Saved} saved */
function contentsText({ text }) {
  try {
    const { panes } = parseSession(text);
    const names = panes.flatMap(({ plots }) => plots.map(({ alias, key }) => alias || key.split(":").at(-1)));
    return `${countText(panes.length, "pane")}: ${printable(names.join(", ")) || "empty"}`;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return `Unreadable: ${error.message}`;
  }
}
