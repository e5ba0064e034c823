/** Modal dialogs. The browser's own element gives them the focus trap and Escape. */

import { Refusal } from "../model/refusal.js";
import { button, el } from "./dom.js";
import { sentence } from "./notices.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {Child[]} body
 * @property {string} [action] The text of the button that accepts. Without it there is only Close.
 * @property {() => unknown} [accept] If it throws a Refusal, the dialog shows that and stays.
 * @property {boolean} [isDangerous] Enter then cancels.
 * @property {boolean} [isWide]
 */

/**
 * Resolves when it closes, to whether it was accepted.
 * @param {DialogOptions} options
 * @returns {Promise<boolean>}
 */
export function openDialog({ title, body, action, accept, isDangerous = false, isWide = false }) {
  const complaint = el("p", { className: "complaint", role: "alert" });
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close());
  const submit = el("button", { type: "submit", className: isDangerous ? "danger" : "primary" }, action);
  const buttons = el("div", { className: "buttons" }, cancel, action ? submit : null);
  const content = el("div", { className: "content" }, ...body);
  const form = el("form", {}, el("h2", {}, title), content, complaint, buttons);
  const dialog = el("dialog", { className: isWide ? "wide" : "", "aria-label": title }, form);
  cancel.autofocus = isDangerous && !content.querySelector("input");
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await accept?.();
      dialog.close("accepted");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      complaint.textContent = sentence(error.message);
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

/** A line of a dialog's form. @param {string} caption @param {HTMLElement} control */
export function formRow(caption, control) {
  return el("label", { className: "form-row" }, el("span", {}, caption), control);
}

/** @param {string} text */
export function hint(text) {
  return el("p", { className: "hint" }, text);
}
