/** The trigger's rarer settings, and adding and removing triggers. */

import { printable, typedText } from "../model/units.js";
import { confirmDialog, formRow, hint, openDialog } from "./dialog.js";
import { setText } from "./dom.js";
import { choice, QuantityInput, textInput } from "./fields.js";
import { actionButton } from "./notices.js";

/** @import { App } from "../app.js" */
/** @import { Options } from "./fields.js" */

/** The hub's signals, and the present choice even if it is not among them. @param {App} app @param {string} key @param {string} none @returns {Options} */
export function signalOptions({ directory }, key, none) {
  /** @type {Options} */
  const options = directory.catalogue.entries.map((entry) => [entry.key, entry.title]);
  return options.some(([each]) => each === key) ? options : [[key, printable(key) || none], ...options];
}

/** @param {App} app */
export function moreItems(app) {
  const { triggers } = app;
  const [isLocked, mayDrive] = [triggers.status?.locked ?? false, app.mayChange && triggers.isAvailable];
  const warning = "Its settings and its last capture go, for everyone on this hub.";
  return [
    { text: "Holdoff and qualifier…", isDisabled: !triggers.mayEdit, act: () => editQualifier(app) },
    {
      text: "Locked",
      isChecked: isLocked,
      isDisabled: !mayDrive,
      act: () => triggers.command("lockTrigger", { locked: !isLocked }),
    },
    { text: "New trigger…", isDisabled: !mayDrive, act: () => addTrigger(app) },
    {
      text: "Remove this trigger…",
      isDisabled: !triggers.mayEdit,
      act: () =>
        confirmDialog(`Remove ${printable(triggers.name)}?`, warning, "Remove", () => triggers.remove()),
    },
  ];
}

/** A qualifier can keep a trigger from ever firing, so it is on show beside Arm while there is one. @param {App} app */
export function qualifierButton(app) {
  const { triggers, directory } = app;
  const button = actionButton("", () => editQualifier(app));
  button.id = "qualifier";
  app.onChange(() => {
    const qualifier = triggers.settings?.qualifier;
    button.hidden = !qualifier;
    if (!qualifier) return;
    const entry = directory.catalogue.find(qualifier.signal);
    const bounds = Object.entries({ ">": qualifier.above, "<": qualifier.below })
      .filter(([, level]) => level !== null)
      .map(([sign, level]) => `${sign} ${typedText(level, entry?.unit ?? "")}`);
    button.title = printable(`Only while ${entry?.title ?? qualifier.signal} ${bounds.join(" and ")}`);
    setText(button, button.title);
    button.disabled = !triggers.mayEdit;
  });
  return button;
}

/** @param {App} app */
function editQualifier(app) {
  const { triggers, directory } = app;
  const { holdoffSec, qualifier } = triggers.settings ?? {};
  const key = directory.catalogue.find(qualifier?.signal ?? "")?.key ?? qualifier?.signal ?? "";
  const signal = choice(key, [["", "Always"], ...signalOptions(app, key, "").filter(([each]) => each)]);
  const unit = () => directory.catalogue.find(signal.value)?.unit ?? "";
  const holdoff = new QuantityInput(typedText(holdoffSec, "s"), { unit: "s" });
  const [above, below] = [qualifier?.above, qualifier?.below].map(
    (bound) => new QuantityInput(bound == null ? "" : typedText(bound, unit()), { unit, blank: "Any" }),
  );
  const followSignal = () => {
    for (const bound of [above, below]) {
      bound.control.disabled = !signal.value;
      bound.refresh();
    }
  };
  signal.onchange = followSignal;
  followSignal();
  return openDialog({
    title: "Holdoff and qualifier",
    body: [
      formRow("Holdoff", holdoff, "holdoffSec"),
      formRow("Fire only while", signal, "qualifier.signal"),
      formRow("is above", above, "qualifier.above"),
      formRow("and below", below, "qualifier.below"),
      hint("The holdoff runs from the event, alongside the post-window."),
    ],
    action: "Apply",
    accept: () =>
      triggers.edit({
        holdoffSec: holdoff.value(),
        qualifier: signal.value ? { signal: signal.value, above: above.value(), below: below.value() } : null,
      }),
  });
}

/** @param {App} app */
function addTrigger({ triggers }) {
  const input = textInput("");
  return openDialog({
    title: "New trigger",
    body: [
      formRow("Name", input, "name"),
      hint("It starts with the settings in the bar, with no qualifier and the usual holdoff."),
    ],
    action: "Add",
    accept: () => triggers.add(input.value.trim()),
  });
}
