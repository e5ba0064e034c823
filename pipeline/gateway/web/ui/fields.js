/** Fields: those of a bar, which follow the hub while nobody is typing in them, and those of a dialog. */

import { Refusal, readField } from "../model/refusal.js";
import { parseNumber } from "../model/typed.js";
import { typedText } from "../model/units.js";
import { el, rebuild, setText, span } from "./dom.js";
import { attempt } from "./popups.js";

const NOTE_MARGIN_PX = 4;
const fieldNote = el("p", { id: "field-note", hidden: true });
/** @type {HTMLElement | null} */
let notedControl = null;
let noteFrame = 0;

/** @typedef {[value: string, text: string][]} Options */

/**
 * @typedef {object} QuantityOptions
 * @property {string | (() => string)} [unit]
 * @property {string} [blank] What an empty field means. Without this it may not be empty.
 * @property {(text: string, unit: string) => number} [parse]
 * @property {(value: number, unit: string) => string} [describe]
 */

/** @param {string} caption @param {HTMLElement} control */
export function labelled(caption, control) {
  return el("label", {}, el("span", {}, caption), control);
}

/**
 * The text of a bar's field. What is typed stays, and is marked, until its owner has applied it or Escape
 * drops it.
 */
export class BarInput {
  isEdited = false;
  /** Whether what is typed has been offered, and was not taken. */
  #isHeldBack = false;
  #shown = "";

  /**
   * @param {string} caption
   * @param {() => unknown} finish Called on Enter, on Escape and as the focus leaves, if it was edited.
   * @param {(text: string) => string} [understand] The text as it would be shown. It may raise a Refusal.
   */
  constructor(caption, finish, understand) {
    const input = numberInput(caption);
    this.control = input;
    this.caption = caption;
    input.oninput = () => {
      this.isEdited = true;
      input.dataset.edited = "";
      input.removeAttribute("aria-invalid");
      showFieldNote(input, understand ? understood(input.value, understand) : "", "understood");
    };
    input.onblur = () => this.isEdited && finish();
    input.onkeydown = ({ key }) => {
      if (!this.isEdited || (key !== "Enter" && key !== "Escape")) return;
      if (key === "Escape") this.revert();
      finish();
    };
  }

