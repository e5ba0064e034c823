/** Space pauses. A browser would give it to the control that was clicked last, and press that again. */

const TEXT_FIELD = "textarea, input:not([type=checkbox], [type=radio], [type=range], [type=color])";

/** Whether keys that go to this element are typed into it. @param {Element} target */
export function takesText(target) {
  return target.matches(TEXT_FIELD);
}

/**
 * Space is still a control's own in a dialog, in the middle of a text, and where Tab has led to a control.
 * @param {() => void} act
 */
export function onSpace(act) {
  /** @type {EventTarget | null} */
  let tabbedTo = null;
  /** The field whose text Enter has just ended. @type {EventTarget | null} */
  let entered = null;
  let [isTabbing, isTaken] = [false, false];

  const hasOwnUse = (/** @type {HTMLInputElement} */ target) =>
    takesText(target)
      ? target.value !== "" && target !== entered
      : target === tabbedTo && target.matches("button, input, select, summary, [role=button]");

  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const target = /** @type {HTMLInputElement} */ (event.target);
    isTabbing = event.key === "Tab";
    if (event.key !== " ") {
      entered = event.key === "Enter" ? target : null;
      return;
    }
    const isChord = event.ctrlKey || event.metaKey || event.altKey || event.isComposing;
    isTaken = !isChord && !document.querySelector("dialog[open]") && !hasOwnUse(target);
    if (!isTaken) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) act();
  };

  addEventListener("keydown", press, true);
  // Some browsers press a button as the key comes up, whatever became of its going down.
  addEventListener("keyup", (event) => event.key === " " && isTaken && event.preventDefault(), true);
  addEventListener("focusin", (event) => {
    if (isTabbing) tabbedTo = event.target;
  });
  const forget = () => {
    [tabbedTo, entered, isTabbing] = [null, null, false];
  };
  addEventListener("pointerdown", forget, true);
}
