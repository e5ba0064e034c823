/** The loop's log, by level and by text. */

import { button, el } from "../ui/dom.js";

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
  #fold = button("Log", () => this.#setOpen(this.#list.hidden !== false));
  #isAtEnd = true;
  element = el(
    "div",
    { className: "debug-log" },
    el("div", { className: "bar" }, this.#fold, this.#text, this.#level),
    this.#list,
  );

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
    const quieter = LEVELS.slice(0, this.#level.selectedIndex);
    const wanted = this.#text.value.toLowerCase();
    for (const record of log) {
      const line = this.#lines.get(record) ?? this.#list.appendChild(lineOf(record));
      this.#lines.set(record, line);
      line.hidden = quieter.includes(record.level) || !record.message.toLowerCase().includes(wanted);
    }
    this.#follow();
  }
}

/** @param {LogRecord} record */
function lineOf({ level, time, message }) {
  const when = time === null ? "" : new Date(time * 1000).toTimeString().slice(0, 8);
  const heading = el("span", { className: "dim" }, `${when} ${level} `);
  return el("div", { "data-level": level }, heading, message);
}
