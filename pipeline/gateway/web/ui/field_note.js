/** A line that hangs under a field of a bar: how its text is understood, or why it is refused. One shows at a time. */

import { el } from "./dom.js";

const MARGIN_PX = 4;

const note = el("p", { id: "field-note", hidden: true });
/** @type {HTMLElement | null} */
let subject = null;
let frame = 0;

/** @param {HTMLElement} control @param {string} text Empty for none. @param {"understood" | "refused"} tone */
export function showFieldNote(control, text, tone) {
  hideFieldNote();
  if (!text) return;
  subject = control;
  control.setAttribute("aria-describedby", note.id);
  Object.assign(note, { textContent: text, className: tone, hidden: false });
  note.role = tone === "refused" ? "alert" : "status";
  document.body.append(note);
  follow();
}

/** @param {HTMLElement} [control] Only if the note is this one's. */
export function hideFieldNote(control) {
  if (control && control !== subject) return;
  subject?.removeAttribute("aria-describedby");
  subject = null;
  note.hidden = true;
  cancelAnimationFrame(frame);
}

/** A bar wraps anew as panels and banners come and go, and no event tells of that. */
function follow() {
  if (!subject?.getClientRects().length) return hideFieldNote();
  const { left, top, bottom } = subject.getBoundingClientRect();
  const { offsetWidth, offsetHeight } = note;
  const fitsBelow = bottom + offsetHeight + MARGIN_PX < innerHeight;
  note.style.left = `${Math.max(Math.min(left, innerWidth - offsetWidth - MARGIN_PX), 0)}px`;
  note.style.top = `${fitsBelow ? bottom + MARGIN_PX : top - offsetHeight - MARGIN_PX}px`;
  frame = requestAnimationFrame(follow);
}
