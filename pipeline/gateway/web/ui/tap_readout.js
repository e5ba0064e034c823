/** The values at the place that a finger tapped. A finger has no hover, so they stay until they are put away. */

import { el, setText } from "./dom.js";
import { pointerLines } from "./pointer_text.js";

/** @import { App } from "../app.js" */
/** @import { Painter } from "../draw/painter.js" */
/** @import { Scene } from "../draw/pane.js" */
/** @import { PaneView } from "./pane_view.js" */

/** A finger reads the nearest sample within this distance. */
const FINGER_REACH_PT = 24;
/** A second tap this near to the first puts the values away. */
const SAME_PLACE_PT = 8;
const MARGIN_PT = 6;

/** A line across a pane, and a box beside it. The box may reach over the other panes, so it is never cut. */
export class TapReadout {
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
    const lines = this.#share === null ? [] : pointerLines(app, view.pane, scene, x, FINGER_REACH_PT);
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
