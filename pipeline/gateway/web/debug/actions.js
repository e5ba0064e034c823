/** Forcing, breaking, pausing and stepping a live plant. */

import { el } from "../ui/dom.js";
import { confirmDialog, formRow, hint, openDialog } from "../ui/popups.js";

/** @import { Breakpoint, Service, Services } from "./services.js" */

const COMPARISONS = [">", ">=", "==", "!=", "<=", "<"];
const WHILE_OPEN = "The loop runs again if this page is closed, is reloaded or loses its connection.";

/**
 * What the page can do to one plant. Each action asks for the debugger's token if need be, and one that could
 * disturb the plant asks for confirmation too.
 */
export class PlantActions {
  /** @param {Services} services @param {Service} service */
  constructor(services, service) {
    this.services = services;
    this.service = service;
  }

  /** Resolves to whether the page is unlocked. */
  async unlock() {
    if (this.services.isUnlocked) return true;
    const field = el("input", { type: "password", autocomplete: "off", required: true });
    return openDialog({
      title: "Unlock the debugger",
      body: [
        el(
          "p",
          {},
          "Forcing, pausing, breaking and stepping act on a live plant, and take a token of their own.",
        ),
        formRow("Debugger's token", field),
        hint(
          "It is in the file debug-token, which the hub names when it starts. This tab keeps it until Lock.",
        ),
      ],
      action: "Unlock",
      accept: () => this.services.unlock(field.value.trim()),
    });
  }

  /** @param {string} path */
  async force(path) {
    if (!(await this.unlock())) return;
    const { label, status, signals } = this.service;
    const elements = signals.get(path)?.elements ?? 1;
    const field = this.#valueField(path);
    const until = status?.releasesForces ? "or this page is closed" : "even after this page is closed";
    await openDialog({
      title: `Force ${path}?`,
      body: [
        el("p", {}, `The live plant ${label} will use this value until it is released, ${until}.`),
        formRow(this.#caption(path), field),
        elements > 1 && hint(`Give one value for all ${elements} elements, or one for each.`),
      ],
      action: "Force",
      isDangerous: true,
      accept: () => this.service.command("debugForce", { path, value: field.value, confirmed: true }),
    });
  }

  /** @param {string} [path] By default, every force. */
  async release(path) {
    if (!(await this.unlock())) return;
    await confirmDialog(
      `Release ${path ?? "every force"}?`,
      `The live plant ${this.service.label} goes back to its own value at once.`,
      "Release",
      () => this.service.command("debugUnforce", { path }),
    );
  }

  /** @param {string} path */
  async addBreakpoint(path) {
    if (!(await this.unlock())) return;
    const choice = el("select", {}, ...COMPARISONS.map((each) => el("option", {}, each)));
    const field = this.#valueField(path);
    await openDialog({
      title: `Break on ${path}?`,
      body: [
        el(
          "p",
          {},
          `The live plant ${this.service.label} loses its control loop each time this becomes true.`,
        ),
        formRow("Comparison", choice),
        formRow(this.#caption(path), field),
        hint("The breakpoint lasts as long as this page's connection."),
      ],
      action: "Set breakpoint",
      isDangerous: true,
      accept: () => this.#setBreakpoint({ name: path, comparison: choice.value, value: field.value.trim() }),
    });
  }

  /** Those that ended with a connection. @param {string} listing */
  async restoreBreakpoints(listing) {
    if (!(await this.unlock())) return;
    const { label, own } = this.service;
    await confirmDialog(
      "Set the breakpoints again?",
      `The live plant ${label} loses its control loop each time ${listing}.`,
      "Set again",
      async () => {
        for (const point of own.ended) await this.#setBreakpoint(point);
        own.dismiss();
      },
    );
  }

  /** @param {Breakpoint} point */
  async #setBreakpoint({ name, comparison, value }) {
    await this.service.command("debugBreak", { path: name, comparison, value, confirmed: true });
    this.service.own.add({ name, comparison, value });
  }

  /** @param {string} path */
  async clearBreakpoints(path) {
    if (!(await this.unlock())) return;
    this.service.own.forget(path);
    await this.service.command("debugUnbreak", { path });
  }

  async pause() {
    if (!(await this.unlock())) return;
    await confirmDialog(
      `Pause ${this.service.label}?`,
      `The live plant is not controlled while its loop is paused. ${WHILE_OPEN}`,
      "Pause",
      async () => {
        await this.service.command("debugPause", { confirmed: true });
        this.service.own.holdsLoop = true;
      },
    );
  }

  /** @param {number} cycles */
  async step(cycles) {
    if (!(await this.unlock())) return;
    const step = async () => {
      await this.service.command("debugStep", { cycles, confirmed: true });
      this.service.isSteppingConfirmed = this.service.own.holdsLoop = true;
    };
    if (this.service.isSteppingConfirmed) return step();
    await confirmDialog(
      `Step ${this.service.label}?`,
      `The live plant's loop runs ${cycles} cycle${cycles === 1 ? "" : "s"} and pauses.` +
        ` Further steps do not ask, until it is resumed. ${WHILE_OPEN}`,
      "Step",
      step,
    );
  }

  async resume() {
    if (!(await this.unlock())) return;
    // A breakpoint may stop the loop again before the page has seen it run.
    this.service.isSteppingConfirmed = false;
    await this.service.command("debugResume");
  }

  /** @param {string} path */
  #valueField(path) {
    const placeholder = `now ${this.service.readings.get(path)?.value || "unknown"}`;
    return el("input", {
      required: true,
      autocomplete: "off",
      spellcheck: false,
      autofocus: true,
      placeholder,
    });
  }

  /** @param {string} path */
  #caption(path) {
    const { type, unit } = this.service.signals.get(path) ?? {};
    const details = [type, unit].filter(Boolean).join(", ");
    return details ? `Value (${details})` : "Value";
  }
}
