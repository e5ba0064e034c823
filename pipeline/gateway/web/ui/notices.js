/** Telling the user: banners for what lasts, and toasts for what has just happened. */

import { Refusal } from "../model/refusal.js";
import { button, byId, el, rebuild } from "./dom.js";

const TOAST_MS = { info: 5000, error: 12000 };
const MAX_TOASTS = 3;

/**
 * @typedef {object} Banner
 * @property {string} text
 * @property {"info" | "warning" | "danger"} tone
 * @property {Record<string, () => unknown>} [actions] Buttons, by their text.
 */

/** @type {Map<string, HTMLElement>} */
const banners = new Map();

/**
 * Shows a line across the top of the page, until it is replaced, or removed with null.
 * @param {string} id @param {Banner | null} banner
 */
export function setBanner(id, banner) {
  if (!banner) {
    banners.get(id)?.remove();
    banners.delete(id);
    return;
  }
  const element =
    banners.get(id) ?? byId("banners").appendChild(el("div", { role: "alert", "data-banner": id }));
  banners.set(id, element);
  element.className = `banner ${banner.tone}`;
  const actions = Object.entries(banner.actions ?? {});
  rebuild(element, [banner.text, actions.map(([text]) => text)], () => [
    el("span", {}, banner.text),
    ...actions.map(([text, act]) => button(text, () => attempt(act))),
  ]);
}

/** @param {string} text @param {"info" | "error"} [tone] */
export function toast(text, tone = "info") {
  const toasts = byId("toasts");
  const element = el("div", { className: `toast ${tone}`, onclick: () => element.remove() }, sentence(text));
  for (const older of [...toasts.children]) if (older.textContent === element.textContent) older.remove();
  toasts.append(element);
  if (toasts.children.length > MAX_TOASTS) toasts.firstChild?.remove();
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}

/** Does what the user asked for, and shows a Refusal if there is one. @param {() => unknown} act */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    toast(error.message, "error");
  }
}

/** The hub's messages start in lower case. A name, such as `addSource`, is left so. @param {string} text */
export function sentence(text) {
  return text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}

/** A button whose action may raise a Refusal. @param {string} text @param {() => unknown} act @param {string} [title] */
export function actionButton(text, act, title) {
  return button(text, () => attempt(act), title);
}
