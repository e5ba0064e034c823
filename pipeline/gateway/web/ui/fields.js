/** Fields for a bar, which act as they are changed, and follow the hub while nobody is typing in them. */

import { Refusal } from "../model/refusal.js";
import { el, rebuild } from "./dom.js";
import { attempt } from "./notices.js";

/** @typedef {[value: string, text: string][]} Options */

/** @param {string} caption @param {HTMLElement} control */
export function labelled(caption, control) {
  return el("label", {}, el("span", {}, caption), control);
}

export class TextField {
  #isEdited = false;
  #shown = "";

  /** @param {string} name @param {(text: string) => unknown} accept If it raises a Refusal, the text stays. */
  constructor(name, accept) {
    const input = el("input", { type: "text", className: "number", spellcheck: false, "aria-label": name });
    this.control = input;
    input.oninput = () => {
      this.#isEdited = true;
    };
    input.onchange = () =>
      attempt(async () => {
        const text = input.value;
        if (!this.#isEdited) return;
        try {
          await accept(text);
        } catch (error) {
          input.setAttribute("aria-invalid", String(error instanceof Refusal));
          throw error;
        }
        if (input.value === text) this.#revert();
      });
    input.onkeydown = (event) => event.key !== "Escape" || this.#revert();
  }

  /** @param {string} text */
  show(text) {
    const isOutdated = text !== this.#shown && document.activeElement !== this.control;
    this.#shown = text;
    if (!this.#isEdited || (isOutdated && this.control.ariaInvalid === "true")) this.#revert();
  }

  #revert() {
    this.#isEdited = false;
    this.control.removeAttribute("aria-invalid");
    if (this.control.value !== this.#shown) this.control.value = this.#shown;
  }
}

export class ChoiceField {
  #isSending = false;
  #shown = "";

  /** @param {string} name @param {(value: string) => unknown} accept */
  constructor(name, accept) {
    this.control = el("select", { "aria-label": name, title: name });
    this.control.onchange = async () => {
      this.#isSending = true;
      await attempt(() => accept(this.control.value));
      this.#isSending = false;
      this.control.value = this.#shown;
    };
  }

  /** @param {string} value @param {Options} options */
  show(value, options) {
    rebuild(this.control, options, () => optionsOf(options));
    // Setting it, even to what it was, would move the highlight of a list that is open.
    if (!this.#isSending && (value !== this.#shown || this.control.value !== value))
      this.control.value = value;
    this.#shown = value;
  }
}

/** For a dialog. @param {string} value @param {Options} options */
export function choice(value, options) {
  const select = el("select", {}, ...optionsOf(options));
  select.value = value;
  return select;
}

/** For a dialog. @param {string} value */
export function textInput(value, placeholder = "") {
  return el("input", {
    type: "text",
    value,
    placeholder,
    spellcheck: false,
    autocapitalize: "off",
    maxLength: 400,
  });
}

/** @param {readonly string[]} values @returns {Options} */
export function capitalised(values) {
  return values.map((value) => [value, value[0].toUpperCase() + value.slice(1)]);
}

/** @param {Options} options */
function optionsOf(options) {
  return options.map(([value, text]) => el("option", { value }, text));
}
