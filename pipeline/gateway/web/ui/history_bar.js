/** An outline of all that the hub holds, on which the view is a frame that can be moved. */

import { ZOOM_PER_NOTCH } from "../model/navigation.js";
import { ignoreRefusal, readField } from "../model/refusal.js";
import { autoScale, clamp } from "../model/scale.js";
import { clockTicks, durationText, nowNs, SECOND_NS, toBig } from "../model/times.js";
import { parseMoment } from "../model/typed.js";
import { withTimeSignals } from "../panes/kinds.js";
import { paintGaps, paintTraces } from "../render/bands.js";
import { tracePoints, valueRange } from "../render/outline.js";
import { Painter } from "../render/painter.js";
import { button, byId, div, el, setText, span } from "./dom.js";
import { textInput } from "./fields.js";
import { notchesOf } from "./gestures.js";
import { formRow, hint, menuButton, openDialog } from "./popups.js";
import { heldRange } from "./view_bar.js";

/** @import { App } from "../app.js" */
/** @import { Series } from "../hub/feed.js" */
/** @import { Range, Trace } from "../hub/wire.js" */

const JUMPS_S = [10, 60, 600, 3600, 86400];
const REREAD_RANGE_MS = [1000, 15000];
const LABELS_PT = 14;
const MIN_FRAME_PT = 4;

/** Outlines one signal over all that the hub holds. It is hidden unless the hub keeps a history. */
export class HistoryBar {
  /** @type {{ series: Series, range: Range, trace: Trace, summarised: Range[] } | null} */
  #outlined = null;
  #dueMs = 0;
  #isReading = false;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.element = byId("history-bar");
    this.caption = span("dim name");
    this.canvas = el("canvas", { role: "img", "aria-label": "All that the hub holds" });
    const jump = menuButton("Jump", () => [
      ...JUMPS_S.map((backS) => ({
        text: `Back ${durationText(backS * SECOND_NS)}`,
        act: () => this.#visit(app.navigation.shared.timeAt(0.5) - toBig(backS * SECOND_NS)),
      })),
      { text: "To a time…", act: () => this.askForTime() },
    ]);
    const all = button("Show all", () => {
      app.navigation.shared.remember();
      if (this.#outlined) app.navigation.lookAt(this.#outlined.range);
      app.changed();
    });
    this.element.append(this.caption, this.canvas, div("group", jump, all));
    this.#takePointer();
    app.onChange(() => this.#refresh());
    app.onDraw(() => this.#paint());
  }

  askForTime() {
    const input = textInput("", "14:05");
    const { shared } = this.app.navigation;
    return openDialog({
      title: "Go to a time",
      body: [
        formRow("Time", input),
        hint("Such as 14:05 or 2025-03-31 14:05:30; or how far back, such as 90 s or 2 h."),
      ],
      action: "Go",
      accept: () =>
        this.#visit(
          readField("Time", () => parseMoment(input.value, shared.hasTime ? shared.timeAt(0.5) : nowNs())),
        ),
    });
  }

  /** @param {bigint} timeNs */
  #visit(timeNs) {
    this.app.navigation.shared.remember();
    this.#centreOn(timeNs);
  }

