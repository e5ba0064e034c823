/** Menus that drop from a button, or open at the pointer. */

import { button, el } from "./dom.js";
import { attempt } from "./notices.js";

/**
 * @typedef {{ text: string, act: () => unknown, isChecked?: boolean, isDisabled?: boolean }} Choice
 * @typedef {Choice | "-" | false} MenuItem
 */

const MARGIN_PX = 4;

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
  const fitsBelow = box.bottom + menu.offsetHeight + MARGIN_PX < innerHeight;
  menu.style.left = `${Math.max(Math.min(box.left, innerWidth - menu.offsetWidth - MARGIN_PX), 0)}px`;
  menu.style.top = `${Math.max(fitsBelow ? box.bottom + 2 : box.top - menu.offsetHeight - 2, 0)}px`;
}

/** @param {string} text @param {() => MenuItem[]} items */
export function menuButton(text, items) {
  const opener = button(text, () => openMenu(opener, items()));
  opener.className = "drops";
  opener.setAttribute("aria-haspopup", "menu");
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
