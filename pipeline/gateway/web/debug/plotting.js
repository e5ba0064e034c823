/** A signal that is traced from this page goes into a pane, as soon as the hub has it. */

import { newPane, removePlot } from "../model/layout.js";
import { Refusal } from "../model/refusal.js";
import { attempt } from "../ui/popups.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Service } from "./services.js" */

const MAX_ELEMENTS = 8;
/** Beyond so many, a column is added in place of a row. */
const MAX_ROWS = 5;
/** As many as a saved layout may have. */
const MAX_COLUMNS = 8;

/** Traces a signal, waits until the hub has it, and then puts it in a pane of like signals. */
export class Plotting {
  /** @type {{ service: Service, name: string }[]} */
  #awaited = [];

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    app.onChange(() => this.#refresh());
  }

  /** @param {Service} service @param {string} name @param {number} decimation */
  async trace(service, name, decimation) {
    await service.command("debugTrace", { path: name, decimation });
    if (!this.#source(service)) {
      throw new Refusal(`it is traced, but to see it the hub needs a source at ${service.traceAddress}`);
    }
    this.#awaited.push({ service, name });
    this.app.changed();
  }

  /** @param {Service} service @param {string} name */
  async untrace(service, name) {
    const keys = this.#entries(service, name).map(({ key }) => key);
    await service.command("debugTrace", { path: name, decimation: 0 });
    this.#awaited = this.#awaited.filter((each) => each.service !== service || each.name !== name);
    for (const pane of this.app.layout.panes)
      for (const plot of pane.plots) if (keys.includes(plot.key)) removePlot(plot, pane);
    this.app.changed();
  }

  #refresh() {
    for (const each of this.#awaited.splice(0)) {
      const entries = this.#entries(each.service, each.name).slice(0, MAX_ELEMENTS);
      if (entries.length) attempt(() => this.#plot(entries));
      else this.#awaited.push(each);
    }
  }

  /** @param {Entry[]} entries */
  #plot(entries) {
    const { layout } = this.app;
    const keys = new Set(entries.map(({ key }) => key));
    // A first layout may have put it beside any other signal as soon as the hub had it.
    for (const pane of layout.panes.filter((each) => !this.#suits(each, entries)))
      for (const plot of pane.plots) if (keys.has(plot.key)) removePlot(plot, pane);
    const suitable = layout.panes.filter((pane) => this.#suits(pane, entries));
    const pane =
      suitable.find(({ plots }) => plots.some(({ key }) => keys.has(key))) ??
      suitable.find(({ plots }) => plots.length) ??
      suitable[0] ??
      this.#addPane();
    for (const key of keys) this.app.show(key, pane);
  }

  /** Whether it has only this signal, and others of its plant and unit. Signals with no unit are kept apart.
   * @param {Pane} pane @param {Entry[]} entries */
  #suits({ plots }, entries) {
    const [{ unit, info, isVector }] = entries;
    return plots.every(({ key }) => {
      const other = this.app.directory.catalogue.find(key);
      const isAkin =
        other?.unit === unit && other.info.sourceId === info.sourceId && other.isVector === isVector;
      return entries.some((entry) => entry.key === key) || (unit !== "" && isAkin);
    });
  }

  /** The other panes keep their rows and columns. */
  #addPane() {
    const { layout } = this.app;
    const { columns, panes } = layout;
    const rows = Math.ceil(panes.length / columns);
    if (rows < MAX_ROWS) panes.push(...Array.from({ length: columns }, newPane));
    else if (columns < MAX_COLUMNS && rows <= MAX_COLUMNS) {
      for (let row = rows; row > 0; row--) panes.splice(row * columns, 0, newPane());
      layout.columns++;
    } else
      throw new Refusal("it is traced, but there is no room for another pane; empty one, and trace it again");
    return panes.find(({ plots }) => !plots.length);
  }

  /** An array has one for each element. @param {Service} service @param {string} name */
  #entries(service, name) {
    const sourceId = this.#source(service)?.id;
    return this.app.directory.catalogue.entries.filter(
      ({ info }) => info.sourceId === sourceId && (info.name === name || info.name.startsWith(`${name}[`)),
    );
  }

  /** @param {Service} service */
  #source({ traceAddress }) {
    return this.app.directory.sources.find(({ addr }) => addr === traceAddress);
  }
}
