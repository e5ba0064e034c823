/** The mouse, the wheel and fingers on a pane's canvas. */

import { ZOOM_PER_NOTCH } from "../model/navigation.js";
import { clamp, DIVISIONS, halfSpan, rounded, roundStep, valueAt } from "../model/scale.js";
import { kindOf } from "../panes/kinds.js";
import { attempt } from "./popups.js";
import { divisionOfAxis, fit, setDivision, stepScale } from "./view_bar.js";

/** @import { App } from "../app.js" */
/** @import { Axis } from "../render/bands.js" */
/** @import { Box, Painter } from "../render/painter.js" */
/** @import { Scene } from "../render/pane.js" */
/** @import { PaneView } from "./pane_view.js" */

/** A click that wobbles by less does not hold the view. */
const DRAG_START_PT = 4;
const REACH_PT = { mouse: 6, touch: 16 };
const NOTCH_PX = 100;
/** Turns of the wheel closer together than this are one step for Back. */
const WHEEL_GESTURE_MS = 600;

/**
 * @typedef {{ x: number, y: number }} Point In the canvas's pixels.
 * @typedef {{ shape: string, move: (to: Point, from: Point) => void, end?: (isCancelled: boolean) => unknown }} Drag
 */

/** The notches that a wheel has turned, away from the user. A touchpad sends fractions. @param {WheelEvent} event @param {number} delta */
export function notchesOf(event, delta) {
  return clamp(-delta / (event.deltaMode ? 3 : NOTCH_PX), -5, 5);
}

/**
 * Turns presses, drags, pinches and the wheel on one pane into changes of its view. Each is judged against
 * the scene that was last painted.
 */
export class Gestures {
  isDragging = false;
  /** Where each finger, or the mouse, was last acted on. @type {Map<number, Point>} */
  #pressed = new Map();
  /** @type {Drag | null} */
  #drag = null;
  /** @type {Point | null} */
  #hover = null;
  /** The ends of the range that is being dragged out. @type {number[] | null} */
  #chosenPx = null;
  #wheeledMs = -Infinity;
  #spareNotches = 0;

