/** The trigger's settings that its kind uses, in calibrated units. The rarer ones are in `trigger_menu.js`. */

import { isUsed } from "../model/levels.js";
import { FieldRefusal, Refusal, readField } from "../model/refusal.js";
import { parseBits, parseNumber } from "../model/typed.js";
import { printable, typedText } from "../model/units.js";
import { el } from "./dom.js";
import { hideFieldNote } from "./field_note.js";
import { BarInput, ChoiceField, capitalised, labelled, refuseBeside } from "./fields.js";
import { menuButton } from "./menu.js";
import { toast } from "./notices.js";
import { moreItems, signalOptions } from "./trigger_menu.js";

/** @import { App } from "../app.js" */
/** @import { Options } from "./fields.js" */

/** How long a refusal shows if no typed text is left to mend or drop, as when a choice has sprung back. */
const REFUSAL_MS = 12_000;
/**
 * In the bar's order. One with no unit is in the signal's.
 * @type {Record<string, { caption: string, choices?: string[], unit?: string, isBits?: boolean, isOptional?: boolean }>}
 */
const FIELDS = {
  signal: { caption: "Signal", choices: [] },
  kind: {
    caption: "Kind",
    choices: ["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"],
  },
  edge: { caption: "Edge", choices: ["rising", "falling", "both"] },
  crossing: { caption: "Crossing", choices: ["leave", "enter"] },
  threshold: { caption: "Level" },
  upper: { caption: "Upper" },
  hysteresis: { caption: "Hyst." },
  longerSec: { caption: "Longer", unit: "s", isOptional: true },
  shorterSec: { caption: "Shorter", unit: "s", isOptional: true },
  mask: { caption: "Mask", isBits: true },
  pattern: { caption: "Pattern", isBits: true, isOptional: true },
  windowSec: { caption: "Window", unit: "s" },
  prePercent: { caption: "Pre", unit: "%" },
  mode: { caption: "Mode", choices: ["normal", "single", "auto"] },
};

/**
 * Settings depend on each other, so all that has been typed is sent together, whenever a field is left. If the
 * hub refuses, the texts stay, marked, to be sent again with the next change.
 */
