/** Dark and light. The style sheet has the colours, and the canvases take them from it. */

import { readStored, store } from "../storage.js";

/** What a layout stores. No red and no violet: those mark gaps and invalid samples. */
export const PALETTE = [
  "#fad65a",
  "#54ccfa",
  "#78e08c",
  "#fa96be",
  "#ffa85c",
  "#8ca6ff",
  "#5ae0d0",
  "#c8e26e",
];
const NAMES = /** @type {const} */ ([
  ...["background", "panel", "plot", "grid", "edge", "text", "dim"],
  ...["accent", "warning", "lost", "silent", "invalid"],
]);
const LIGHTEST_ON_WHITE = 150;
const DARKEST_ON_BLACK = 70;

/** @typedef {Record<(typeof NAMES)[number], string>} Colours */

/**
 * The colours in force. It follows the system's preference until the user chooses, and remembers that choice.
 */
export class Theme {
  /** `dark`, `light`, or `system`. */
  choice = readStored("theme") ?? "system";
  isLight = false;
  colours = /** @type {Colours} */ ({});
  /** @type {string[]} */
  traces = [];
  /** Stronger than the traces', so that no shot passes for the current capture. @type {string[]} */
  shots = [];
  fontFamily = "";
  #prefersLight = matchMedia("(prefers-color-scheme: light)");
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    this.#prefersLight.onchange = () => this.#apply();
    this.#apply();
  }

  /** @param {string} choice */
  choose(choice) {
    this.choice = choice;
    store("theme", choice);
    this.#apply();
  }

  /**
   * A colour that was chosen under the other theme is brought to where it can be seen.
   * @param {string} chosen
   */
  traceColour(chosen) {
    if (PALETTE.includes(chosen)) return this.traces[PALETTE.indexOf(chosen)];
    let parts = [1, 3, 5].map((at) => Number.parseInt(chosen.slice(at, at + 2), 16));
    const luma = 0.3 * parts[0] + 0.59 * parts[1] + 0.11 * parts[2];
    if (this.isLight && luma > LIGHTEST_ON_WHITE)
      parts = parts.map((part) => (part * LIGHTEST_ON_WHITE) / luma);
    else if (!this.isLight && luma < DARKEST_ON_BLACK)
      parts = parts.map((part) => part + DARKEST_ON_BLACK - luma);
    const digits = parts.map((part) => Math.min(Math.round(part), 255).toString(16).padStart(2, "0"));
    return `#${digits.join("")}`;
  }

  #apply() {
    this.isLight = this.choice === "light" || (this.choice !== "dark" && this.#prefersLight.matches);
    document.documentElement.dataset.theme = this.isLight ? "light" : "dark";
    const style = getComputedStyle(document.documentElement);
    /** @param {string} name */
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    for (const name of NAMES) this.colours[name] = read(name);
    this.traces = read("traces").split(/\s+/);
    this.shots = read("shots").split(/\s+/);
    this.fontFamily = style.fontFamily;
    this.#changed();
  }
}
