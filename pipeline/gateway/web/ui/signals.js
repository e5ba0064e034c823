/**
 * The list of signals, and what can be done with one: show it, calibrate it, trigger on it, or say what an
 * array is.
 */

import { conditionOf, sourceTitle } from "../hub/directory.js";
import { parseScale, parseWhole } from "../model/typed.js";
import { countText, numberText, printable, quantityText, withUnit } from "../model/units.js";
import { button, div, el, rebuild, setText, span } from "./dom.js";
import { QuantityInput, searchInput, textInput } from "./fields.js";
import { makeDraggable } from "./pane_view.js";
import { Panel } from "./panels.js";
import { attempt, formRow, hint, moreButton, openDialog, openMenu } from "./popups.js";
import { addSource, sourceItems } from "./sources.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { MenuItem } from "./popups.js" */

const MAX_ROWS = 500;
/** So many signals are a small query for the gateway. They are the first from the top of what is scrolled to. */
const MAX_VALUES = 64;
/** Room for a value's sign, digits and prefix. It is fixed, so that rows do not jump as the values change. */
const NUMBER_CHARACTERS = 7;
/** @type {Record<string, string>} */
const LAYOUT_TEXTS = {
  burst: "Samples in time",
  vector: "A vector",
  rows: "A channel in each row",
  columns: "A channel in each column",
};

/** The sources and their signals, with a filter and each signal's present value. */
export class SignalList {
  /** @type {{ entry: Entry, value: HTMLElement }[]} */
  #rows = [];
  /** The dot of each source, by its id. @type {Map<string, HTMLElement>} */
  #dots = new Map();
  /** The ids of the sources whose signals are hidden. @type {Set<string>} */
  #folded = new Set();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.panel = new Panel(app, {
      id: "signals",
      title: "Signals",
      side: "left",
      isOpenAtFirst: innerWidth > 700,
    });
    this.filter = searchInput("Filter signals");
    this.list = el("div", { className: "rows", tabIndex: -1 });
    this.panel.element.append(this.filter, this.list);
    this.filter.oninput = this.list.onscroll = () => app.changed();
    this.panel.element.onkeydown = (event) => this.#moveFocus(event);
    app.onChange(() => this.#refresh());
    app.onDraw(() => this.#showValues());
  }

  focusFilter() {
    this.panel.setOpen(true);
    this.filter.select();
  }

  #refresh() {
    const { directory, feed, mayChange, unsaved } = this.app;
    const marked = directory.sources.map(({ label }) => unsaved.concerns(label));
    const shown = [
      directory.revision,
      directory.sources,
      this.filter.value,
      [...this.#folded],
      mayChange,
      marked,
    ];
    rebuild(this.list, shown, () => this.#build());
    this.#showConditions();
    const topPx = this.list.scrollTop;
    const scalars = this.#rows.filter(({ entry }) => !entry.isVector);
    const first = topPx ? Math.max(scalars.findIndex(({ value }) => value.offsetTop >= topPx) - 1, 0) : 0;
    feed.listed = this.panel.isOpen
      ? scalars.slice(first, first + MAX_VALUES).map(({ entry }) => entry.hubKey)
      : [];
  }

  #build() {
    const { directory } = this.app;
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = directory.catalogue.entries.filter(
      ({ key, info }) =>
        (words.length || !this.#folded.has(info.sourceId)) &&
        words.every((word) => key.toLowerCase().includes(word)),
    );
    const listed = matches.slice(0, MAX_ROWS);
    const focusedKey = this.list.querySelector(".signal:focus")?.getAttribute("title");
    this.#rows = [];
    this.#dots.clear();
    const rows = directory.sources.flatMap((source) => {
      const own = listed.filter(({ info }) => info.sourceId === source.id);
      return own.length || !words.length
        ? [this.#sourceRow(source), ...own.map((entry) => this.#signalRow(entry))]
        : [];
    });
    queueMicrotask(() => rows.find((row) => row.title === focusedKey)?.focus());
    const isEmpty = directory.revision > 0 && !directory.sources.length;
    return [
      ...rows,
      matches.length > MAX_ROWS && hint(`${countText(matches.length - MAX_ROWS)} more: filter to see them.`),
      words.length > 0 && !matches.length && hint("No signal matches."),
      isEmpty && hint("The hub has no sources."),
      isEmpty && this.app.mayChange && button("Add a source…", () => addSource(this.app)),
    ];
  }

  /** @param {Message} source */
  #sourceRow(source) {
    const fold = button(sourceTitle(source), () => {
      if (!this.#folded.delete(source.id)) this.#folded.add(source.id);
      this.app.changed();
    });
    Object.assign(fold, {
      className: "fold",
      title: printable(source.addr),
      ariaExpanded: !this.#folded.has(source.id),
    });
    const state = el("span", { role: "img" });
    this.#dots.set(source.id, state);
    const more = moreButton(`Menu of ${sourceTitle(source)}`, () => sourceItems(this.app, source));
    const mark = el(
      "span",
      { className: "unsaved", title: "Unsaved: a restart of the hub undoes a change here" },
      "*",
    );
    return div("source", fold, this.app.unsaved.concerns(source.label) && mark, state, more);
  }

  /** @param {Entry} entry */
  #signalRow(entry) {
    const { app } = this;
    const value = span("value", entry.isVector ? `vector [${entry.elements}]` : "");
    const name = span(entry.info.isTime ? "name dim" : "name", printable(entry.info.name));
    // One stop for Tab; the arrows reach the rest.
    const tabIndex = this.#rows.length ? -1 : 0;
    const row = el(
      "div",
      { className: "signal", role: "button", tabIndex, title: printable(entry.key) },
      name,
      value,
    );
    value.style.flexBasis = `${NUMBER_CHARACTERS + entry.unit.length}ch`;
    const show = () => attempt(() => app.show(entry.key));
    const menu = () =>
      openMenu(row, [{ text: "Show in the selected pane", act: show }, ...signalItems(app, entry)]);
    let isTouched = false;
    row.onpointerdown = (event) => {
      isTouched = event.pointerType === "touch";
    };
    row.onclick = () => isTouched && menu();
    row.ondblclick = () => isTouched || show();
    row.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      show();
    };
    row.oncontextmenu = (event) => {
      event.preventDefault();
      if (!isTouched) menu(); // A long press begins a drag.
    };
    makeDraggable(row, (pane) => app.show(entry.key, pane));
    this.#rows.push({ entry, value });
    return row;
  }

  /** The last value of a source that is not sending is marked as stale. */
  #showConditions() {
    const fresh = new Set();
    for (const [id, dot] of this.#dots) {
      const condition = conditionOf(this.app, id);
      if (condition === "connected") fresh.add(id);
      if (dot.title !== condition)
        Object.assign(dot, { className: `state ${condition}`, title: condition, ariaLabel: condition });
    }
    for (const { entry, value } of this.#rows)
      value.classList.toggle("stale", !entry.isVector && !fresh.has(entry.info.sourceId));
  }

  #showValues() {
    const listed = new Set(this.app.feed.listed);
    for (const { entry, value } of this.#rows) {
      if (entry.isVector) continue;
      const raw = listed.has(entry.hubKey) ? this.app.feed.presentValue(entry) : undefined;
      const isExact = entry.isInteger && !entry.info.isTime && Number.isInteger(Number(raw));
      setText(
        value,
        raw === undefined ? "" : quantityText(isExact ? BigInt(raw) : entry.calibrated(raw), entry.unit),
      );
    }
  }

  /** @param {KeyboardEvent} event */
  #moveFocus(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = /** @type {HTMLElement[]} */ ([this.filter, ...this.list.querySelectorAll(".signal")]);
    stops[stops.indexOf(/** @type {HTMLElement} */ (event.target)) + step]?.focus();
  }
}

