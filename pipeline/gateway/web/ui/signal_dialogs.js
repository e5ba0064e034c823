/** What can be done with a signal, wherever it is named: calibrate it, trigger on it, or say what an array is. */

import { Refusal } from "../model/refusal.js";
import { parseNumber } from "../model/typed.js";
import { printable } from "../model/units.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { textInput } from "./fields.js";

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
  const [gain, shift] = [textInput(String(scale), "1"), textInput(String(offset), "0")];
  const unit = textInput(calibration?.unit ?? "", printable(info.unit));
  return openDialog({
    title: `Calibration of ${title}`,
    body: [
      formRow("Scale", gain),
      formRow("Offset", shift),
      formRow("Unit", unit),
      hint("value = raw × scale + offset, for everyone on this hub. Sources → Save keeps it."),
    ],
    action: "Apply",
    accept: () =>
      app.connection.command("setCalibration", {
        source: info.sourceLabel,
        signal: info.name,
        scale: parseNumber(gain.value.trim() || "1"),
        offset: parseNumber(shift.value.trim() || "0", unit.value.trim() || info.unit),
        unit: unit.value.trim(),
      }),
  });
}

/** @param {App} app @param {Entry} entry */
function followElement(app, { key, title, elements }) {
  const index = textInput("0");
  return openDialog({
    title: `An element of ${title}`,
    body: [formRow(`Element, 0 to ${elements - 1}`, index)],
    action: "Show",
    accept: () => {
      const number = parseNumber(index.value);
      if (!Number.isInteger(number) || number < 0 || number >= elements) {
        throw new Refusal(`its elements are 0 to ${elements - 1}`);
      }
      app.show(`${key}[${number}]`);
    },
  });
}
