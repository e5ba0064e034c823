/** The panes and their traces as plain values, the edits that keep them valid, and undo. */

import { KINDS, kindOf, kindsFor } from "../panes/kinds.js";
import { PALETTE } from "../render/theme.js";
import { Refusal } from "./refusal.js";

/** @import { Entry } from "./catalogue.js" */
/** @import { Navigation, TimeAxis } from "./navigation.js" */

/** Rows and columns. */
export const GRIDS = ["1×1", "1×2", "2×1", "1×3", "3×1", "2×2", "1×4", "4×1", "3×2", "4×2"].map((name) =>
  name.split("×").map(Number),
);
export const SCALES = /** @type {const} */ (["auto", "declared", "divisions"]);
/** As many as one subscription takes. */
export const MAX_PLOTS = 256;
const MAX_FIRST_ROWS = 4;
const MAX_FIRST_OVERLAID = 4;
/** What MARTe2 calls the integers of its LinuxTimer and its TimingDataSource. */
const TIMER_NAME = /^(Counter|Time|AbsoluteTime|DeltaTime|TrigRephase)$|(Cycle|Read|Write|Exec)Time$/;
const MAX_STEPS = 100;
/** Changes of a scale closer together than this, as from a wheel or a held key, are one step. */
const SCALING_MS = 600;
const SCALE_FIELDS = ["scale", "perDivision", "offset"];

/**
 * @typedef {object} Plot
 * @property {string} key
 * @property {string} colour
 * @property {number} width
 * @property {boolean} hasMarkers
 * @property {boolean} isDigital
 * @property {boolean} hasOwnScale Parted from the other traces of its unit.
 * @property {string} alias
 * @property {(typeof SCALES)[number]} scale
 * @property {number} perDivision
 * @property {number} offset
 *
 * @typedef {{ kind: string, plots: Plot[], [choice: string]: any }} Pane Its other fields are its kind's choices.
 * @typedef {{ columns: number, panes: Pane[] }} Layout The panes fill the grid, row by row.
 */

/**
 * @typedef {object} Snapshot
 * @property {Layout} layout
 * @property {string} text
 * @property {string} unscaledText Without the vertical scales.
 * @property {[object, object][]} fields The layout, each pane and each plot, with a copy of its fields.
 * @property {Map<Pane, TimeAxis>} paused
 */

/** @param {string} key @param {string} colour @returns {Plot} */
export function newPlot(key, colour) {
  const style = { colour, width: 1.5, hasMarkers: false, isDigital: false, alias: "" };
  return { key, ...style, scale: "auto", hasOwnScale: false, perDivision: 1, offset: 0 };
}

/** @returns {Pane} */
export function newPane() {
  const [kind] = kindsFor(false);
  return { kind, ...usualChoices(kind), plots: [] };
}

/** The pane keeps each choice that it has made already. @param {Pane} pane @param {string} kind */
export function setKind(pane, kind) {
  Object.assign(pane, { ...usualChoices(kind), ...pane, kind });
}

/**
 * A pane for each signal. If there are many, neighbours of one source and unit share one.
 * Times and cycle counters are shown only if there is nothing else.
 * @param {Entry[]} entries
 */
export function firstLayout(entries, maxColumns = 1) {
  const values = entries.filter((entry) => !entry.info.isTime);
  const measured = values.filter(({ info }) => !(info.dtype.includes("int") && TIMER_NAME.test(info.name)));
  const shown = [measured, values].find((each) => each.length) ?? entries;
  // A pane's traces share a scale, which suits two with no unit only if they are channels of one thing.
  const family = (/** @type {Entry} */ { info, unit }) =>
    JSON.stringify([info.sourceId, unit || info.name.replace(/\d+/g, ""), info.shape, info.layout]);
  /** @type {Entry[][]} */
  const groups = [];
  for (const entry of shown) {
    const last = groups.at(-1);
    const fits = last && last.length < MAX_FIRST_OVERLAID && family(last[0]) === family(entry);
    if (fits && shown.length > MAX_FIRST_ROWS) last.push(entry);
    else groups.push([entry]);
  }
  const count = Math.min(groups.length, MAX_FIRST_ROWS * maxColumns) || 1;
  const columns = Math.ceil(count / MAX_FIRST_ROWS);
  /** @type {Layout} */
  const layout = { columns, panes: Array.from({ length: Math.ceil(count / columns) * columns }, newPane) };
  for (const [at, pane] of layout.panes.entries())
    for (const entry of groups[at] ?? []) show(layout, entry, pane);
  return layout;
}

/**
 * Adds a trace to this pane or, if that cannot take it, to one that can. Returns the pane.
 * @param {Layout} layout @param {Entry} entry @param {Pane} wanted
 */
export function show(layout, entry, wanted) {
  const { isVector } = entry;
  const plots = layout.panes.flatMap((pane) => pane.plots);
  if (plots.length >= MAX_PLOTS) throw new Refusal(`a page shows at most ${MAX_PLOTS} traces`);
  const pane = takes(wanted, isVector) ? wanted : (homeFor(layout.panes, isVector) ?? addRow(layout));
  // A colour that is in the same pane counts for more than all the others.
  const uses = (/** @type {string} */ colour) =>
    plots.filter((plot) => plot.colour === colour).length +
    MAX_PLOTS * pane.plots.filter((plot) => plot.colour === colour).length;
  const colour = PALETTE.reduce((best, each) => (uses(each) < uses(best) ? each : best));
  put(pane, isVector, [newPlot(entry.key, colour)]);
  return pane;
}