/** For the menu of a signal, wherever it is named. @param {App} app @param {Entry} entry @returns {MenuItem[]} */
export function signalItems(app, entry) {
  const { sourceId, name, matrix, layout, layouts } = entry.info;
  const isArray = layouts.length > 1 && !entry.index;
  const arrangements = (isArray ? layouts : []).map((each) => ({
    text: LAYOUT_TEXTS[each],
    isChecked: each === layout,
    isDisabled: !app.mayChange,
    act: async () => {
      await app.connection.command("setLayout", { sourceId, signal: matrix || name, layout: each });
      await app.directory.refresh();
    },
  }));
  return [
    entry.isVector && { text: "Follow one element in time…", act: () => followElement(app, entry) },
    {
      text: "Trigger on it",
      isDisabled: !app.triggers.mayEdit,
      act: () => app.triggers.edit({ signal: entry.key }),
    },
    { text: "Calibration…", isDisabled: !app.mayChange, act: () => calibrate(app, entry) },
    isArray && "-",
    ...arrangements,
  ];
}

/** @param {App} app @param {Entry} entry */
function calibrate(app, { info, calibration, scale, offset, title }) {
  const unitInput = textInput(calibration?.unit ?? "", printable(info.unit));
  const unit = () => unitInput.value.trim() || info.unit;
  const gain = new QuantityInput(String(scale), {
    unit,
    blank: "1",
    parse: (text, shown) => parseScale(text, shown, info.unit),
    describe: (value, shown) => printable(scaleText(value, shown, info.unit)),
  });
  const shift = new QuantityInput(String(offset), { unit, blank: "0" });
  unitInput.oninput = () => {
    gain.refresh();
    shift.refresh();
  };
  return openDialog({
    title: `Calibration of ${title}`,
    body: [
      formRow("Scale", gain, "scale"),
      formRow("Offset", shift, "offset"),
      formRow("Unit", unitInput, "unit"),
      hint("value = raw × scale + offset, for everyone on this hub. Sources → Save keeps it."),
    ],
    action: "Apply",
    accept: () =>
      app.connection.command("setCalibration", {
        source: info.sourceLabel,
        signal: info.name,
        scale: gain.value() ?? 1,
        offset: shift.value() ?? 0,
        unit: unitInput.value.trim(),
      }),
  });
}

/** @param {number} scale @param {string} unit @param {string} rawUnit */
function scaleText(scale, unit, rawUnit) {
  return withUnit(numberText(scale, 12), unit && `${unit} per ${rawUnit || "raw unit"}`);
}

/** @param {App} app @param {Entry} entry */
function followElement(app, { key, title, elements }) {
  const index = new QuantityInput("0", { parse: (text) => parseWhole(text, 0, elements - 1) });
  return openDialog({
    title: `An element of ${title}`,
    body: [formRow(`Element, 0 to ${elements - 1}`, index)],
    action: "Show",
    accept: () => app.show(`${key}[${index.value()}]`),
  });
}