  /** @param {string} text */
  show(text) {
    const isOutdated = text !== this.#shown && document.activeElement !== this.control;
    this.#shown = text;
    if (this.isEdited && isOutdated && this.#isHeldBack) this.revert();
    else if (!this.isEdited && this.control.value !== text) this.control.value = text;
  }

  /** What was typed has not been taken. It gives way if a colleague, or a drag, sets the value. */
  holdBack() {
    this.#isHeldBack = this.isEdited;
  }

  revert() {
    this.isEdited = this.#isHeldBack = false;
    delete this.control.dataset.edited;
    this.control.removeAttribute("aria-invalid");
    hideFieldNote(this.control);
    if (this.control.value !== this.#shown) this.control.value = this.#shown;
  }
}

/** A field of a bar that stands alone, and acts as it is left. */
export class TextField extends BarInput {
  /**
   * @param {string} caption
   * @param {(text: string) => unknown} accept If it raises a Refusal, the text stays.
   * @param {(text: string) => string} [understand]
   */
  constructor(caption, accept, understand) {
    super(caption, () => this.#submit(accept), understand);
  }

  /** @param {(text: string) => unknown} accept */
  async #submit(accept) {
    const text = this.control.value;
    if (!this.isEdited) return;
    try {
      await accept(text);
      if (this.control.value === text) this.revert();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.holdBack();
      refuseBeside(this.control, `${this.caption}: ${error.message}`);
    }
  }
}

/** @param {HTMLElement} control One of a bar. @param {string} text */
export function refuseBeside(control, text) {
  control.setAttribute("aria-invalid", "true");
  showFieldNote(control, text, "refused");
}

/**
 * For a bar's field that a button reads. Null if it is refused; the reason then stands beside it until it is edited.
 * @template Value @param {HTMLInputElement} input @param {(text: string) => Value} parse
 */
export function readBeside(input, parse) {
  try {
    return parse(input.value);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    refuseBeside(input, `${input.getAttribute("aria-label")}: ${error.message}`);
    const clearMark = () => {
      input.removeAttribute("aria-invalid");
      hideFieldNote(input);
    };
    input.addEventListener("input", clearMark, { once: true });
    return null;
  }
}

/**
 * Empty if that would only repeat the text. Half a number is no mistake yet, so a refusal gives nothing too.
 * @param {string} text @param {(text: string) => string} understand
 */
function understood(text, understand) {
  try {
    const meaning = text.trim() && understand(text);
    return meaning === text.trim() ? "" : `= ${meaning}`;
  } catch (error) {
    if (error instanceof Refusal) return "";
    throw error;
  }
}

/** A dialog's field for a number, which shows how it understands the text as that is typed. */
export class QuantityInput {
  #meaning = span("understood");
  #options;

  /** @param {string} text @param {QuantityOptions} [options] */
  constructor(text, { unit = "", blank = "", parse = parseNumber, describe = typedText } = {}) {
    this.#options = { unit: typeof unit === "string" ? () => unit : unit, parse, describe };
    this.control = textInput(text, blank);
    this.element = span("quantity", this.control, this.#meaning);
    this.control.addEventListener("input", () => this.refresh());
    this.refresh();
  }

  /** Null if it is empty and may be. Otherwise a number, or a refusal of its row. */
  value() {
    const { value, placeholder, dataset } = this.control;
    if (placeholder && !value.trim()) return null;
    return readField(dataset.field ?? "", () => this.#options.parse(value, this.#options.unit()));
  }

  /** After its unit has changed. */
  refresh() {
    const { unit, parse, describe } = this.#options;
    const meaning = understood(this.control.value, (text) => describe(parse(text, unit()), unit()));
    setText(this.#meaning, meaning);
  }
}

/** A list in a bar. It shows the hub's value, and springs back to that if a choice is refused. */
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

/** For a bar. @param {string} name */
export function numberInput(name, value = "") {
  return el("input", { type: "text", className: "number", value, spellcheck: false, "aria-label": name });
}

/** For the filter of a list. @param {string} name */
export function searchInput(name) {
  return el("input", { type: "search", placeholder: name, "aria-label": name });
}

/** @param {readonly string[]} values @returns {Options} */
export function capitalised(values) {
  return values.map((value) => [value, value[0].toUpperCase() + value.slice(1)]);
}

/** @param {Options} options */
function optionsOf(options) {
  return options.map(([value, text]) => el("option", { value }, text));
}

/**
 * Hangs a line under a field of a bar: how its text is understood, or why it is refused. One shows at a time.
 * @param {HTMLElement} control @param {string} text Empty for none. @param {"understood" | "refused"} tone
 */
function showFieldNote(control, text, tone) {
  hideFieldNote();
  if (!text) return;
  notedControl = control;
  control.setAttribute("aria-describedby", fieldNote.id);
  Object.assign(fieldNote, { textContent: text, className: tone, hidden: false });
  fieldNote.role = tone === "refused" ? "alert" : "status";
  document.body.append(fieldNote);
  placeFieldNote();
}

/** @param {HTMLElement} [control] Only if the note is this one's. */
export function hideFieldNote(control) {
  if (control && control !== notedControl) return;
  notedControl?.removeAttribute("aria-describedby");
  notedControl = null;
  fieldNote.hidden = true;
  cancelAnimationFrame(noteFrame);
}

/** A bar wraps anew as panels and banners come and go, and no event tells of that. */
function placeFieldNote() {
  if (!notedControl?.getClientRects().length) return hideFieldNote();
  const { left, top, bottom } = notedControl.getBoundingClientRect();
  const { offsetWidth, offsetHeight } = fieldNote;
  const fitsBelow = bottom + offsetHeight + NOTE_MARGIN_PX < innerHeight;
  fieldNote.style.left = `${Math.max(Math.min(left, innerWidth - offsetWidth - NOTE_MARGIN_PX), 0)}px`;
  fieldNote.style.top = `${fitsBelow ? bottom + NOTE_MARGIN_PX : top - offsetHeight - NOTE_MARGIN_PX}px`;
  noteFrame = requestAnimationFrame(placeFieldNote);
}
