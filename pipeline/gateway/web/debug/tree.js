/** The object tree, with each signal's value and buttons. */

import { parseWhole } from "../model/typed.js";
import { withUnit } from "../model/units.js";
import { button, el, rebuild, setPressed, setText } from "../ui/dom.js";
import { readBeside } from "../ui/fields.js";
import { attempt } from "../ui/notices.js";

/** @import { Deeds } from "./deeds.js" */
/** @import { Plotting } from "./plotting.js" */
/** @import { Service, TreeNode } from "./services.js" */

/** The gateway gives a page the values of so many. */
const MAX_ROWS = 300;
const MAX_SIGNALS_UNFOLDED = 60;
/** A debug service counts them in 32 bits. */
export const MAX_CYCLES = 2 ** 32 - 1;

/** @typedef {{ node: TreeNode, path: string, depth: number, isOpen: boolean }} Row */
/** @typedef {{ signal: string, row: HTMLElement, value: HTMLElement, trace: HTMLButtonElement }} Cells */

export class TreeView {
  /** What the user has folded or unfolded, by service and path. @type {Map<string, boolean>} */
  #chosen = new Map();
  /** @type {Cells[]} */
  #cells = [];
  /** @type {TreeNode[]} */
  #tree = [];
  #revision = 0;
  #filter = el("input", { type: "search", placeholder: "Find a signal", "aria-label": "Find a signal" });
  #decimation = el("input", {
    type: "text",
    className: "number",
    value: "1",
    "aria-label": "Trace 1 cycle in",
  });
  #rows = el("div", { className: "debug-rows" });
  element = el(
    "div",
    { className: "debug-tree" },
    el(
      "div",
      { className: "bar" },
      this.#filter,
      el("label", {}, el("span", {}, "Trace 1 cycle in"), this.#decimation),
    ),
    this.#rows,
  );

  /** @param {Plotting} plotting @param {() => void} changed */
  constructor(plotting, changed) {
    this.plotting = plotting;
    this.changed = changed;
    this.#filter.oninput = changed;
  }

  /** Returns the signals that it shows. @param {Deeds} deeds @param {boolean} mayTrace */
  refresh(deeds, mayTrace) {
    const { service, services } = deeds;
    if (this.#tree !== service.tree) this.#revision++;
    this.#tree = service.tree;
    const mayAct = services.allowsControl && !service.fault;
    rebuild(this.#rows, [this.#revision, this.#filter.value, mayAct], () => this.#build(deeds, mayAct));
    for (const { signal, row, value, trace } of this.#cells) {
      const reading = service.readings.get(signal);
      const unit = service.signals.get(signal)?.unit ?? "";
      const decimation = reading?.decimation ?? 0;
      setText(value, reading?.value ? withUnit(reading.value, unit) : "");
      row.classList.toggle("forced", reading?.forced ?? false);
      setText(trace, decimation > 1 ? `1/${decimation}` : "Trace");
      setPressed(trace, decimation > 0);
      trace.disabled = !mayTrace || !reading;
    }
    return [...new Set(this.#cells.map(({ signal }) => signal))];
  }

  /** @param {Deeds} deeds @param {boolean} mayAct */
  #build(deeds, mayAct) {
    const rows = [...this.#walk(deeds.service, deeds.service.tree, "", 0)];
    this.#cells = [];
    const built = rows.slice(0, MAX_ROWS).map((row) => {
      const element = row.node.signal
        ? this.#signalRow(row, deeds, mayAct)
        : this.#branchRow(row, deeds.service);
      element.style.setProperty("--depth", String(row.depth));
      return element;
    });
    const more = rows.length - MAX_ROWS;
    return [
      ...built,
      more > 0 && el("p", { className: "hint" }, `${more} more rows: fold some, or find a signal by name.`),
      !rows.length && this.#filter.value && el("p", { className: "hint" }, "No signal has that in its name."),
    ];
  }

  /**
   * @param {Service} service @param {TreeNode[]} nodes @param {string} prefix @param {number} depth
   * @returns {Generator<Row>}
   */
  *#walk(service, nodes, prefix, depth) {
    const wanted = this.#filter.value.trim().toLowerCase();
    for (const node of nodes) {
      const path = prefix + node.name;
      if (node.signal) {
        if (path.toLowerCase().includes(wanted)) yield { node, path, depth, isOpen: false };
        continue;
      }
      const isOpenAtFirst =
        node.kind !== "Stage" && (depth === 0 || service.signals.size <= MAX_SIGNALS_UNFOLDED);
      const isOpen = wanted !== "" || (this.#chosen.get(`${service.label} ${path}`) ?? isOpenAtFirst);
      const inside = isOpen ? [...this.#walk(service, node.children, `${path}.`, depth + 1)] : [];
      if (inside.length || !wanted) yield { node, path, depth, isOpen };
      yield* inside;
    }
  }

  /** @param {Row} row @param {Service} service */
  #branchRow({ node, path, isOpen }, service) {
    const fold = button(node.name, () => {
      this.#chosen.set(`${service.label} ${path}`, !isOpen);
      this.#revision++;
      this.changed();
    });
    fold.className = "debug-branch";
    fold.setAttribute("aria-expanded", String(isOpen));
    return fold;
  }

  /** @param {Row} row @param {Deeds} deeds @param {boolean} mayAct */
  #signalRow({ node: { name, signal }, path }, deeds, mayAct) {
    const { service } = deeds;
    const trace = button("Trace", () => attempt(() => this.#toggleTrace(service, signal)));
    const force = button("Force", () => attempt(() => deeds.force(signal)));
    const stop = button("Break", () => attempt(() => deeds.addBreakpoint(signal)));
    force.disabled = stop.disabled = !mayAct;
    const value = el("span", { className: "value" });
    const title = `${signal} (${service.signals.get(signal)?.type || "of unknown type"})`;
    const properties = { className: "debug-signal", role: "group", "aria-label": path };
    const row = el(
      "div",
      properties,
      el("span", { className: "name", title }, name),
      value,
      trace,
      force,
      stop,
    );
    this.#cells.push({ signal, row, value, trace });
    return row;
  }

  /** @param {Service} service @param {string} path */
  async #toggleTrace(service, path) {
    if (service.readings.get(path)?.decimation) return this.plotting.untrace(service, path);
    const decimation = readBeside(this.#decimation, (text) => parseWhole(text, 1, MAX_CYCLES));
    if (decimation) await this.plotting.trace(service, path, decimation);
  }
}
