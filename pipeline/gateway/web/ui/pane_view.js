/** One pane: its heading with the legend, its canvas, and what may be dropped on it. */

import { bandsOf, onRightAxes } from "../draw/bands.js";
import { valueRange } from "../draw/outline.js";
import { Painter } from "../draw/painter.js";
import { paintPane } from "../draw/pane.js";
import { conditionOf } from "../model/health.js";
import { movePlot } from "../model/layout.js";
import { printable, quantityText } from "../model/units.js";
import { button, el, iconButton, rebuild, setPressed } from "./dom.js";
import { Gestures } from "./gestures.js";
import { openMenu } from "./menu.js";
import { attempt } from "./notices.js";
import { paneMenu, traceMenu } from "./pane_menus.js";
import { TapReadout } from "./tap_readout.js";

/** @import { App } from "../app.js" */
/** @import { Scene } from "../draw/pane.js" */
/** @import { Pane, Plot } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */

const DRAG_TYPE = "application/x-streamhub-signal";
/** What dropping the thing that is being dragged does. @type {((pane: Pane) => void) | null} */
let dropOn = null;

/** @param {HTMLElement} element @param {(pane: Pane) => void} drop */
export function makeDraggable(element, drop) {
  element.draggable = true;
  element.ondragstart = (event) => {
    event.stopPropagation();
    event.dataTransfer?.setData(DRAG_TYPE, "1");
    dropOn = drop;
  };
  element.ondragend = () => {
    dropOn = null;
  };
}

export class PaneView {
  /** @type {Scene | null} */
  scene = null;
  /** @type {Map<string, Scale>} */
  #autoScales = new Map();

  /** @param {App} app @param {Pane} pane */
  constructor(app, pane) {
    this.app = app;
    this.pane = pane;
    this.canvas = el("canvas", { tabIndex: 0, role: "img" });
    this.legend = el("div", { className: "legend" });
    this.pause = iconButton("‖", "Pause this pane", () => {
      app.navigation.togglePanePause(pane);
      app.changed();
    });
    const more = iconButton("⋯", "Pane menu", () => openMenu(more, paneMenu(app, pane)));
    const heading = el("div", { className: "heading" }, this.legend, this.pause, more);
    /** @type {TapReadout} */
    this.tapReadout = new TapReadout(app, this);
    this.element = el("section", { className: "pane" }, heading, this.canvas, this.tapReadout.element);
    for (const type of ["pointerdown", "focusin", "wheel"]) {
      const select = () => app.selected === pane || Object.assign(app, { selected: pane });
      this.element.addEventListener(type, select, { capture: true, passive: true });
    }
    this.canvas.oncontextmenu = (event) => {
      event.preventDefault();
      if (!this.gestures.isDragging) openMenu(event, paneMenu(app, pane));
    };
    /** @type {Gestures} */
    this.gestures = new Gestures(app, this);
    makeDraggable(heading, (other) => {
      app.layout.panes = app.layout.panes.map((each) =>
        each === pane ? other : each === other ? pane : each,
      );
    });
    this.#takeDrops();
  }

  /** @param {number} number */
  refresh(number) {
    const { app, pane } = this;
    const series = app.feed.seriesOf(pane);
    const onRight = onRightAxes(pane, series);
    const chips = pane.plots.map((plot) => {
      const own = series.findLast((each) => each.plot === plot);
      const entry = own?.entry;
      const side = own && onRight.includes(own) ? " (right)" : "";
      const isDown = own && !own.shot && conditionOf(app, own.entry.info.sourceId) === "disconnected";
      const division =
        plot.scale === "divisions" && entry && `${quantityText(plot.perDivision, entry.unit)}/div`;
      return {
        plot,
        title: plot.alias || entry?.title || printable(plot.key),
        detail: `${division || entry?.unit || ""}${side}`.trim(),
        remark: isDown ? "disconnected" : "",
        colour: entry ? app.theme.traceColour(plot.colour) : "",
      };
    });
    rebuild(this.legend, chips, () => chips.map((chip) => this.#chip(chip)));
    const analogueBands = bandsOf(pane, series).filter((band) => !band.isDigital);
    this.canvas.style.setProperty("--bands", String(analogueBands.length));
    this.element.ariaLabel = `Pane ${number}`;
    this.canvas.ariaLabel = `Plot of ${chips.map((chip) => chip.title).join(", ") || "nothing"}`;
    this.element.classList.toggle("selected", app.selected === pane && app.layout.panes.length > 1);
    setPressed(this.pause, app.navigation.own.has(pane));
    this.pause.hidden = !pane.plots.length || app.navigation.shared.timeline.hasOnlyShots;
  }

  /** @param {boolean} hasRightAxis */
  paint(hasRightAxis) {
    const painter = new Painter(this.canvas, this.app.theme);
    this.scene = paintPane(painter, this.app, this.pane, this.#autoScales, hasRightAxis);
    this.gestures.paint(painter, this.scene);
    this.tapReadout.paint(painter, this.scene);
  }

  /** @param {{ plot: Plot, title: string, detail: string, remark: string, colour: string }} shown */
  #chip({ plot, title, detail, remark, colour }) {
    const { app, pane } = this;
    const hint = colour ? remark && ` is ${remark}` : " is not on the hub yet";
    const chip = button(
      "",
      () => openMenu(chip, traceMenu(app, pane, plot, this.#valueRange(plot))),
      printable(plot.key) + hint,
    );
    chip.append(el("span", { className: "name" }, title), el("span", { className: "dim" }, detail));
    chip.className = colour ? "chip" : "chip absent";
    chip.style.color = colour;
    if (remark) chip.dataset.remark = remark;
    chip.oncontextmenu = (event) => {
      event.preventDefault();
      chip.click();
    };
    makeDraggable(chip, (other) => other === pane || movePlot(plot, pane, other));
    return chip;
  }

  /** Of a plot's samples in view. @param {Plot} plot */
  #valueRange(plot) {
    const traces = this.scene?.bands.flatMap((band) => band.axes.flatMap((axis) => axis.traces)) ?? [];
    const points = traces.filter((trace) => trace.plot === plot).map((trace) => trace.points);
    return valueRange(points, this.scene?.plot.width ?? 0);
  }

  #takeDrops() {
    const { element } = this;
    element.ondragover = (event) => {
      if (!dropOn) return;
      event.preventDefault();
      element.classList.add("target");
    };
    element.ondragleave = () => element.classList.remove("target");
    element.ondrop = (event) => {
      event.preventDefault();
      element.classList.remove("target");
      attempt(() => dropOn?.(this.pane));
      dropOn = null;
      this.app.changed();
    };
  }
}
