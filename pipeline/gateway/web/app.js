/** What every part of the page shares. A part changes it, and then calls `changed`. */

import { Theme } from "./draw/theme.js";
import { Connection } from "./hub/connection.js";
import { findToken } from "./hub/token.js";

export class App {
  /** @type {(() => void)[]} */
  #refreshers = [];
  #isRefreshDue = false;
  connection = new Connection(findToken());
  theme = new Theme(() => this.changed());

  constructor() {
    for (const type of ["open", "closed"]) this.connection.on(type, () => this.changed());
  }

  /** Whether a control that changes the hub should be enabled. */
  get mayChange() {
    return this.connection.isOpen && this.connection.mayChange;
  }

  /** `refresh` runs after every change, so it must be cheap when nothing of its own has changed.
   * @param {() => void} refresh */
  onChange(refresh) {
    this.#refreshers.push(refresh);
  }

  changed() {
    if (this.#isRefreshDue) return;
    this.#isRefreshDue = true;
    queueMicrotask(() => {
      this.#isRefreshDue = false;
      for (const refresh of this.#refreshers) refresh();
    });
  }
}
