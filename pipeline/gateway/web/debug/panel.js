/**
 * The debugger's panel, with its tree of signals and its log. The page has one only if the hub names a debug
 * service.
 */

import { parseWhole } from "../model/typed.js";
import { withUnit } from "../model/units.js";
import { button, div, el, rebuild, setPressed, setText, span } from "../ui/dom.js";
import { labelled, numberInput, readBeside, searchInput } from "../ui/fields.js";
import { Panel } from "../ui/panels.js";
import { actionButton, attempt, hint, sentence } from "../ui/popups.js";
import { PlantActions } from "./actions.js";
import { refreshAlarms } from "./alarms.js";
import { Plotting } from "./plotting.js";
import { Services } from "./services.js";

/** @import { App } from "../app.js" */
/** @import { LogRecord, Service, TreeNode } from "./services.js" */

/** A narrower window has no room for the panes between two panels. */
const ROOM_FOR_TWO_PX = 1100;
/** The gateway gives a page the values of so many. */
const MAX_TREE_ROWS = 300;
const MAX_SIGNALS_UNFOLDED = 60;
/** A debug service counts them in 32 bits. */
const MAX_CYCLES = 2 ** 32 - 1;
const LOG_LEVELS = ["Debug", "Information", "Warning", "FatalError"];
const NEAR_END_PX = 8;

/** @typedef {{ node: TreeNode, path: string, depth: number, isOpen: boolean }} Row */
/** @typedef {{ signal: string, row: HTMLElement, value: HTMLElement, trace: HTMLButtonElement }} Cells */

/** @param {App} app @param {Panel} signalList It makes way in a narrow window. */
export function addDebugger(app, signalList) {
  const services = new Services(app);
  /** @type {DebuggerPanel | null} */
  let panel = null;
  let wasOpen = true; // A reload leaves the panels as they were.
  app.onChange(() => {
    if (services.byLabel.size) panel ??= new DebuggerPanel(app, services);
    panel?.refresh();
    const isOpen = panel?.panel.isOpen ?? wasOpen;
    if (isOpen && !wasOpen && innerWidth < ROOM_FOR_TWO_PX) signalList.setOpen(false);
    wasOpen = isOpen;
    refreshAlarms(services, (service) => panel?.show(service));
  });
}