/** @param {Plot} plot @param {Pane} from @param {Pane} to */
export function movePlot(plot, from, to) {
  if (!takes(to, hasVectors(from))) throw new Refusal("profiles and traces in time cannot share a pane");
  removePlot(plot, from);
  put(to, hasVectors(from), [plot]);
}

/** @param {Plot} plot @param {Pane} pane */
export function removePlot(plot, pane) {
  pane.plots = pane.plots.filter((each) => each !== plot);
}

/** The traces of panes that are left over join one that takes them. @param {Layout} layout @param {number} rows @param {number} columns */
export function setGrid(layout, rows, columns) {
  const count = rows * columns;
  const panes =
    layout.panes.length > count ? layout.panes.filter((pane) => pane.plots.length) : [...layout.panes];
  if (count === 1 && new Set(panes.map(hasVectors)).size > 1) {
    throw new Refusal("one pane cannot hold both profiles and traces in time; remove one kind first");
  }
  for (let at = panes.length - 1; panes.length > count; at--) {
    const home = panes.slice(0, at).findLast((pane) => hasVectors(pane) === hasVectors(panes[at]));
    if (home) put(home, hasVectors(home), panes.splice(at, 1)[0].plots);
  }
  layout.columns = columns;
  layout.panes = Array.from({ length: count }, (_, at) => panes[at] ?? newPane());
}

/**
 * Finds changes by comparing whole layouts, so no edit has to report itself. It restores the same pane and
 * plot objects, so those that are on screen keep their views and their pauses.
 */
export class LayoutHistory {
  /** @type {Snapshot[]} */
  #earlier = [];
  /** @type {Snapshot[]} */
  #later = [];
  #present;
  #scaledMs = -Infinity;

  /** @param {{ layout: Layout, navigation: Navigation }} view */
  constructor(view) {
    this.view = view;
    this.#present = this.#snapshot();
  }

  get canUndo() {
    return this.#earlier.length > 0 || this.hasUnrecordedChange;
  }

  get canRedo() {
    return this.#later.length > 0 && !this.hasUnrecordedChange;
  }

  get hasUnrecordedChange() {
    return JSON.stringify(this.view.layout) !== this.#present.text;
  }

  /** Makes one step of whatever has changed since the last call. @param {number} nowMs */
  record(nowMs) {
    const [before, now] = [this.#present, this.#snapshot()];
    this.#present = now;
    if (now.text === before.text) return;
    const isScaling = now.unscaledText === before.unscaledText;
    const isSameStep = isScaling && nowMs - this.#scaledMs < SCALING_MS;
    if (!isSameStep) this.#earlier = [...this.#earlier, before].slice(-MAX_STEPS);
    this.#later = [];
    this.#scaledMs = isScaling ? nowMs : -Infinity;
  }

  /** Takes the layout as it is, with no step: the user did not make this change. */
  acceptWithoutStep() {
    this.#present = this.#snapshot();
  }

  clear() {
    [this.#earlier, this.#later] = [[], []];
    this.acceptWithoutStep();
  }

  undo() {
    this.record(Infinity);
    this.#move(this.#earlier, this.#later);
  }

  redo() {
    this.record(Infinity);
    this.#move(this.#later, this.#earlier);
  }

  /** @param {Snapshot[]} from @param {Snapshot[]} to */
  #move(from, to) {
    const { view } = this;
    const wanted = from.pop();
    this.#scaledMs = -Infinity;
    if (!wanted) return;
    to.push(this.#present);
    for (const [pane, timeAxis] of wanted.paused)
      if (!view.layout.panes.includes(pane)) view.navigation.own.set(pane, timeAxis);
    for (const [item, fields] of wanted.fields) Object.assign(item, copyOf(fields));
    view.layout = wanted.layout;
    this.acceptWithoutStep();
  }

  /** @returns {Snapshot} */
  #snapshot() {
    const { layout, navigation } = this.view;
    const items = [layout, ...layout.panes, ...layout.panes.flatMap((pane) => pane.plots)];
    return {
      layout,
      text: JSON.stringify(layout),
      unscaledText: JSON.stringify(layout, (name, value) => (SCALE_FIELDS.includes(name) ? 0 : value)),
      fields: items.map((item) => [item, copyOf(item)]),
      paused: new Map(navigation.own),
    };
  }
}

/** @param {string} kind */
function usualChoices(kind) {
  return Object.fromEntries(Object.entries(KINDS[kind].choices).map(([name, [usual]]) => [name, usual]));
}

/** @param {Pane} pane */
function hasVectors(pane) {
  return kindOf(pane).showsVectors;
}

/** @param {Pane} pane @param {boolean} isVector */
function takes(pane, isVector) {
  return hasVectors(pane) === isVector || !pane.plots.length;
}

/** @param {Pane[]} panes @param {boolean} isVector */
function homeFor(panes, isVector) {
  return panes.find((pane) => !pane.plots.length) ?? panes.find((pane) => takes(pane, isVector));
}

/** @param {Layout} layout */
function addRow(layout) {
  const row = Array.from({ length: layout.columns }, newPane);
  layout.panes.push(...row);
  return row[0];
}

/** @param {Pane} pane @param {boolean} isVector @param {Plot[]} plots */
function put(pane, isVector, plots) {
  if (hasVectors(pane) !== isVector) setKind(pane, kindsFor(isVector)[0]);
  pane.plots.push(...plots.filter(({ key }) => !pane.plots.some((plot) => plot.key === key)));
}

/** Its lists are copied too, since edits change them in place. @param {object} item */
function copyOf(item) {
  return Object.fromEntries(
    Object.entries(item).map(([name, value]) => [name, Array.isArray(value) ? [...value] : value]),
  );
}
