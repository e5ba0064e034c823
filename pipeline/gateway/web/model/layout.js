/** The panes and their traces, as plain values, and the edits that keep them valid. */

import { PALETTE } from "../draw/theme.js";
import { Refusal } from "./refusal.js";

/** @import { Entry } from "./catalogue.js" */

/** Rows and columns. */
export const GRIDS = ["1×1", "1×2", "2×1", "1×3", "3×1", "2×2", "1×4", "4×1", "3×2", "4×2"].map((name) =>
  name.split("×").map(Number),
);
export const MODES = /** @type {const} */ (["normal", "mixed", "digital"]);
export const SCALES = /** @type {const} */ (["auto", "declared", "divisions"]);
/** As many as one subscription takes. */
export const MAX_PLOTS = 256;
const MAX_FIRST_ROWS = 4;
const MAX_FIRST_OVERLAID = 4;
/** What MARTe2 calls the integers of its LinuxTimer and its TimingDataSource. */
const TIMER_NAME = /^(Counter|Time|AbsoluteTime|DeltaTime|TrigRephase)$|(Cycle|Read|Write|Exec)Time$/;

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
 * @typedef {{ kind: "time" | "profile", mode: (typeof MODES)[number], plots: Plot[] }} Pane
 * @typedef {{ columns: number, panes: Pane[] }} Layout The panes fill the grid, row by row.
 */

/** @param {string} key @param {string} colour @returns {Plot} */
export function newPlot(key, colour) {
  const style = { colour, width: 1.5, hasMarkers: false, isDigital: false, alias: "" };
  return { key, ...style, scale: "auto", hasOwnScale: false, perDivision: 1, offset: 0 };
}

/** @returns {Pane} */
export function newPane() {
  return { kind: "time", mode: "normal", plots: [] };
}

/**
 * A pane for each signal. If there are many, neighbours of one source and unit share one.
 * Times and cycle counters are shown only if there is nothing else.
 * @param {Entry[]} entries
 */
export function firstLayout(entries, mostColumns = 1) {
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
  const count = Math.min(groups.length, MAX_FIRST_ROWS * mostColumns) || 1;
  const columns = Math.ceil(count / MAX_FIRST_ROWS);
  /** @type {Layout} */
  const layout = { columns, panes: Array.from({ length: Math.ceil(count / columns) * columns }, newPane) };
  for (const [at, pane] of layout.panes.entries())
    for (const entry of groups[at] ?? []) show(layout, entry, pane);
  return layout;
}

/**
 * Adds a trace to this pane or, if that shows the other kind, to one that suits. Returns the pane.
 * @param {Layout} layout @param {Entry} entry @param {Pane} wanted
 */
export function show(layout, entry, wanted) {
  const kind = entry.isProfile ? "profile" : "time";
  const plots = layout.panes.flatMap((pane) => pane.plots);
  if (plots.length >= MAX_PLOTS) throw new Refusal(`a page shows at most ${MAX_PLOTS} traces`);
  const pane = takes(wanted, kind) ? wanted : (homeFor(layout.panes, kind) ?? addRow(layout));
  // A colour that is in the same pane counts for more than all the others.
  const uses = (/** @type {string} */ colour) =>
    plots.filter((plot) => plot.colour === colour).length +
    MAX_PLOTS * pane.plots.filter((plot) => plot.colour === colour).length;
  const colour = PALETTE.reduce((best, each) => (uses(each) < uses(best) ? each : best));
  put(pane, kind, [newPlot(entry.key, colour)]);
  return pane;
}

/** @param {Plot} plot @param {Pane} from @param {Pane} to */
export function movePlot(plot, from, to) {
  if (!takes(to, from.kind)) throw new Refusal("profiles and traces in time cannot share a pane");
  removePlot(plot, from);
  put(to, from.kind, [plot]);
}

/** @param {Plot} plot @param {Pane} pane */
export function removePlot(plot, pane) {
  pane.plots = pane.plots.filter((each) => each !== plot);
}

/** The traces of panes that are left over join one of their kind. @param {Layout} layout @param {number} rows @param {number} columns */
export function setGrid(layout, rows, columns) {
  const count = rows * columns;
  const panes =
    layout.panes.length > count ? layout.panes.filter((pane) => pane.plots.length) : [...layout.panes];
  const kinds = new Set(panes.map((pane) => pane.kind));
  if (count === 1 && panes.length > 1 && kinds.size > 1) {
    throw new Refusal("one pane cannot hold both profiles and traces in time; remove one kind first");
  }
  for (let at = panes.length - 1; panes.length > count; at--) {
    const home = panes.slice(0, at).findLast((pane) => pane.kind === panes[at].kind);
    if (home) put(home, home.kind, panes.splice(at, 1)[0].plots);
  }
  layout.columns = columns;
  layout.panes = Array.from({ length: count }, (_, at) => panes[at] ?? newPane());
}

/** @param {Pane} pane @param {Pane["kind"]} kind */
function takes(pane, kind) {
  return pane.kind === kind || !pane.plots.length;
}

/** @param {Pane[]} panes @param {Pane["kind"]} kind */
function homeFor(panes, kind) {
  return panes.find((pane) => !pane.plots.length) ?? panes.find((pane) => pane.kind === kind);
}

/** @param {Layout} layout */
function addRow(layout) {
  const row = Array.from({ length: layout.columns }, newPane);
  layout.panes.push(...row);
  return row[0];
}

/** @param {Pane} pane @param {Pane["kind"]} kind @param {Plot[]} plots */
function put(pane, kind, plots) {
  pane.kind = kind;
  pane.plots.push(...plots.filter(({ key }) => !pane.plots.some((plot) => plot.key === key)));
}
