/** The cursors' values and the measurements. The hub makes them from raw samples, never from what is drawn. */

import { toJson } from "../hub/wire.js";
import { Refusal } from "../model/refusal.js";
import { SECOND_NS, shifted, toBig } from "../model/times.js";
import { parseNumber } from "../model/typed.js";
import { countText, NO_VALUE, quantityText, splitPrefix, typedText } from "../model/units.js";
import { withTimeSignals } from "../panes/kinds.js";
import { colourOf } from "../render/pane.js";
import { div, el, emptyTable, fillRows, rebuild, setText } from "./dom.js";
import { labelled, TextField } from "./fields.js";
import { Panel } from "./panels.js";
import { toast } from "./popups.js";
import { moveCursor, NUDGE_SHARE, STEP_SHARE } from "./view_bar.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Series } from "../hub/feed.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */

const MAX_ROWS = 64;
const REST_MS = 300;
/** The hub spends at most a quarter of its time on one page's figures. */
const REST_PER_WORK = 3;
/** Figures of a capture so near the one on screen are not paled, or they would flicker with each one. */
const RECENT_CAPTURE_NS = 2 * SECOND_NS;
const DIGITS = 5;
const MAX_TABLES = 4;
const MAX_CURSOR_S = 30 * 366 * 86400;
const CURSOR_TITLES = ["A", "B", "B − A"];
const TITLES = [
  "Min",
  "Max",
  "Peak to peak",
  "Mean",
  "RMS",
  "Deviation",
  "Frequency",
  "Rise time",
  "Duty",
  "Samples",
];

/** @typedef {{ question: Message, asked: string, subject: string, frame: unknown, reply: Message }} Answer */
/** @typedef {Pick<Entry, "isInteger" | "unit">} ValueKind */

/**
 * The panel of the cursors' values and the figures. It asks for one row at a time, and pales a row whose
 * figures are of an earlier view.
 */
export class Measurements {
  /** By a row's id. @type {Map<string, Answer>} */
  #answers = new Map();
  /** The answer whose raw samples the hub is reading through. @type {Answer | null} */
  #completing = null;
  #hadCursors = false;
  /** The columns are shared out over as many tables, one above the other, as it takes to show them all. */
  #tableCount = 1;
  /** The width and the titles that the count was found for. */
  #fittedTo = "";
  /** @type {string[]} */
  #titles = [];

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.panel = new Panel(app, { id: "measure", title: "Measure", side: "bottom" });
    this.times = [0, 1].map((number) => cursorField(app, number));
    this.distance = el("output", { "aria-label": "Between the cursors" });
    this.isBetween = el("input", { type: "checkbox" });
    this.isBetween.onclick = () => {
      app.measuresBetween = this.isBetween.checked;
      app.changed();
    };
    const fields = this.times.map((field, number) => labelled("AB"[number], field.control));
    const between = el("label", {}, this.isBetween, "Measure between them");
    this.bar = div("bar", ...fields, this.distance, between);
    this.tables = el("div", { className: "rows", tabIndex: 0 });
    // A row's note is its tooltip, which a touch screen never shows.
    this.tables.onclick = ({ target }) => {
      const note = /** @type {Element} */ (target).closest("tr")?.title;
      if (note) toast(note);
    };
    this.panel.element.append(this.bar, this.tables);
    app.onChange(() => this.#refresh());
    app.onDraw(() => this.#fit());
    app.connection.on("closed", () => {
      this.#completing = null;
    });
    this.#measureForever();
  }

  #rows() {
    const { layout, feed } = this.app;
    const panes = this.panel.isOpen ? withTimeSignals(layout.panes) : [];
    const rows = panes.flatMap((pane) =>
      feed
        .seriesOf(pane)
        .map((series) => ({ pane, series, id: `${series.subscription}\n${series.entry.hubKey}` })),
    );
    return [...new Map(rows.map((row) => [row.id, row])).values()].slice(0, MAX_ROWS);
  }

