/** Undo and redo for the layout. */

/** @import { Layout, Pane } from "./layout.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Navigator } from "./navigator.js" */

const MAX_STEPS = 100;
/** Changes of a scale closer together than this, as from a wheel or a held key, are one step. */
const SCALING_MS = 600;
const SCALE_FIELDS = ["scale", "perDivision", "offset"];

/**
 * @typedef {object} Snapshot
 * @property {Layout} layout
 * @property {string} text
 * @property {string} unscaledText Without the vertical scales.
 * @property {[object, object][]} fields The layout, each pane and each plot, with a copy of its fields.
 * @property {Map<Pane, Navigator>} paused
 */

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
  passOver() {
    this.#present = this.#snapshot();
  }

  clear() {
    [this.#earlier, this.#later] = [[], []];
    this.passOver();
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
    for (const [pane, navigator] of wanted.paused)
      if (!view.layout.panes.includes(pane)) view.navigation.own.set(pane, navigator);
    for (const [item, fields] of wanted.fields) Object.assign(item, copyOf(fields));
    view.layout = wanted.layout;
    this.passOver();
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

/** Its lists are copied too, since edits change them in place. @param {object} item */
function copyOf(item) {
  return Object.fromEntries(
    Object.entries(item).map(([name, value]) => [name, Array.isArray(value) ? [...value] : value]),
  );
}