export class TriggerForm {
  /** @type {Map<string, BarInput>} */
  #inputs = new Map();
  /** @type {Map<string, ChoiceField>} */
  #choices = new Map();
  /** What to hide of a field that the kind does not use. @type {Map<string, HTMLElement>} */
  #parts = new Map();
  #listed = { from: "", options: /** @type {Options} */ ([]) };
  #shownName = "";
  #refusalTimer = 0;
  /** @type {Promise<unknown>} */
  #applying = Promise.resolve();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    for (const [name, { caption, choices }] of Object.entries(FIELDS)) {
      if (choices) {
        const field = new ChoiceField(caption, (value) => this.#choose(name, value));
        this.#choices.set(name, field);
        this.#parts.set(name, name === "signal" ? labelled(caption, field.control) : field.control);
      } else {
        const understand = (/** @type {string} */ text) => this.#text(name, this.#parse(name, text));
        const input = new BarInput(caption, () => this.apply(), understand);
        this.#inputs.set(name, input);
        this.#parts.set(name, labelled(caption, input.control));
      }
    }
    const more = menuButton("More", () => moreItems(app));
    this.element = el("div", { id: "trigger-fields", className: "bar" }, ...this.#parts.values(), more);
    app.onChange(() => this.#refresh());
  }

  /**
   * Resolves to whether the hub now has what the bar shows. If not, the reason is on screen.
   * @param {string} [outcome] What a refusal means for the user.
   */
  apply(outcome = "Not applied") {
    const turn = this.#applying.then(() => this.#send(outcome));
    this.#applying = turn.catch(() => {}); // The caller gets the error.
    return turn;
  }

  askForSignal() {
    this.#refuse(new FieldRefusal("signal", "choose the one to trigger on first"), "Not armed");
  }

  /** @param {string} outcome */
  async #send(outcome) {
    const typed = [...this.#inputs]
      .filter(([, input]) => input.isEdited)
      .map(([name, input]) => ({ name, input, text: input.control.value }));
    try {
      const changes = typed.map(({ name, text }) => [name, readField(name, () => this.#parse(name, text))]);
      if (changes.length) await this.app.triggers.edit(Object.fromEntries(changes));
    } catch (error) {
      for (const { input } of typed) input.holdBack();
      this.#refuse(error, outcome);
      return false;
    }
    this.#clearRefusal();
    for (const { input, text } of typed) if (input.control.value === text) input.revert();
    return true;
  }

  /** A choice is sent by itself, since it brings the settings that it needs. @param {string} name @param {string} value */
  async #choose(name, value) {
    try {
      await this.app.triggers.edit({ [name]: value });
    } catch (error) {
      this.#refuse(error, `${FIELDS[name].caption} not changed`);
      return;
    }
    await this.apply();
  }

  /** @param {unknown} error @param {string} outcome */
  #refuse(error, outcome) {
    if (!(error instanceof Refusal)) throw error;
    this.#clearRefusal();
    const name = error instanceof FieldRefusal ? error.field : "";
    const field = this.#inputs.get(name) ?? this.#choices.get(name);
    if (!field || this.#parts.get(name)?.hidden) return toast(`${outcome}: ${error.message}`, "error");
    this.element.hidden = false;
    refuseBeside(field.control, printable(`${FIELDS[name].caption}: ${error.message}. ${outcome}.`));
    if (!this.#isEdited) this.#refusalTimer = setTimeout(() => this.#clearRefusal(), REFUSAL_MS);
  }

  #clearRefusal() {
    clearTimeout(this.#refusalTimer);
    for (const { control } of [...this.#inputs.values(), ...this.#choices.values()]) {
      if (!control.hasAttribute("aria-invalid")) continue;
      control.removeAttribute("aria-invalid");
      hideFieldNote(control);
    }
  }

  #refresh() {
    const { triggers, directory } = this.app;
    const { settings } = triggers;
    const [kind, isDisabled] = [settings?.kind ?? "edge", !triggers.mayEdit || !settings];
    const isAnother = triggers.name !== this.#shownName;
    this.#shownName = triggers.name;
    for (const [name, part] of this.#parts) part.hidden = !isUsed(name, kind);
    const key = directory.catalogue.find(settings?.signal ?? "")?.key ?? settings?.signal ?? "";
    const from = `${directory.revision} ${key}`;
    if (from !== this.#listed.from) this.#listed = { from, options: signalOptions(this.app, key, "Choose…") };
    for (const [name, field] of this.#choices) {
      field.control.disabled = isDisabled;
      if (name === "signal") field.show(key, this.#listed.options);
      else field.show(settings?.[name] ?? "", capitalised(FIELDS[name].choices ?? []));
    }
    const wasEdited = this.#isEdited;
    for (const [name, input] of this.#inputs) {
      // What was typed for one trigger or kind must not reach another.
      if (input.isEdited && (isAnother || isDisabled || !isUsed(name, kind))) input.revert();
      input.control.disabled = isDisabled;
      input.show(this.#text(name, settings?.[name] ?? null));
    }
    if (wasEdited && !this.#isEdited) this.#clearRefusal();
  }

  get #isEdited() {
    return [...this.#inputs.values()].some((input) => input.isEdited);
  }

  /** @param {string} name */
  #unit(name) {
    const { triggers, directory } = this.app;
    return FIELDS[name].unit ?? directory.catalogue.find(triggers.status?.settings.signal ?? "")?.unit ?? "";
  }

  /** @param {string} name @param {string} text */
  #parse(name, text) {
    if (FIELDS[name].isOptional && !text.trim()) return null;
    return FIELDS[name].isBits ? parseBits(text) : parseNumber(text, this.#unit(name));
  }

  /** @param {string} name @param {number | bigint | null} value */
  #text(name, value) {
    if (value === null) return "";
    return FIELDS[name].isBits ? `0x${value.toString(16)}` : typedText(Number(value), this.#unit(name));
  }
}