  #refresh() {
    const { cursorsNs } = this.app;
    if (cursorsNs && !this.#hadCursors && !this.panel.isOpen) this.panel.setOpen(true);
    this.#hadCursors = cursorsNs !== null;
    this.bar.hidden = !cursorsNs;
    this.isBetween.checked = this.app.measuresBetween;
    if (cursorsNs) {
      for (const [at, field] of this.times.entries())
        field.show(quantityText(cursorsNs[at] / SECOND_NS, "s", 12));
      const apartS = (cursorsNs[1] - cursorsNs[0]) / SECOND_NS;
      const rate = apartS ? quantityText(1 / Math.abs(apartS), "Hz", DIGITS) : NO_VALUE;
      setText(this.distance, `Δt ${quantityText(apartS, "s", 6)}   1/Δt ${rate}`);
    }
    const rows = this.#rows().map(({ pane, series, id }) => {
      const [answer, { question, subject }] = [this.#answers.get(id), this.#question(pane, series)];
      const apartNs = Math.abs(Number(question.startNs - (answer?.question.startNs ?? 0n)));
      const isOutdated = answer?.subject !== subject || (!this.#isLive(pane) && apartNs > RECENT_CAPTURE_NS);
      return { series, reply: answer?.reply ?? {}, isOutdated };
    });
    const hasInvalid = rows.some(({ reply }) => reply.figures?.invalidCount);
    const titles = [...(cursorsNs ? CURSOR_TITLES : []), ...TITLES, ...(hasInvalid ? ["Invalid"] : [])];
    this.#titles = titles;
    const texts = rows.map(({ series: { title, entry }, reply: { values = [], figures } }) => {
      // A unit that takes no prefix is the same in each cell, and is said once.
      const unit = splitPrefix(entry.unit) ? entry.unit : "";
      const kind = { isInteger: entry.isInteger, unit };
      return {
        name: title + (unit === entry.unit ? "" : ` (${entry.unit})`) + (figures?.note ? " *" : ""),
        cells: [...(cursorsNs ? cursorTexts(kind, values) : []), ...figureTexts(kind, figures ?? {})],
      };
    });
    const edges = Array.from({ length: this.#tableCount + 1 }, (_, at) =>
      Math.floor((at * titles.length) / this.#tableCount),
    );
    const parts = edges.slice(1).map((end, at) => titles.slice(edges[at], end));
    rebuild(this.tables, parts, () => parts.map((part) => emptyTable(["Signal", ...part])));
    for (const [part, body] of [...this.tables.querySelectorAll("tbody")].entries()) {
      fillRows(
        body,
        texts.map(({ name, cells }) => [name, ...cells.slice(edges[part], edges[part + 1])]),
      );
      for (const [at, { series, reply, isOutdated }] of rows.entries()) {
        body.rows[at].ariaBusy = String(isOutdated);
        body.rows[at].title = reply.figures?.note ?? "";
        body.rows[at].cells[0].style.color = colourOf(this.app, series);
      }
    }
  }

  /** The count only grows while the width and the rows stay, so that live figures do not make the tables jump. */
  #fit() {
    if (!this.panel.isOpen) return;
    const { tables } = this;
    const basis = JSON.stringify([tables.offsetWidth, this.#titles, this.#rows().map(({ id }) => id)]);
    if (basis !== this.#fittedTo && this.#tableCount > 1) {
      this.#tableCount = 1;
      this.#refresh();
    }
    this.#fittedTo = basis;
    while (tables.scrollWidth > tables.clientWidth && this.#tableCount < MAX_TABLES) {
      this.#tableCount++;
      this.#refresh();
    }
  }

  async #measureForever() {
    const startedMs = performance.now();
    const rows = this.app.connection.isOpen && !document.hidden ? this.#rows() : null;
    for (const id of this.#answers.keys())
      if (rows && !rows.some((row) => row.id === id)) this.#answers.delete(id);
    for (const { id } of rows ?? []) await this.#ask(id);
    const hasStepped = await this.#completeShortest(rows ?? []);
    if (hasStepped && !rows?.some(({ pane }) => this.#isLive(pane))) return void this.#measureForever();
    const restedMs = performance.now() + REST_PER_WORK * (performance.now() - startedMs);
    // In steps, so that a view which stops does not wait out the rest of a live one.
    do await new Promise((resolve) => setTimeout(resolve, REST_MS));
    while (this.app.navigation.shared.timeline.isLive && performance.now() < restedMs);
    this.#measureForever();
  }

  /** @param {Pane} pane */
  #isLive(pane) {
    return this.app.navigation.of(pane).timeline.isLive;
  }

  /**
   * Takes one step towards figures of every raw sample of a stopped view, and returns whether there was one to take.
   * The shortest row goes first, so that a long signal keeps no other waiting.
   * @param {{ id: string, pane: Pane }[]} rows
   */
  async #completeShortest(rows) {
    const [answer] = rows
      .flatMap(({ id, pane }) => (this.#isLive(pane) ? [] : (this.#answers.get(id) ?? [])))
      .filter(({ reply }) => reply.partial)
      .sort((a, b) => Number(a.reply.figures.count) - Number(b.reply.figures.count));
    if (!answer) return false;
    const { connection } = this.app;
    try {
      const { figures, partial } = await (answer === this.#completing
        ? connection.ask("analyseMore")
        : connection.ask("analyse", { ...answer.question, whole: true }));
      answer.reply = { ...answer.reply, figures, partial };
      this.#completing = answer;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const note = `${answer.reply.figures.note} The rest could not be read: ${error.message}`;
      answer.reply = { values: answer.reply.values, figures: { ...answer.reply.figures, note } };
      if (error.code) answer.asked = "";
      this.#completing = null;
    }
    this.#refresh();
    this.#fit();
    return Boolean(this.#completing);
  }

  /**
   * `subject` is what the user takes a row to be about. It stays the same as a view follows the samples, or the captures.
   * @param {Pane} pane @param {Series} series
   */
  #question(pane, { entry, key, shot, shiftNs }) {
    const { navigation, cursorsNs, measuresBetween } = this.app;
    const timeAxis = navigation.of(pane);
    const atNs = (cursorsNs ?? []).map((offsetNs) => timeAxis.timeline.originNs + toBig(offsetNs) + shiftNs);
    const [startNs, stopNs] = [...atNs].sort((a, b) => Number(a - b));
    const range = cursorsNs && measuresBetween ? { startNs, stopNs } : shifted(timeAxis.range, shiftNs);
    const question = {
      signal: key,
      shot: shot?.name,
      scale: entry.scale,
      offset: entry.offset,
      atNs,
      ...range,
    };
    const { timeline } = timeAxis;
    const follows = timeline.isLive || (navigation.showsCaptures && !navigation.isPaused);
    const view = [timeline.capture === null, timeline.spanNs, timeline.stopNs - timeline.originNs];
    const subject = follows ? [view, cursorsNs, measuresBetween, entry.scale, entry.offset] : question;
    return { question, subject: toJson(subject) };
  }

  /** @param {string} id */
  async #ask(id) {
    const { navigation, connection, feed } = this.app;
    // Afresh, since a capture that came during the rows before has moved each shot against the axis.
    const { pane, series } = this.#rows().find((row) => row.id === id) ?? {};
    if (!pane || !series || !navigation.of(pane).hasTime) return;
    const { question, subject } = this.#question(pane, series);
    // A new frame of the same range means that its samples have changed.
    const frame = feed.subscriptions.get(series.subscription)?.frame;
    const [asked, before] = [toJson(question), this.#answers.get(id)];
    if (before?.asked === asked && before.subject === subject && before.frame === frame) return;
    // Figures may have taken long to read, and moving a cursor leaves them as they are.
    const hasFigures =
      before?.frame === frame && before?.asked === toJson({ ...question, atNs: before?.question.atNs });
    try {
      const reply = await connection.ask("analyse", { ...question, figures: !hasFigures });
      if (hasFigures)
        Object.assign(before, { question, asked, subject, reply: { ...before.reply, values: reply.values } });
      else this.#answers.set(id, { question, asked, subject, frame, reply });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const reply = { figures: { note: error.message } };
      this.#answers.set(id, { question, asked: error.code ? "" : asked, subject, frame, reply });
    }
    this.#refresh();
    this.#fit();
  }
}

/** The time of cursor A or B, which can be typed, or stepped with the arrows. @param {App} app @param {number} number */
function cursorField(app, number) {
  const accept = (/** @type {string} */ text) => {
    const offsetS = parseNumber(text, "s");
    if (Math.abs(offsetS) > MAX_CURSOR_S) throw new Refusal("must be within 30 years of the axis's zero");
    if (app.cursorsNs) app.cursorsNs[number] = Math.round(offsetS * SECOND_NS);
    app.changed();
  };
  const field = new TextField(`Cursor ${"AB"[number]}`, accept, (text) =>
    typedText(parseNumber(text, "s"), "s"),
  );
  field.control.addEventListener("focus", () => {
    app.chosenCursor = number;
    app.changed();
  });
  field.control.addEventListener("keydown", (event) => {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    app.chosenCursor = number;
    moveCursor(app, direction * (event.shiftKey ? STEP_SHARE : NUDGE_SHARE));
  });
  return field;
}

/** An integer is exact. @param {ValueKind} kind @param {any} value */
function sampleText({ isInteger, unit }, value) {
  return quantityText(isInteger && Number.isInteger(value) ? BigInt(value) : value, unit, DIGITS);
}

/** @param {ValueKind} entry @param {any[]} values */
function cursorTexts(entry, [a, b]) {
  const isExact = [a, b].every(
    (value) => typeof value === "bigint" || (entry.isInteger && Number.isInteger(value)),
  );
  const difference = isExact ? BigInt(b) - BigInt(a) : Number(b ?? NaN) - Number(a ?? NaN);
  return [a, b, difference].map((value) => sampleText(entry, value));
}

/** @param {ValueKind} entry @param {Message} figures */
function figureTexts(
  entry,
  { min, max, peakToPeak, mean, rms, deviation, frequencyHz, riseSec, duty, count, invalidCount },
) {
  return [
    ...[min, max, peakToPeak].map((value) => sampleText(entry, value)),
    ...[mean, rms, deviation].map((value) => quantityText(value, entry.unit, DIGITS)),
    quantityText(frequencyHz, "Hz", DIGITS),
    quantityText(riseSec, "s"),
    quantityText(100 * (duty ?? NaN), "%", 3),
    ...[count, invalidCount].map((each) => (each === undefined ? NO_VALUE : countText(each))),
  ];
}
