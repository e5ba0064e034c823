/** The cursors' values and the measurements. The hub makes them from raw samples, never from what is drawn. */

import { colourOf } from "../draw/pane.js";
import { toJson } from "../hub/json.js";
import { Refusal } from "../model/refusal.js";
import { clamp } from "../model/scale.js";
import { SECOND_NS, shifted, toBig } from "../model/times.js";
import { parseNumber } from "../model/typed.js";
import { countText, NO_VALUE, quantityText } from "../model/units.js";
import { el, fillRows, rebuild, setText } from "./dom.js";
import { labelled, TextField } from "./fields.js";
import { Panel } from "./panels.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { Series } from "../hub/feed.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */

const MOST_ROWS = 64;
const REST_MS = 300;
/** The hub spends at most a quarter of its time on one page's figures. */
const REST_PER_WORK = 3;
const DIGITS = 5;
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
  "Invalid",
];

/** @typedef {{ asked: string, subject: string, frame: unknown, reply: Message }} Answer */

export class Readout {
  /** By a row's id. @type {Map<string, Answer>} */
  #answers = new Map();
  #hadCursors = false;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.panel = new Panel(app, { id: "measure", title: "Measure", side: "bottom" });
    this.times = ["A", "B"].map(
      (name, number) =>
        new TextField(`Cursor ${name}`, (text) => {
          if (app.cursorsNs)
            app.cursorsNs[number] = Math.round(clamp(parseNumber(text, "s"), -1e9, 1e9) * SECOND_NS);
          app.changed();
        }),
    );
    this.distance = el("output", { "aria-label": "Between the cursors" });
    this.isBetween = el("input", { type: "checkbox" });
    this.isBetween.onclick = () => {
      app.measuresBetween = this.isBetween.checked;
      app.changed();
    };
    const fields = this.times.map((field, number) => labelled("AB"[number], field.control));
    const between = el("label", {}, this.isBetween, "Measure between them");
    this.bar = el("div", { className: "bar" }, ...fields, this.distance, between);
    this.head = el("tr");
    const table = el("table", {}, el("thead", {}, this.head));
    this.body = table.createTBody();
    this.panel.element.append(this.bar, el("div", { className: "rows", tabIndex: 0 }, table));
    app.onChange(() => this.#refresh());
    this.#keepAsking();
  }

  #rows() {
    const { layout, feed } = this.app;
    const panes = this.panel.isOpen ? layout.panes.filter((pane) => pane.kind === "time") : [];
    const rows = panes.flatMap((pane) =>
      feed
        .seriesOf(pane)
        .map((series) => ({ pane, series, id: `${series.subscription}\n${series.entry.hubKey}` })),
    );
    return [...new Map(rows.map((row) => [row.id, row])).values()].slice(0, MOST_ROWS);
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
    const titles = ["Signal", ...(cursorsNs ? CURSOR_TITLES : []), ...TITLES];
    rebuild(this.head, titles, () => titles.map((title) => el("th", {}, title)));
    const rows = this.#rows().map(({ pane, series, id }) => {
      const { reply = {}, subject = "" } = this.#answers.get(id) ?? {};
      return { series, reply, isOutdated: subject !== this.#question(pane, series).subject };
    });
    const texts = rows.map(({ series: { title, entry }, reply: { values = [], figures } }) => [
      title + (figures?.note ? " *" : ""),
      ...(cursorsNs ? cursorTexts(entry, values) : []),
      ...figureTexts(entry, figures ?? {}),
    ]);
    fillRows(this.body, texts);
    for (const [at, { series, reply, isOutdated }] of rows.entries()) {
      this.body.rows[at].ariaBusy = String(isOutdated);
      this.body.rows[at].title = reply.figures?.note ?? "";
      this.body.rows[at].cells[0].style.color = colourOf(this.app, series);
    }
  }

  async #keepAsking() {
    const startedMs = performance.now();
    const rows = this.app.connection.isOpen && !document.hidden ? this.#rows() : null;
    for (const id of this.#answers.keys())
      if (rows && !rows.some((row) => row.id === id)) this.#answers.delete(id);
    for (const { id } of rows ?? []) await this.#ask(id);
    const restedMs = performance.now() + REST_PER_WORK * (performance.now() - startedMs);
    // In steps, so that a view which stops does not wait out the rest of a live one.
    do await new Promise((resolve) => setTimeout(resolve, REST_MS));
    while (this.app.navigation.shared.timeline.isLive && performance.now() < restedMs);
    this.#keepAsking();
  }

  /**
   * `subject` is what the user takes a row to be about. It stays the same as a view follows the samples, or the captures.
   * @param {Pane} pane @param {Series} series
   */
  #question(pane, { entry, key, shot, shiftNs }) {
    const { navigation, cursorsNs, measuresBetween } = this.app;
    const navigator = navigation.of(pane);
    const atNs = (cursorsNs ?? []).map((offsetNs) => navigator.timeline.originNs + toBig(offsetNs) + shiftNs);
    const [startNs, stopNs] = [...atNs].sort((a, b) => Number(a - b));
    const range = cursorsNs && measuresBetween ? { startNs, stopNs } : shifted(navigator.range, shiftNs);
    const question = {
      signal: key,
      shot: shot?.name,
      scale: entry.scale,
      offset: entry.offset,
      atNs,
      ...range,
    };
    const { timeline } = navigator;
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
    const [asked, frame, before] = [
      toJson(question),
      feed.subscriptions.get(series.subscription)?.frame,
      this.#answers.get(id),
    ];
    if (before?.asked === asked && before.subject === subject && before.frame === frame) return;
    try {
      this.#answers.set(id, { asked, subject, frame, reply: await connection.ask("analyse", question) });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#answers.set(id, {
        asked: error.code ? "" : asked,
        subject,
        frame,
        reply: { figures: { note: error.message } },
      });
    }
    this.#refresh();
  }
}

/** An integer is exact. @param {Entry} entry @param {any} value */
function sampleText({ isInteger, unit }, value) {
  return quantityText(isInteger && Number.isInteger(value) ? BigInt(value) : value, unit, DIGITS);
}

/** @param {Entry} entry @param {any[]} values */
function cursorTexts(entry, [a, b]) {
  const isExact = [a, b].every(
    (value) => typeof value === "bigint" || (entry.isInteger && Number.isInteger(value)),
  );
  const difference = isExact ? BigInt(b) - BigInt(a) : Number(b ?? NaN) - Number(a ?? NaN);
  return [a, b, difference].map((value) => sampleText(entry, value));
}

/** @param {Entry} entry @param {Message} figures */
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
