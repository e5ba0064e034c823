/** A signal that is traced from this page goes into a pane, as soon as the hub has it. */

import { removePlot, setGrid } from "../model/layout.js";
import { Refusal } from "../model/refusal.js";
import { attempt } from "../ui/notices.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Service } from "./services.js" */

const MOST_ELEMENTS = 8;
/** Beyond so many, no row is added. */
const MOST_ROWS = 4;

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
      const entries = this.#entries(each.service, each.name).slice(0, MOST_ELEMENTS);
      if (entries.length) attempt(() => this.#plot(entries));
      else this.#awaited.push(each);
    }
  }

  /** @param {Entry[]} entries */
  #plot(entries) {
    const pane = this.#paneFor(entries[0]);
    for (const { key } of entries) this.app.show(key, pane);
  }

  /** The pane that has it already, or one of its unit, or an empty one. @param {Entry} entry */
  #paneFor({ key, unit, info }) {
    const { layout, directory } = this.app;
    /** @param {{ key: string }} plot */
    const isAkin = (plot) => {
      const other = directory.catalogue.find(plot.key);
      return unit !== "" && other?.unit === unit && other.info.sourceId === info.sourceId;
    };
    const found =
      layout.panes.find(({ plots }) => plots.some((plot) => plot.key === key)) ??
      layout.panes.find(({ plots }) => plots.some(isAkin)) ??
      layout.panes.find(({ plots }) => !plots.length);
    const rows = Math.ceil(layout.panes.length / layout.columns);
    if (found || rows >= MOST_ROWS) return found;
    setGrid(layout, rows + 1, layout.columns);
    return layout.panes.find(({ plots }) => !plots.length);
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
