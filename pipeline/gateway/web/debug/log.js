/** The loop's log, by level and by text. */

import { el } from "../ui/dom.js";

/** @import { LogRecord, Service } from "./services.js" */

const LEVELS = ["Debug", "Information", "Warning", "FatalError"];
const NEAR_END_PX = 8;

export class LogView {
  /** @type {Map<LogRecord, HTMLElement>} */
  #lines = new Map();
  /** @type {unknown[]} */
  #shownFrom = [];
  #level = el(
    "select",
    { "aria-label": "Least log level" },
    ...LEVELS.map((level) => el("option", {}, level)),
  );
  #text = el("input", { type: "search", placeholder: "Find in the log", "aria-label": "Find in the log" });
  #list = el("div", { className: "debug-lines", role: "log", "aria-live": "off", tabIndex: 0 });
  element = el(
    "div",
    { className: "debug-log" },
    el("div", { className: "bar" }, this.#text, this.#level),
    this.#list,
  );

  /** @param {() => void} changed */
  constructor(changed) {
    this.#level.onchange = this.#text.oninput = changed;
  }

  /** Lines are added and removed one by one, so a selection and the scroll stay. @param {Service} service */
  refresh({ log }) {
    const from = [log, this.#level.value, this.#text.value];
    if (from.every((each, at) => each === this.#shownFrom[at])) return;
    this.#shownFrom = from;
    const list = this.#list;
    const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_END_PX;
    const kept = new Set(log);
    for (const [record, line] of this.#lines) {
      if (kept.has(record)) continue;
      line.remove();
      this.#lines.delete(record);
    }
    const quieter = LEVELS.slice(0, this.#level.selectedIndex);
    const wanted = this.#text.value.toLowerCase();
    for (const record of log) {
      const line = this.#lines.get(record) ?? list.appendChild(lineOf(record));
      this.#lines.set(record, line);
      line.hidden = quieter.includes(record.level) || !record.message.toLowerCase().includes(wanted);
    }
    if (isAtEnd) list.scrollTop = list.scrollHeight;
  }
}

/** @param {LogRecord} record */
function lineOf({ level, time, message }) {
  const when = time === null ? "" : new Date(time * 1000).toTimeString().slice(0, 8);
  const heading = el("span", { className: "dim" }, `${when} ${level} `);
  return el("div", { "data-level": level }, heading, message);
}