/** Shows one service at a time, and asks for the values of only the signals that are in view. */
class DebuggerPanel {
  #choice = el("select", { "aria-label": "Debug service" });
  #state = el("span", { className: "debug-state", role: "status", "aria-live": "off" });
  #cycles = numberInput("Cycles to step", "1");
  #pause = this.#button("Pause loop…", (actions) => actions.pause());
  #step = this.#button("Step", (actions) => {
    const cycles = readBeside(this.#cycles, (text) => parseWhole(text, 1, MAX_CYCLES));
    return cycles && actions.step(cycles);
  });
  #resume = this.#button("Resume", (actions) => actions.resume());
  #unlock = this.#button("Unlock…", (actions) => actions.unlock());
  #lock = this.#button("Lock", (actions) => actions.services.lock());
  #note = hint("");
  #requests = div("debug-requests");

  /** @param {App} app @param {Services} services */
  constructor(app, services) {
    this.app = app;
    this.services = services;
    this.tree = new TreeView(new Plotting(app), () => app.changed());
    this.log = new LogView(() => app.changed());
    this.panel = new Panel(app, { id: "debugger", title: "Debugger", side: "right" });
    this.panel.element.append(
      div("bar", this.#choice, this.#state, this.#unlock, this.#lock),
      div("bar", this.#pause, this.#step, this.#cycles, this.#resume),
      this.#note,
      this.#requests,
      this.tree.element,
      this.log.element,
    );
    this.#choice.onchange = () => app.changed();
    this.#lock.title = "Forget the token. This also ends this page's pause and breakpoints.";
    this.#lock.className = this.#unlock.className = "debug-lock";
  }

  /** @param {Service} service */
  show(service) {
    this.#choice.value = service.label;
    this.panel.setOpen(true);
  }

  refresh() {
    const { byLabel, allowsControl, isUnlocked } = this.services;
    const labels = [...byLabel.keys()];
    rebuild(this.#choice, labels, () => labels.map((label) => el("option", {}, label)));
    this.panel.button.hidden = !labels.length;
    if (!labels.length && this.panel.isOpen) this.panel.setOpen(false);
    const actions = this.panel.isOpen ? this.#actions() : null;
    for (const other of byLabel.values()) if (other !== actions?.service) other.show(null);
    if (!actions) return;

    const { service } = actions;
    const mayAct = allowsControl && !service.fault;
    setText(this.#state, stateText(service));
    this.#state.classList.toggle("stopped", service.isStopped || service.fault !== "");
    this.#pause.disabled = !mayAct || service.status?.state === "paused";
    this.#step.disabled = this.#cycles.disabled = !mayAct;
    // A service that reports nothing may have stopped at a breakpoint.
    this.#resume.disabled = !mayAct || (!service.isStopped && service.status?.isReported === true);
    this.#unlock.hidden = !allowsControl || isUnlocked;
    this.#lock.hidden = !isUnlocked;
    setText(this.#note, noteText(service, allowsControl));
    this.#refreshRequests(actions, mayAct);
    service.show(this.tree.refresh(actions, this.app.mayChange));
    this.log.refresh(service);
  }

  /** The forces and the breakpoints, which a folded or filtered tree would hide.
   * @param {PlantActions} actions @param {boolean} mayAct */
  #refreshRequests(actions, mayAct) {
    const { forces = [], breakpoints = [] } = actions.service.status ?? {};
    /** @param {string} className @param {string} text @param {string} verb @param {() => unknown} undo */
    const line = (className, text, verb, undo) => {
      const control = actionButton(verb, undo);
      control.disabled = !mayAct;
      return div(className, el("span", {}, text), control);
    };
    rebuild(this.#requests, [actions.service.label, forces, breakpoints, mayAct], () => [
      ...forces.map(({ name, value }) =>
        line("forced", `FORCED ${name} = ${value}`, "Release…", () => actions.release(name)),
      ),
      ...breakpoints.map(({ name, comparison, value }) =>
        line("armed", `Break when ${name} ${comparison} ${value}`, "Clear", () =>
          actions.clearBreakpoints(name),
        ),
      ),
    ]);
  }

  #actions() {
    const service = this.services.byLabel.get(this.#choice.value);
    return service ? new PlantActions(this.services, service) : null;
  }

  /** @param {string} text @param {(actions: PlantActions) => unknown} act */
  #button(text, act) {
    return button(text, () => {
      const actions = this.#actions();
      if (actions) attempt(() => act(actions));
    });
  }
}

/** The object tree, with each signal's value and buttons. */
class TreeView {
  /** What the user has folded or unfolded, by service and path. @type {Map<string, boolean>} */
  #chosen = new Map();
  /** @type {Cells[]} */
  #cells = [];
  /** @type {TreeNode[]} */
  #tree = [];
  #revision = 0;
  #filter = searchInput("Find a signal");
  #decimation = numberInput("Trace 1 cycle in", "1");
  #rows = div("debug-rows");
  element = div(
    "debug-tree",
    div("bar", this.#filter, labelled("Trace 1 cycle in", this.#decimation)),
    this.#rows,
  );

  /** @param {Plotting} plotting @param {() => void} changed */
  constructor(plotting, changed) {
    this.plotting = plotting;
    this.changed = changed;
    this.#filter.oninput = changed;
  }

  /** Returns the signals that it shows. @param {PlantActions} actions @param {boolean} mayTrace */
  refresh(actions, mayTrace) {
    const { service, services } = actions;
    if (this.#tree !== service.tree) this.#revision++;
    this.#tree = service.tree;
    const mayAct = services.allowsControl && !service.fault;
    rebuild(this.#rows, [this.#revision, this.#filter.value, mayAct], () => this.#build(actions, mayAct));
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

  /** @param {PlantActions} actions @param {boolean} mayAct */
  #build(actions, mayAct) {
    const rows = [...this.#walk(actions.service, actions.service.tree, "", 0)];
    this.#cells = [];
    const built = rows.slice(0, MAX_TREE_ROWS).map((row) => {
      const element = row.node.signal
        ? this.#signalRow(row, actions, mayAct)
        : this.#branchRow(row, actions.service);
      element.style.setProperty("--depth", String(row.depth));
      return element;
    });
    const more = rows.length - MAX_TREE_ROWS;
    return [
      ...built,
      more > 0 && hint(`${more} more rows: fold some, or find a signal by name.`),
      !rows.length && this.#filter.value && hint("No signal has that in its name."),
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

  /** @param {Row} row @param {PlantActions} actions @param {boolean} mayAct */
  #signalRow({ node: { name, signal }, path }, actions, mayAct) {
    const { service } = actions;
    const trace = actionButton("Trace", () => this.#toggleTrace(service, signal));
    const force = actionButton("Force", () => actions.force(signal));
    const stop = actionButton("Break", () => actions.addBreakpoint(signal));
    force.disabled = stop.disabled = !mayAct;
    const value = span("value");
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

/** The loop's log, by level and by text. It follows the newest line until the user scrolls up. */
class LogView {
  /** @type {Map<LogRecord, HTMLElement>} */
  #lines = new Map();
  /** @type {unknown[]} */
  #shownFrom = [];
  #level = el(
    "select",
    { "aria-label": "Least log level" },
    ...LOG_LEVELS.map((level) => el("option", {}, level)),
  );
  #text = searchInput("Find in the log");
  #list = el("div", { className: "debug-lines", role: "log", "aria-live": "off", tabIndex: 0 });
  #fold = button("Log", () => this.#setOpen(this.#list.hidden !== false));
  #isAtEnd = true;
  element = div("debug-log", div("bar", this.#fold, this.#text, this.#level), this.#list);

  /** @param {() => void} changed */
  constructor(changed) {
    this.#level.onchange = this.#text.oninput = changed;
    this.#fold.className = "debug-branch";
    // Rows that suit a finger are tall, and the tree needs the room.
    this.#setOpen(!matchMedia("(pointer: coarse)").matches);
    const list = this.#list;
    let topPx = 0;
    list.onscroll = () => {
      // The event comes late, by when a banner may have made the list shorter. So only going up leaves the end.
      const isNearEnd = list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_END_PX;
      this.#isAtEnd = isNearEnd || (this.#isAtEnd && list.scrollTop >= topPx);
      topPx = list.scrollTop;
    };
    new ResizeObserver(() => this.#follow()).observe(list);
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.#fold.ariaExpanded = String(isOpen);
    this.#list.hidden = this.#text.hidden = this.#level.hidden = !isOpen;
  }

  #follow() {
    if (this.#isAtEnd) this.#list.scrollTop = this.#list.scrollHeight;
  }

  /** Lines are added and removed one by one, so a selection and the scroll stay. @param {Service} service */
  refresh({ log }) {
    const from = [log, this.#level.value, this.#text.value];
    if (from.every((each, at) => each === this.#shownFrom[at])) return;
    this.#shownFrom = from;
    const kept = new Set(log);
    for (const [record, line] of this.#lines) {
      if (kept.has(record)) continue;
      line.remove();
      this.#lines.delete(record);
    }
    const quieter = LOG_LEVELS.slice(0, this.#level.selectedIndex);
    const wanted = this.#text.value.toLowerCase();
    for (const record of log) {
      const line = this.#lines.get(record) ?? this.#list.appendChild(lineOf(record));
      this.#lines.set(record, line);
      line.hidden = quieter.includes(record.level) || !record.message.toLowerCase().includes(wanted);
    }
    this.#follow();
  }
}

/** @param {Service} service */
function stateText({ status, fault }) {
  if (fault || !status) return fault === "connecting" ? "Connecting…" : "Not connected";
  const state = status.state === "running" ? "Running" : status.state.toUpperCase();
  return status.cycle === null ? state : `${state}, cycle ${status.cycle}`;
}

/** @param {Service} service @param {boolean} allowsControl */
function noteText({ status, fault }, allowsControl) {
  const notes = [
    fault && fault !== "connecting" && `${sentence(fault)}.`,
    status?.drops && `${status.drops} traced cycles were dropped.`,
    status?.isReported === false &&
      "This service reports no state, so only what was asked through this gateway shows.",
    !allowsControl && "This hub does not allow forcing, pausing, breaking or stepping (DebugControl).",
  ];
  return notes.filter(Boolean).join(" ");
}

/** @param {LogRecord} record */
function lineOf({ level, time, message }) {
  const when = time === null ? "" : new Date(time * 1000).toTimeString().slice(0, 8);
  const heading = span("dim", `${when} ${level} `);
  return el("div", { "data-level": level }, heading, message);
}
