/**
 * What appears over the page: banners for what lasts, toasts for what has just happened, menus and dialogs.
 */

import { FieldRefusal, Refusal } from "../model/refusal.js";
import { button, byId, div, el, iconButton, rebuild } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { QuantityInput } from "./fields.js" */

const TOAST_MS = { info: 5000, error: 12000 };
const MAX_TOASTS = 3;
/** @type {Map<string, HTMLElement>} */
const banners = new Map();
const MENU_MARGIN_PX = 4;

/**
 * @typedef {object} Banner
 * @property {string} text
 * @property {"info" | "warning" | "danger"} tone
 * @property {Record<string, () => unknown>} [actions] Buttons, by their text.
 */

/**
 * @typedef {{ text: string, act: () => unknown, isChecked?: boolean, isDisabled?: boolean }} Choice
 * @typedef {Choice | "-" | false} MenuItem
 */

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {Child[]} body
 * @property {string} [action] The text of the button that accepts. Without it there is only Close.
 * @property {() => unknown} [accept] If it throws a Refusal, the dialog stays and shows that, under
 *   the row of its field if it has one. It stays too if that returns "stay".
 * @property {boolean} [isDangerous] Enter then cancels.
 * @property {boolean} [isWide]
 */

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
    ...actions.map(([text, act]) => actionButton(text, act)),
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

/** @param {HTMLElement | MouseEvent} from @param {MenuItem[]} items */
export function openMenu(from, items) {
  // A modal dialog gives the top layer, Escape, and the focus back afterwards.
  const menu = el("dialog", { className: "menu", role: "menu" });
  for (const item of items) {
    if (item === "-") menu.append(el("hr"));
    else if (item) menu.append(menuItem(item, menu));
  }
  // Not the click that ends the long press which opened it.
  let isPressedOutside = false;
  menu.onpointerdown = (event) => {
    isPressedOutside = event.target === menu;
  };
  menu.onclick = (event) => event.target === menu && isPressedOutside && menu.close();
  menu.oncontextmenu = (event) => event.preventDefault();
  menu.onclose = () => menu.remove();
  menu.onkeydown = (event) => {
    const choices = /** @type {HTMLElement[]} */ ([...menu.querySelectorAll("button:enabled")]);
    const at = choices.indexOf(/** @type {HTMLElement} */ (document.activeElement));
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    choices.at(next % choices.length)?.focus();
  };
  document.body.append(menu);
  menu.showModal();
  const box = from instanceof HTMLElement ? from.getBoundingClientRect() : new DOMRect(from.x, from.y);
  const fitsBelow = box.bottom + menu.offsetHeight + MENU_MARGIN_PX < innerHeight;
  menu.style.left = `${Math.max(Math.min(box.left, innerWidth - menu.offsetWidth - MENU_MARGIN_PX), 0)}px`;
  menu.style.top = `${Math.max(fitsBelow ? box.bottom + 2 : box.top - menu.offsetHeight - 2, 0)}px`;
}

/** @param {string} text @param {() => MenuItem[]} items */
export function menuButton(text, items) {
  const opener = button(text, () => openMenu(opener, items()));
  opener.className = "drops";
  opener.setAttribute("aria-haspopup", "menu");
  return opener;
}

/** The menu of a row or a pane. @param {string} name @param {() => MenuItem[]} items */
export function moreButton(name, items) {
  const opener = iconButton("⋯", name, () => openMenu(opener, items()));
  return opener;
}

/** @param {Choice} choice @param {HTMLDialogElement} menu */
function menuItem({ text, act, isChecked, isDisabled = false }, menu) {
  const item = button(text, () => {
    menu.close();
    attempt(act);
  });
  item.disabled = isDisabled;
  item.setAttribute("role", isChecked === undefined ? "menuitem" : "menuitemcheckbox");
  if (isChecked !== undefined) item.setAttribute("aria-checked", String(isChecked));
  return item;
}

/**
 * The browser's own modal element gives it the focus trap and Escape. Resolves when it closes, to whether it was accepted.
 * @param {DialogOptions} options
 * @returns {Promise<boolean>}
 */
export function openDialog({ title, body, action, accept, isDangerous = false, isWide = false }) {
  const complaint = el("p", { className: "complaint", role: "alert" });
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  const submit = el("button", { type: "submit", className: isDangerous ? "danger" : "primary" }, action);
  const buttons = div("buttons", cancel, action ? submit : null);
  const content = div("content", ...body);
  const form = el("form", {}, el("h2", {}, title), content, complaint, buttons);
  const dialog = el("dialog", { className: isWide ? "wide" : "", "aria-label": title }, form);
  cancel.autofocus = isDangerous && !content.querySelector("input");
  const clearRefusal = () => {
    complaint.textContent = "";
    for (const control of content.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  };
  const showRefusal = (/** @type {Refusal} */ refusal) => {
    const controls = /** @type {HTMLElement[]} */ ([...content.querySelectorAll("[data-field]")]);
    const control = controls.find(
      ({ dataset }) => refusal instanceof FieldRefusal && dataset.field === refusal.field,
    );
    if (control && refusal instanceof FieldRefusal) {
      control.closest(".form-row")?.after(complaint);
      complaint.textContent = `${control.getAttribute("aria-label")}: ${refusal.problem}`;
      control.setAttribute("aria-invalid", "true");
      control.focus();
    } else {
      buttons.before(complaint);
      complaint.textContent = sentence(refusal.message);
    }
  };
  form.oninput = clearRefusal;
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    clearRefusal();
    try {
      if ((await accept?.()) !== "stay") dialog.close("accepted");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      showRefusal(error);
    } finally {
      submit.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    };
  });
}

/**
 * Asks before something that cannot be undone.
 * @param {string} title @param {string} text @param {string} action @param {() => unknown} [accept]
 */
export function confirmDialog(title, text, action, accept) {
  return openDialog({ title, body: [el("p", {}, text)], action, accept, isDangerous: true });
}

/**
 * A line of a dialog's form.
 * @param {string} caption @param {HTMLElement | QuantityInput} given
 * @param {string} [field] As the hub's command spells it. A refusal of that field stands under this line.
 */
export function formRow(caption, given, field = caption) {
  const { control, element } = given instanceof HTMLElement ? { control: given, element: given } : given;
  control.dataset.field = field;
  control.setAttribute("aria-label", caption);
  return el("label", { className: "form-row" }, el("span", {}, caption), element);
}

/** @param {string} text */
export function hint(text) {
  return el("p", { className: "hint" }, text);
}
