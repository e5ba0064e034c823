/** Panels beside and beneath the panes. Each has a button in the top bar, and stays as it was left. */

import { readStored, store } from "../storage.js";
import { button, byId, el, setPressed } from "./dom.js";

/** @import { App } from "../app.js" */

const MIN_SIZE_PX = 90;
const KEY_STEP_PX = 24;

/**
 * @typedef {"left" | "right" | "bottom"} Side
 * @typedef {{ id: string, title: string, side: Side, isOpenAtFirst?: boolean }} PanelOptions
 */

/** A panel in one of the three docks. Whether it is open, and its dock's size, outlast a reload. */
export class Panel {
  /** @param {App} app @param {PanelOptions} options */
  constructor(app, { id, title, side, isOpenAtFirst = false }) {
    this.app = app;
    /** For the owner to fill. */
    this.element = el("section", { id, className: "panel", "aria-label": title });
    this.button = button(title, () => this.setOpen(!this.isOpen));
    this.dock = byId(`dock-${side}`);
    if (!this.dock.children.length) this.dock.append(resizer(this.dock, side));
    this.dock.append(this.element);
    byId("panel-buttons").append(this.button);
    this.#show((readStored(`panel.${id}`) ?? String(isOpenAtFirst)) === "true");
  }

  get isOpen() {
    return !this.element.hidden;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    store(`panel.${this.element.id}`, String(isOpen));
    this.#show(isOpen);
    this.app.changed();
  }

  /** @param {boolean} isOpen */
  #show(isOpen) {
    this.element.hidden = !isOpen;
    this.dock.hidden = !this.dock.querySelector(".panel:not([hidden])");
    setPressed(this.button, isOpen);
  }
}

/** @param {HTMLElement} dock @param {Side} side */
function resizer(dock, side) {
  const isTall = side !== "bottom";
  const handle = el("div", {
    className: "resizer",
    role: "separator",
    tabIndex: 0,
    "aria-label": `Size of the ${side} panel`,
    "aria-orientation": isTall ? "vertical" : "horizontal",
  });
  /** @param {number} sizePx */
  const resize = (sizePx) => {
    dock.style[isTall ? "width" : "height"] = `${Math.max(sizePx, MIN_SIZE_PX)}px`;
    store(`dock.${side}`, String(Math.round(sizePx)));
  };
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const box = dock.getBoundingClientRect();
    resize({ left: event.x - box.left, right: box.right - event.x, bottom: box.bottom - event.y }[side]);
  };
  handle.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    resize((isTall ? dock.offsetWidth : dock.offsetHeight) + step * KEY_STEP_PX * (side === "left" ? 1 : -1));
  };
  const keptPx = Number(readStored(`dock.${side}`));
  if (keptPx > 0) resize(keptPx);
  return handle;
}