  /** @param {bigint} timeNs */
  #centreOn(timeNs) {
    const spanNs = toBig(this.app.navigation.shared.timeline.spanNs);
    const startNs = timeNs - spanNs / 2n;
    this.app.navigation.lookAt({ startNs, stopNs: startNs + spanNs });
    this.app.changed();
  }

  #takePointer() {
    const { canvas, app } = this;
    /** @param {PointerEvent} event */
    const follow = (event) => {
      if (!this.#outlined || !canvas.hasPointerCapture(event.pointerId)) return;
      const { startNs, stopNs } = this.#outlined.range;
      this.#centreOn(
        startNs + toBig(clamp(event.offsetX / canvas.clientWidth, 0, 1) * Number(stopNs - startNs)),
      );
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      app.navigation.shared.remember();
      follow(event);
    };
    canvas.onpointermove = follow;
    const zoom = (/** @type {WheelEvent} */ event) => {
      app.navigation.shared.zoom(ZOOM_PER_NOTCH ** -notchesOf(event, event.deltaY));
      app.changed();
    };
    canvas.addEventListener("wheel", zoom, { passive: true });
  }

  /** The hub's statistics change the page each second, which is the clock for reading it again. */
  async #refresh() {
    const { recorder, selected, layout, directory, connection } = this.app;
    this.element.hidden = !recorder.hasHistory;
    const plots = withTimeSignals([selected, ...layout.panes]).flatMap((pane) => pane.plots);
    const plot = plots.find(({ key }) => directory.catalogue.find(key)?.index === "");
    const entry = plot && directory.catalogue.find(plot.key);
    if (!entry) this.#outlined = null;
    const isDue = performance.now() >= this.#dueMs || (this.#outlined && plot !== this.#outlined.series.plot);
    if (!entry || !isDue || this.#isReading || this.element.hidden || document.hidden || !connection.isOpen)
      return;
    this.#isReading = true;
    const [signals, n] = [[entry.hubKey], 2 * Math.max(this.canvas.width, 300)];
    const range = await heldRange(this.app, signals).catch(ignoreRefusal);
    const frame =
      range && (await connection.ask("getEnvelopes", { signals, n, ...range }).catch(ignoreRefusal));
    const trace = frame?.traces.get(entry.hubKey);
    const held =
      trace &&
      (await connection.ask("getCoverage", { signal: entry.hubKey, maxGaps: 0 }).catch(ignoreRefusal));
    const summarised = held?.summarised ?? [];
    const series = {
      plot,
      entry,
      shot: null,
      title: plot.alias || entry.title,
      shiftNs: 0n,
      subscription: "",
      key: entry.hubKey,
    };
    this.#outlined =
      range && trace && range.stopNs > range.startNs ? { series, range, trace, summarised } : null;
    const pixelMs = range ? Number(range.stopNs - range.startNs) / 1e6 / this.canvas.width : 0;
    this.#dueMs = performance.now() + clamp(pixelMs, REREAD_RANGE_MS[0], REREAD_RANGE_MS[1]);
    this.#isReading = false;
    this.app.redraw();
  }

  #paint() {
    if (this.element.hidden) return;
    const { theme, recorder, navigation } = this.app;
    const painter = new Painter(this.canvas, theme);
    const box = {
      left: 0,
      top: 0,
      width: Math.max(painter.width, 1),
      height: painter.height - painter.px(LABELS_PT),
    };
    painter.fill({ ...box, height: painter.height }, theme.colours.background);
    painter.fill(box, theme.colours.plot);
    const { series, range, trace, summarised = [] } = this.#outlined ?? {};
    const spanNs = range ? Number(range.stopNs - range.startNs) : 0;
    setText(this.caption, series ? `${durationText(spanNs)} of ${series.title}` : "No history");
    if (!series || !range || !trace) return;
    const toPx = (/** @type {bigint | number} */ timeNs) =>
      (Number(BigInt(timeNs) - range.startNs) * box.width) / spanNs;
    for (const { timeNs, label } of clockTicks(range, box.width / painter.characterPx / 1.5)) {
      painter.upright(box, Math.floor(toPx(timeNs)), theme.colours.grid);
      painter.text(label, toPx(timeNs), box.height + painter.px(8), theme.colours.dim, 0.5);
    }
    for (const { startNs, stopNs } of summarised) {
      const [left, right] = [startNs, stopNs].map((timeNs) => clamp(toPx(timeNs), 0, box.width));
      for (let x = Math.floor(left); x < right; x += painter.px(4))
        painter.upright(box, x, theme.colours.edge, true);
    }
    const points = tracePoints(trace, series.entry, range, box.width);
    const plot = { ...series.plot, width: 1, hasMarkers: false };
    const drawn = {
      ...series,
      plot,
      points,
      samples: { trace, shiftNs: 0n, note: "" },
      colour: theme.traceColour(plot.colour),
    };
    const axis = { scale: autoScale(valueRange([points], box.width), undefined), unit: "", traces: [drawn] };
    paintGaps(painter, { box, axes: [axis], isDigital: false }, range);
    paintTraces(painter, { box, axes: [axis], isDigital: false });
    for (const { capture } of recorder.shots ?? []) {
      const left = toPx(capture.trigNs) - painter.px(1);
      if (left > -painter.px(3))
        painter.fill({ left, top: 0, width: painter.px(3), height: painter.px(6) }, theme.colours.warning);
    }
    const view = navigation.shared.range;
    if (navigation.shared.timeline.hasOnlyShots) return;
    const left = Math.round(clamp(toPx(view.startNs), 0, box.width - painter.px(MIN_FRAME_PT)));
    const width = Math.round(clamp(toPx(view.stopNs) - left, painter.px(MIN_FRAME_PT), box.width - left));
    painter.fill({ ...box, left, width }, theme.colours.accent, 0.3);
    for (const x of [left, left + width - painter.hairPx]) painter.upright(box, x, theme.colours.accent);
  }
}
