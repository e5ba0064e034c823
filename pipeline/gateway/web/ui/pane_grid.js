/** The grid of panes. */

import { onRightAxes } from "../draw/bands.js";
import { byId } from "./dom.js";
import { PaneView } from "./pane_view.js";

/** @import { App } from "../app.js" */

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
