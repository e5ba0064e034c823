/** The state that every part of the page shares. */

import { Connection } from "./hub/connection.js";
import { Directory, Unsaved } from "./hub/directory.js";
import { Feed } from "./hub/feed.js";
import { Overlays } from "./hub/overlays.js";
import { Recorder } from "./hub/recorder.js";
import { Triggers } from "./hub/triggers.js";
import { firstLayout, LayoutHistory, show } from "./model/layout.js";
import { Navigation } from "./model/navigation.js";
import { Refusal } from "./model/refusal.js";
import { Theme } from "./render/theme.js";
import { findToken } from "./storage.js";

/** @import { Pane } from "./model/layout.js" */

/**
 * A part changes this, and then calls `changed`. However many calls there are, each part is refreshed once
 * before the next event, and painted once in the next animation frame.
 */
export class App {
  /** @type {(() => void)[]} */
  #refreshers = [];
  /** @type {(() => void)[]} */
  #painters = [];
  #isRefreshDue = false;
  #isDrawDue = false;
  /** @type {Pane | null} */
  #selected = null;
  connection = new Connection(findToken());
  theme = new Theme(() => this.changed());
  layout = firstLayout([]);
  navigation = new Navigation();
  /** @type {LayoutHistory} */
  layoutHistory = new LayoutHistory(this);
  /** A and B, from the axis's zero. @type {number[] | null} */
  cursorsNs = null;
  /** The one that the keys move: 0 for A, and 1 for B. */
  chosenCursor = 0;
  /** Whether the measurements are of the time between the cursors, or of the whole view. */
  measuresBetween = false;
  /** What is under the pointer, for the status bar. */
  pointerText = "";
  directory = new Directory(this.connection, () => this.changed());
  recorder = new Recorder(this.connection, () => this.changed());
  unsaved = new Unsaved(this.connection, () => this.changed());
  /** @type {Triggers} */
  triggers = new Triggers(this);
  /** @type {Overlays} */
  overlays = new Overlays(this);
  /** @type {Feed} */
  feed = new Feed(this);

  constructor() {
    for (const type of ["open", "closed", "silence"]) this.connection.on(type, () => this.changed());
  }

  /** Whether a control that changes the hub should be enabled. */
  get mayChange() {
    return this.connection.isOpen && this.connection.mayChange;
  }

  /** The pane that keys and double clicks act on. */
  get selected() {
    return this.layout.panes.find((pane) => pane === this.#selected) ?? this.layout.panes[0];
  }

  set selected(pane) {
    this.#selected = pane;
    this.changed();
  }

  /** @param {string} key A signal's. @param {Pane} pane */
  show(key, pane = this.selected) {
    const entry = this.directory.catalogue.find(key);
    if (!entry) throw new Refusal(`the hub has no signal ${key}`);
    this.selected = show(this.layout, entry, pane);
  }

  /** `refresh` runs after every change, so it must be cheap when nothing of its own has changed.
   * @param {() => void} refresh */
  onChange(refresh) {
    this.#refreshers.push(refresh);
  }

  /** `paint` runs in the animation frame after a change, or after new samples. @param {() => void} paint */
  onDraw(paint) {
    this.#painters.push(paint);
  }

  /** Makes a change, and tells every part. @param {() => unknown} change */
  edit(change) {
    change();
    this.changed();
  }

  changed() {
    if (this.#isRefreshDue) return;
    this.#isRefreshDue = true;
    queueMicrotask(() => {
      this.#isRefreshDue = false;
      const { navigation, triggers, layout } = this;
      for (const pane of navigation.own.keys()) if (!layout.panes.includes(pane)) navigation.own.delete(pane);
      if (triggers.status) navigation.followTrigger(triggers.status);
      for (const refresh of this.#refreshers) refresh();
      this.feed.refresh();
      this.redraw();
    });
  }

  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      for (const paint of this.#painters) paint();
    });
  }
}