  /** @param {App} app @param {PaneView} view */
  constructor(app, view) {
    this.app = app;
    this.view = view;
    const { canvas } = view;
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    canvas.onpointerleave = () => {
      [this.#hover, app.pointerText] = [null, ""];
      app.redraw();
    };
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.ondblclick = (event) => {
      const { axis } = this.#axisAt(this.#pointOf(event));
      if (axis) setDivision(axis, null);
      else if (this.#timeAxis.timeline.capture) attempt(() => fit(app));
      else if (this.#hasTimeAxis) app.navigation.resume(view.pane);
      app.changed();
    };
  }

  /** @param {Painter} painter @param {Scene} scene */
  paint(painter, scene) {
    const [from, to] = this.#chosenPx ?? [0, 0];
    painter.fill({ ...scene.plot, left: from, width: to - from }, painter.colours.accent, 0.25);
    if (!this.#hover) return;
    const lines = this.view.pointerLines(this.#hover.x);
    this.app.pointerText = lines.join("   ");
  }

  get #hasTimeAxis() {
    return kindOf(this.view.pane).hasTimeAxis;
  }

  get #timeAxis() {
    return this.app.navigation.of(this.view.pane);
  }

  /** @param {MouseEvent} event @returns {Point} */
  #pointOf(event) {
    const { canvas } = this.view;
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return {
      x: ((event.clientX - left) * canvas.width) / width,
      y: ((event.clientY - top) * canvas.height) / height,
    };
  }

  /** @param {number} x */
  #shareAt(x) {
    const { left = 0, width = 1 } = this.view.scene?.plot ?? {};
    return (x - left) / width;
  }

  /** The axis whose labels are there. @param {Point} point @returns {{ axis?: Axis, box?: Box }} */
  #axisAt({ x, y }) {
    const share = this.#shareAt(x);
    const band = this.view.scene?.bands.find(({ box }) => y < box.top + box.height);
    return band && !band.isDigital && (share < 0 || share > 1)
      ? { axis: band.axes[Number(share > 1)], box: band.box }
      : {};
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button) return;
    this.view.canvas.setPointerCapture(event.pointerId);
    this.#pressed.set(event.pointerId, this.#pointOf(event));
    if (this.#pressed.size === 1) this.#drag = this.#dragAt(event);
    else this.#end(true);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [to, from] = [this.#pointOf(event), this.#pressed.get(event.pointerId)];
    this.#hover = to;
    this.app.redraw();
    if (!from) {
      this.view.canvas.style.cursor = this.#dragAt(event)?.shape ?? "";
      return;
    }
    if (!this.isDragging && Math.hypot(to.x - from.x, to.y - from.y) < DRAG_START_PT * devicePixelRatio)
      return;
    if (!this.isDragging) this.#timeAxis.remember();
    this.isDragging = true;
    const other = [...this.#pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (!other) this.#drag?.move(to, from);
    else if (this.#hasTimeAxis) {
      // Fingers that are one above the other say little about time.
      const apartPx = (/** @type {Point} */ { x }) => Math.max(Math.abs(x - other.x), 30 * devicePixelRatio);
      this.#timeAxis.zoom(apartPx(from) / apartPx(to), this.#shareAt(other.x));
    }
    this.#pressed.set(event.pointerId, to);
    this.app.changed();
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const isTouch = this.#pressed.delete(event.pointerId) && event.pointerType !== "mouse";
    if (isTouch && event.type === "pointerup" && !this.isDragging)
      this.view.tapReadout.tap(this.#shareAt(this.#pointOf(event).x));
    else this.view.tapReadout.putAway();
    this.#end(event.type === "pointercancel");
    this.isDragging &&= this.#pressed.size > 0;
  }

  /** @param {boolean} isCancelled */
  async #end(isCancelled) {
    const drag = this.#drag;
    this.#drag = null;
    if (this.isDragging) await attempt(() => drag?.end?.(isCancelled));
    this.app.changed();
  }

  /** What a drag from there would do. @param {PointerEvent} event @returns {Drag | null} */
  #dragAt(event) {
    const { app, view } = this;
    const start = this.#pointOf(event);
    const reachPx = (event.pointerType === "mouse" ? REACH_PT.mouse : REACH_PT.touch) * devicePixelRatio;
    const { axis, box } = this.#axisAt(start);
    if (axis && box) return axisDrag(axis, box, start);
    /** @param {Scene["cursors"][number]} cursor */
    const distancePx = ({ x, flag }) =>
      Math.hypot(x - start.x, flag ? flag.top + flag.height / 2 - start.y : 0);
    const near = view.scene?.cursors.filter((each) => distancePx(each) <= reachPx) ?? [];
    const cursor = near.sort((a, b) => distancePx(b) - distancePx(a)).at(-1);
    if (cursor) {
      /** @param {Point} to */
      const move = ({ x }) => {
        const timeNs = this.#timeAxis.timeAt(clamp(this.#shareAt(x), 0, 1));
        if (app.cursorsNs) app.cursorsNs[cursor.number] = Number(timeNs - this.#timeAxis.timeline.originNs);
        app.chosenCursor = cursor.number;
      };
      return { shape: "ew-resize", move };
    }
    const level = view.scene?.levels.find(({ y }) => Math.abs(y - start.y) <= reachPx);
    if (level && app.triggers.mayEdit && !event.shiftKey) return levelDrag(app, level);
    if (!this.#hasTimeAxis) return null;
    if (event.shiftKey) return this.#rangeDrag(start);
    return {
      shape: "crosshair",
      move: (to, from) => this.#timeAxis.pan(this.#shareAt(from.x) - this.#shareAt(to.x)),
    };
  }

  /** @param {Point} start @returns {Drag} */
  #rangeDrag(start) {
    return {
      shape: "zoom-in",
      move: ({ x }) => {
        this.#timeAxis.move({ isLive: false });
        this.#chosenPx = [Math.min(start.x, x), Math.max(start.x, x)];
      },
      end: (isCancelled) => {
        const [startNs, stopNs] = (this.#chosenPx ?? []).map((x) =>
          this.#timeAxis.timeAt(clamp(this.#shareAt(x), 0, 1)),
        );
        this.#chosenPx = null;
        if (!isCancelled && startNs < stopNs) this.#timeAxis.fit({ startNs, stopNs });
      },
    };
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const point = this.#pointOf(event);
    const [across, notches] = [notchesOf(event, event.deltaX), notchesOf(event, event.deltaY)];
    const { axis } = this.#axisAt(point);
    if (axis) {
      this.#spareNotches += notches;
      if (Math.abs(this.#spareNotches) < 0.5) return;
      stepScale(axis, -this.#spareNotches);
      this.#spareNotches = 0;
    } else if (this.#hasTimeAxis) {
      if (event.timeStamp - this.#wheeledMs > WHEEL_GESTURE_MS) this.#timeAxis.remember();
      this.#wheeledMs = event.timeStamp;
      if (Math.abs(across) > Math.abs(notches)) this.#timeAxis.pan(-across / 10);
      else this.#timeAxis.zoom(ZOOM_PER_NOTCH ** -notches, this.#shareAt(point.x));
    }
    this.app.changed();
  }
}

/** @param {Axis} axis @param {Box} box @param {Point} start @returns {Drag} */
function axisDrag(axis, box, start) {
  const { perDivision, offset } = divisionOfAxis(axis);
  /** @param {Point} to */
  const move = ({ y }) => {
    const moved = offset + ((y - start.y) / box.height) * DIVISIONS * perDivision;
    if (Number.isFinite(moved)) setDivision(axis, { perDivision, offset: rounded(moved, perDivision / 10) });
  };
  return { shape: "ns-resize", move };
}

/** The hub hears of it once, at the end. @param {App} app @param {Scene["levels"][number]} level @returns {Drag} */
function levelDrag({ triggers }, { name, box, axis: { scale } }) {
  return {
    shape: "ns-resize",
    move: ({ y }) => {
      const value = valueAt(scale, clamp(1 - (y - box.top) / box.height, 0, 1));
      triggers.dragged = { [name]: rounded(value, roundStep(halfSpan(scale) / box.height)) };
    },
    end: async (isCancelled) => {
      try {
        if (!isCancelled) await triggers.edit(triggers.dragged);
      } finally {
        triggers.dragged = {};
      }
    },
  };
}
