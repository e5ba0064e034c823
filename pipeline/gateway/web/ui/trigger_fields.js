/** The trigger's settings that its kind uses, in calibrated units. The rarer ones are in a menu. */

import { isUsed } from "../model/levels.js";
import { Refusal } from "../model/refusal.js";
import { parseBits, parseNumber } from "../model/typed.js";
import { printable, quantityText } from "../model/units.js";
import { confirmDialog, formRow, hint, openDialog } from "./dialog.js";
import { el } from "./dom.js";
import { ChoiceField, capitalised, choice, labelled, TextField, textInput } from "./fields.js";
import { menuButton } from "./menu.js";

/** @import { App } from "../app.js" */
/** @import { Options } from "./fields.js" */

const DIGITS = 12;
/**
 * In the bar's order. One with no unit is in the signal's.
 * @type {Record<string, { caption: string, choices?: string[], unit?: string, isBits?: boolean, isOptional?: boolean }>}
 */
const FIELDS = {
  kind: {
    caption: "Kind",
    choices: ["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"],
  },
  edge: { caption: "Edge", choices: ["rising", "falling", "both"] },
  crossing: { caption: "Crossing", choices: ["leave", "enter"] },
  threshold: { caption: "Level" },
  upper: { caption: "Upper" },
  hysteresis: { caption: "Hyst." },
  longerSec: { caption: "Longer", unit: "s", isOptional: true },
  shorterSec: { caption: "Shorter", unit: "s", isOptional: true },
  mask: { caption: "Mask", isBits: true },
  pattern: { caption: "Pattern", isBits: true, isOptional: true },
  windowSec: { caption: "Window", unit: "s" },
  prePercent: { caption: "Pre", unit: "%" },
  mode: { caption: "Mode", choices: ["normal", "single", "auto"] },
};

/** @param {App} app */
export function triggerFields(app) {
  const { triggers, directory } = app;
  const watched = () => directory.catalogue.find(triggers.settings?.signal ?? "");
  const signal = new ChoiceField("Signal", (key) => triggers.edit({ signal: key }));
  const fields = Object.entries(FIELDS).map(([name, { caption, choices, unit, isBits, isOptional }]) => {
    if (choices) {
      const field = new ChoiceField(caption, (value) => triggers.edit({ [name]: value }));
      return {
        name,
        field,
        element: field.control,
        show: (/** @type {any} */ value) => field.show(value, capitalised(choices)),
      };
    }
    const unitNow = () => unit ?? watched()?.unit ?? "";
    const parse = (/** @type {string} */ text) => (isBits ? parseBits(text) : parseNumber(text, unitNow()));
    const field = new TextField(caption, (text) =>
      triggers.edit({ [name]: isOptional && !text.trim() ? null : parse(text) }),
    );
    const show = (/** @type {any} */ value) =>
      field.show(
        value === null ? "" : isBits ? `0x${value.toString(16)}` : quantityText(value, unitNow(), DIGITS),
      );
    return { name, field, element: labelled(caption, field.control), show };
  });
  const more = menuButton("More", () => moreItems(app));
  let listed = { from: "", options: /** @type {Options} */ ([]) };
  app.onChange(() => {
    const { settings } = triggers;
    signal.control.disabled = !triggers.mayEdit || !settings;
    const key = watched()?.key ?? settings?.signal ?? "";
    const from = `${directory.revision} ${key}`;
    if (from !== listed.from) listed = { from, options: signalOptions(app, key, "Choose…") };
    signal.show(key, listed.options);
    for (const { name, field, element, show } of fields) {
      element.hidden = !isUsed(name, settings?.kind ?? "edge");
      field.control.disabled = signal.control.disabled;
      show(settings?.[name] ?? null);
    }
  });
  const parts = [labelled("Signal", signal.control), ...fields.map(({ element }) => element), more];
  return el("div", { id: "trigger-fields", className: "bar" }, ...parts);
}

/** The hub's signals, and the present choice even if it is not among them. @param {App} app @param {string} key @param {string} none @returns {Options} */
function signalOptions({ directory }, key, none) {
  /** @type {Options} */
  const options = directory.catalogue.entries.map((entry) => [entry.key, entry.title]);
  return options.some(([each]) => each === key) ? options : [[key, printable(key) || none], ...options];
}

/** @param {App} app */
function moreItems(app) {
  const { triggers } = app;
  const [isLocked, mayDrive] = [triggers.status?.locked ?? false, app.mayChange && triggers.isAvailable];
  const remove = async () => {
    await triggers.command("removeTrigger");
    triggers.choose("default");
  };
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
      act: () => confirmDialog(`Remove ${printable(triggers.name)}?`, warning, "Remove", remove),
    },
  ];
}

/** @param {App} app */
function editQualifier(app) {
  const { triggers, directory } = app;
  const { holdoffSec, qualifier } = triggers.settings ?? {};
  const key = directory.catalogue.find(qualifier?.signal ?? "")?.key ?? qualifier?.signal ?? "";
  const signal = choice(key, [["", "Always"], ...signalOptions(app, key, "").filter(([each]) => each)]);
  const unit = () => directory.catalogue.find(signal.value)?.unit ?? "";
  const holdoff = textInput(quantityText(holdoffSec, "s", DIGITS));
  const bounds = [qualifier?.above, qualifier?.below].map((bound) =>
    textInput(bound == null ? "" : quantityText(bound, unit(), DIGITS), "Any"),
  );
  return openDialog({
    title: "Holdoff and qualifier",
    body: [
      formRow("Holdoff", holdoff),
      formRow("Fire only while", signal),
      formRow("is above", bounds[0]),
      formRow("and below", bounds[1]),
      hint("The holdoff runs from the event, alongside the post-window."),
    ],
    action: "Apply",
    accept: () => {
      const [above, below] = bounds.map(({ value }) =>
        signal.value && value.trim() ? parseNumber(value, unit()) : null,
      );
      const chosen = signal.value ? { signal: signal.value, above, below } : null;
      return triggers.edit({ holdoffSec: parseNumber(holdoff.value, "s"), qualifier: chosen });
    },
  });
}

/** @param {App} app */
function addTrigger({ triggers }) {
  const input = textInput("");
  return openDialog({
    title: "New trigger",
    body: [formRow("Name", input), hint("It starts with the settings of the present one.")],
    action: "Add",
    accept: async () => {
      const name = input.value.trim();
      if (triggers.all.some((each) => each.name === name))
        throw new Refusal(`there is a trigger ${name} already`);
      await triggers.command("setTrigger", { ...triggers.status?.settings, name });
      triggers.choose(name);
    },
  });
}
