/** Modal dialogs. The browser's own element gives them the focus trap and Escape. */

import { FieldRefusal, Refusal } from "../model/refusal.js";
import { button, el } from "./dom.js";
import { sentence } from "./notices.js";

/** @import { Child } from "./dom.js" */
/** @import { QuantityInput } from "./fields.js" */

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
  const forgive = () => {
    complaint.textContent = "";
    for (const control of content.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  };
  const complain = (/** @type {Refusal} */ refusal) => {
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
  form.oninput = forgive;
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    forgive();
    try {
      if ((await accept?.()) !== "stay") dialog.close("accepted");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      complain(error);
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
