/** The debugger's panel. The page has one only if the hub names a debug service. */

import { parseWhole } from "../model/typed.js";
import { button, el, rebuild, setText } from "../ui/dom.js";
import { readBeside } from "../ui/fields.js";
import { attempt, sentence } from "../ui/notices.js";
import { Panel } from "../ui/panels.js";
import { refreshAlarms } from "./alarms.js";
import { Deeds } from "./deeds.js";
import { LogView } from "./log.js";
import { Plotting } from "./plotting.js";
import { Services } from "./services.js";
import { MAX_CYCLES, TreeView } from "./tree.js";

/** @import { App } from "../app.js" */
/** @import { Service } from "./services.js" */

/** A narrower window has no room for the panes between two panels. */
const ROOM_FOR_TWO_PX = 1100;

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

class DebuggerPanel {
  #choice = el("select", { "aria-label": "Debug service" });
  #state = el("span", { className: "debug-state", role: "status", "aria-live": "off" });
  #cycles = el("input", { type: "text", className: "number", value: "1", "aria-label": "Cycles to step" });
  #pause = this.#button("Pause loop…", (deeds) => deeds.pause());
  #step = this.#button("Step", (deeds) => {
    const cycles = readBeside(this.#cycles, (text) => parseWhole(text, 1, MAX_CYCLES));
    return cycles && deeds.step(cycles);
  });
  #resume = this.#button("Resume", (deeds) => deeds.resume());
  #unlock = this.#button("Unlock…", (deeds) => deeds.unlock());
  #lock = this.#button("Lock", (deeds) => deeds.services.lock());
  #note = el("p", { className: "hint" });
  #wishes = el("div", { className: "debug-wishes" });

  /** @param {App} app @param {Services} services */
  constructor(app, services) {
    this.app = app;
    this.services = services;
    this.tree = new TreeView(new Plotting(app), () => app.changed());
    this.log = new LogView(() => app.changed());
    this.panel = new Panel(app, { id: "debugger", title: "Debugger", side: "right" });
    this.panel.element.append(
      el("div", { className: "bar" }, this.#choice, this.#state, this.#unlock, this.#lock),
      el("div", { className: "bar" }, this.#pause, this.#step, this.#cycles, this.#resume),
      this.#note,
      this.#wishes,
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
    const deeds = this.panel.isOpen ? this.#deeds() : null;
    for (const other of byLabel.values()) if (other !== deeds?.service) other.show(null);
    if (!deeds) return;

    const { service } = deeds;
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
    this.#refreshWishes(deeds, mayAct);
    service.show(this.tree.refresh(deeds, this.app.mayChange));
    this.log.refresh(service);
  }

  /** The forces and the breakpoints, which a folded or filtered tree would hide.
   * @param {Deeds} deeds @param {boolean} mayAct */
  #refreshWishes(deeds, mayAct) {
    const { forces = [], breakpoints = [] } = deeds.service.status ?? {};
    /** @param {string} className @param {string} text @param {string} verb @param {() => unknown} undo */
    const line = (className, text, verb, undo) => {
      const control = button(verb, () => attempt(undo));
      control.disabled = !mayAct;
      return el("div", { className }, el("span", {}, text), control);
    };
    rebuild(this.#wishes, [deeds.service.label, forces, breakpoints, mayAct], () => [
      ...forces.map(({ name, value }) =>
        line("forced", `FORCED ${name} = ${value}`, "Release…", () => deeds.release(name)),
      ),
      ...breakpoints.map(({ name, comparison, value }) =>
        line("armed", `Break when ${name} ${comparison} ${value}`, "Clear", () =>
          deeds.clearBreakpoints(name),
        ),
      ),
    ]);
  }

  #deeds() {
    const service = this.services.byLabel.get(this.#choice.value);
    return service ? new Deeds(this.services, service) : null;
  }

  /** @param {string} text @param {(deeds: Deeds) => unknown} act */
  #button(text, act) {
    return button(text, () => {
      const deeds = this.#deeds();
      if (deeds) attempt(() => act(deeds));
    });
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
