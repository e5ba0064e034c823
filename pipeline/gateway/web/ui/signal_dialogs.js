/** What can be done with a signal, wherever it is named: calibrate it, trigger on it, or say what an array is. */

import { parseScale, parseWhole } from "../model/typed.js";
import { numberText, printable, withUnit } from "../model/units.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { QuantityInput, textInput } from "./fields.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { MenuItem } from "./menu.js" */

/** @type {Record<string, string>} */
const LAYOUT_TEXTS = {
  burst: "Samples in time",
  vector: "A profile",
  rows: "A channel in each row",
  columns: "A channel in each column",
};

/** @param {App} app @param {Entry} entry @returns {MenuItem[]} */
export function signalItems(app, entry) {
  const { sourceId, name, matrix, layout, layouts } = entry.info;
  const isArray = layouts.length > 1 && !entry.index;
  const arrangements = (isArray ? layouts : []).map((each) => ({
    text: LAYOUT_TEXTS[each],
    isChecked: each === layout,
    isDisabled: !app.mayChange,
    act: async () => {
      await app.connection.command("setLayout", { sourceId, signal: matrix || name, layout: each });
      await app.directory.refresh();
    },
  }));
  return [
    entry.isProfile && { text: "Follow one element in time…", act: () => followElement(app, entry) },
    {
      text: "Trigger on it",
      isDisabled: !app.triggers.mayEdit,
      act: () => app.triggers.edit({ signal: entry.key }),
    },
    { text: "Calibration…", isDisabled: !app.mayChange, act: () => calibrate(app, entry) },
    isArray && "-",
    ...arrangements,
  ];
}

/** @param {App} app @param {Entry} entry */
function calibrate(app, { info, calibration, scale, offset, title }) {
  const unitInput = textInput(calibration?.unit ?? "", printable(info.unit));
  const unit = () => unitInput.value.trim() || info.unit;
  const gain = new QuantityInput(String(scale), {
    unit,
    blank: "1",
    parse: (text, shown) => parseScale(text, shown, info.unit),
    describe: (value, shown) => printable(scaleText(value, shown, info.unit)),
  });
  const shift = new QuantityInput(String(offset), { unit, blank: "0" });
  unitInput.oninput = () => {
    gain.refresh();
    shift.refresh();
  };
  return openDialog({
    title: `Calibration of ${title}`,
    body: [
      formRow("Scale", gain, "scale"),
      formRow("Offset", shift, "offset"),
      formRow("Unit", unitInput, "unit"),
      hint("value = raw × scale + offset, for everyone on this hub. Sources → Save keeps it."),
    ],
    action: "Apply",
    accept: () =>
      app.connection.command("setCalibration", {
        source: info.sourceLabel,
        signal: info.name,
        scale: gain.value() ?? 1,
        offset: shift.value() ?? 0,
        unit: unitInput.value.trim(),
      }),
  });
}

/** @param {number} scale @param {string} unit @param {string} rawUnit */
function scaleText(scale, unit, rawUnit) {
  return withUnit(numberText(scale, 12), unit && `${unit} per ${rawUnit || "raw unit"}`);
}

/** @param {App} app @param {Entry} entry */
function followElement(app, { key, title, elements }) {
  const index = new QuantityInput("0", { parse: (text) => parseWhole(text, 0, elements - 1) });
  return openDialog({
    title: `An element of ${title}`,
    body: [formRow(`Element, 0 to ${elements - 1}`, index)],
    action: "Show",
    accept: () => app.show(`${key}[${index.value()}]`),
  });
}
