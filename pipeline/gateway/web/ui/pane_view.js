/** The panes on screen: their grid, each one's heading and canvas, and dragging between them. */

import { conditionOf } from "../hub/directory.js";
import { movePlot } from "../model/layout.js";
import { printable, quantityText } from "../model/units.js";
import { kindOf } from "../panes/kinds.js";
import { bandsOf, onRightAxes } from "../render/bands.js";
import { valueRange } from "../render/outline.js";
import { Painter } from "../render/painter.js";
import { plotBox, tracesIn } from "../render/pane.js";
import { button, byId, div, el, iconButton, rebuild, setPressed, setText, span } from "./dom.js";
import { Gestures } from "./gestures.js";
import { paneMenu, traceMenu } from "./pane_menus.js";
import { attempt, moreButton, openMenu } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Pane, Plot } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */
/** @import { Scene } from "../render/pane.js" */

const DRAG_TYPE = "application/x-streamhub-signal";
/** What dropping the thing that is being dragged does. @type {((pane: Pane) => void) | null} */
let dropOn = null;
/** A finger reads the nearest sample within this distance. */
const FINGER_REACH_PT = 24;
/** A second tap this near to the first puts the values away. */
const SAME_PLACE_PT = 8;
const MARGIN_PT = 6;

/** Keeps one view for each pane of the layout, and paints them all with the same margins. */
export class PaneGrid {
  /** @type {PaneView[]} */
  views = [];

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.element = byId("panes");
    new ResizeObserver(() => app.redraw()).observe(this.element);
    app.onChange(() => this.#refresh());
    app.onDraw(() => this.#paint());
  }

  get selected() {
    return this.views.find((view) => view.pane === this.app.selected);
  }

  #refresh() {
    const { panes, columns } = this.app.layout;
    const views = panes.map(
      (pane) => this.views.find((view) => view.pane === pane) ?? new PaneView(this.app, pane),
    );
    if (views.length !== this.views.length || views.some((view, at) => view !== this.views[at])) {
      this.element.replaceChildren(...views.map((view) => view.element));
    }
    this.views = views;
    this.element.style.setProperty("--columns", String(columns));
    for (const [at, view] of views.entries()) view.refresh(at + 1);
  }

  #paint() {
    const { feed } = this.app;
    const hasRightAxis = this.views.some(({ pane }) => onRightAxes(pane, feed.seriesOf(pane)).length);
    for (const view of this.views) view.paint(hasRightAxis);
    const widthPx = Math.max(...this.views.map((view) => view.scene?.plot.width ?? 0), 0);
    if (widthPx === feed.widthPx) return;
    feed.widthPx = widthPx;
    feed.refresh();
  }
}

/**
 * One pane: its heading with the legend, its canvas, and what may be dropped on it. Its kind does the
 * painting.
 */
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
    this.legend = div("legend");
    this.pause = iconButton("‖", "Pause this pane", () =>
      app.edit(() => app.navigation.togglePanePause(pane)),
    );
    const more = moreButton("Pane menu", () => paneMenu(app, pane));
    const heading = div("heading", this.legend, this.pause, more);
    /** @type {TapReadout} */
    this.tapReadout = new TapReadout(app, this);
    this.element = el("section", { className: "pane" }, heading, this.canvas, this.tapReadout.element);
    for (const type of ["pointerdown", "focusin", "wheel"]) {
      const select = () => {
        if (app.selected !== pane) app.selected = pane;
      };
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
    const { app, pane } = this;
    const plot = plotBox(painter, hasRightAxis);
    this.scene = kindOf(pane).paint({ painter, app, pane, plot, autoScales: this.#autoScales });
    this.gestures.paint(painter, this.scene);
    this.tapReadout.paint(painter, this.scene);
  }

  /**
   * What is under the pointer, in words.
   * @param {number} x In the canvas's pixels.
   * @param {number} nearestPt Where no sample is under it, the nearest is read if it is this near.
   * @returns {string[]}
   */
  pointerLines(x, nearestPt = 0) {
    const { app, pane, scene } = this;
    if (!scene || !app.feed.seriesOf(pane).length) return [];
    const atPx = x - scene.plot.left;
    if (atPx < 0 || atPx > scene.plot.width) return ["Wheel: scale", "Drag: offset", "Double-click: auto"];
    return kindOf(pane).pointerLines({ app, pane, scene, atPx, nearestPt });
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
    chip.append(span("name", title), span("dim", detail));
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
    const traces = this.scene ? tracesIn(this.scene) : [];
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

/**
 * The values at the place that a finger tapped. A finger has no hover, so they stay until they are put away.
 *
 * It is a line across the pane, and a box that may reach over the other panes, so that it is never cut.
 */
class TapReadout {
  element = el("output", { className: "tap-readout", hidden: true, "aria-label": "Values at the tap" });
  /** Of the plot's width. @type {number | null} */
  #share = null;

  /** @param {App} app @param {PaneView} view */
  constructor(app, view) {
    this.app = app;
    this.view = view;
  }

  /** @param {number} share Of the plot's width. */
  tap(share) {
    const apartPx = Math.abs(share - (this.#share ?? Infinity)) * (this.view.scene?.plot.width ?? 1);
    this.#share = share >= 0 && share <= 1 && apartPx > SAME_PLACE_PT * devicePixelRatio ? share : null;
  }

  putAway() {
    this.#share = null;
  }

  /** @param {Painter} painter @param {Scene} scene */
  paint(painter, scene) {
    const { app, view, element } = this;
    if (app.selected !== view.pane) this.putAway();
    const x = painter.column(scene.plot, this.#share ?? 0);
    const lines = this.#share === null ? [] : view.pointerLines(x, FINGER_REACH_PT);
    element.hidden = !lines.length;
    if (element.hidden) return;
    painter.upright(scene.plot, x, painter.colours.accent, true);
    setText(element, lines.join("\n"));
    const canvas = view.canvas.getBoundingClientRect();
    const [linePt, { offsetWidth, offsetHeight }] = [canvas.left + x / devicePixelRatio, element];
    const fitsOnRight = linePt + 2 * MARGIN_PT + offsetWidth <= innerWidth;
    const leftPt = fitsOnRight ? linePt + MARGIN_PT : linePt - MARGIN_PT - offsetWidth;
    const topPt = Math.min(canvas.top + MARGIN_PT, innerHeight - offsetHeight);
    element.style.translate = `${Math.max(leftPt, 0)}px ${Math.max(topPt, 0)}px`;
  }
}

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
