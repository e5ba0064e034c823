/** The menus of a pane and of a trace, and the dialog for a trace's style and scale. */

import { movePlot, removePlot, setKind } from "../model/layout.js";
import { FieldRefusal } from "../model/refusal.js";
import { divisionOf, padded } from "../model/scale.js";
import { printable, quantityText } from "../model/units.js";
import { KINDS, kindOf, kindsFor } from "../panes/kinds.js";
import { el } from "./dom.js";
import { capitalised, choice, QuantityInput, textInput } from "./fields.js";
import { csvItems } from "./file_menu.js";
import { formRow, openDialog } from "./popups.js";
import { signalItems } from "./signals.js";

/** @import { App } from "../app.js" */
/** @import { Pane, Plot } from "../model/layout.js" */
/** @import { Scale } from "../model/scale.js" */
/** @import { MenuItem } from "./popups.js" */

const WIDTHS = [1, 1.5, 2, 3, 4];

/** @param {App} app @param {string} text @param {() => unknown} edit @param {boolean} [isChecked] */
function item(app, text, edit, isChecked) {
  return { text, isChecked, act: () => app.edit(edit) };
}

/** @param {App} app @param {Pane} pane @returns {MenuItem[]} */
export function paneMenu(app, pane) {
  const { showsVectors, choices } = kindOf(pane);
  const kinds = kindsFor(showsVectors).map((kind) =>
    item(app, KINDS[kind].title, () => setKind(pane, kind), kind === pane.kind),
  );
  const groups = Object.entries(choices).map(([name, values]) =>
    capitalised(values).map(([value, text]) =>
      item(app, text, () => Object.assign(pane, { [name]: value }), pane[name] === value),
    ),
  );
  if (kinds.length > 1) groups.unshift(kinds);
  return [
    ...groups.flatMap((group) => /** @type {MenuItem[]} */ ([...group, "-"])),
    item(app, "Auto scale", () => pane.plots.map((plot) => Object.assign(plot, { scale: "auto" }))),
    ...(showsVectors ? [] : csvItems(app, [pane])),
    "-",
    item(app, "Remove its traces", () => pane.plots.splice(0)),
  ];
}

/**
 * @param {App} app @param {Pane} pane @param {Plot} plot @param {Scale | null} range Of its samples in view.
 * @returns {MenuItem[]}
 */
export function traceMenu(app, pane, plot, range) {
  const entry = app.directory.catalogue.find(plot.key);
  const moves = app.layout.panes.map(
    (other, at) => other !== pane && item(app, `Move to pane ${at + 1}`, () => movePlot(plot, pane, other)),
  );
  const toFront = () => pane.plots.unshift(...pane.plots.splice(pane.plots.indexOf(plot), 1));
  return [
    { text: "Style and scale…", act: () => editPlot(app, plot, range) },
    item(app, "Own scale", () => Object.assign(plot, { hasOwnScale: !plot.hasOwnScale }), plot.hasOwnScale),
    pane.plots[0] !== plot && item(app, "First, with its scale on the left", toFront),
    ...(entry ? signalItems(app, entry) : []),
    "-",
    ...moves,
    item(app, "Remove", () => removePlot(plot, pane)),
  ];
}

/** @param {App} app @param {Plot} plot @param {Scale | null} range What a scale by divisions starts from. */
function editPlot(app, plot, range) {
  const entry = app.directory.catalogue.find(plot.key);
  const unit = entry?.unit ?? "";
  const alias = textInput(plot.alias, entry?.title);
  const colour = el("input", { type: "color", value: app.theme.traceColour(plot.colour) });
  const width = choice(
    String(plot.width),
    [...new Set([...WIDTHS, plot.width])].map((each) => [`${each}`, `${each} px`]),
  );
  const hasMarkers = el("input", { type: "checkbox", checked: plot.hasMarkers });
  const isDigital = el("input", { type: "checkbox", checked: plot.isDigital });
  const scale = choice(plot.scale, [
    ["auto", "Auto"],
    ["declared", "Declared range"],
    ["divisions", "Per division"],
  ]);
  const known = range ?? entry?.range;
  const start = known && plot.scale !== "divisions" ? divisionOf(padded(known)) : plot;
  const [perDivision, offset] = [start.perDivision, start.offset].map(
    (each) => new QuantityInput(quantityText(each, unit, 15), { unit }),
  );
  perDivision.control.oninput = offset.control.oninput = () => {
    scale.value = "divisions";
  };
  return openDialog({
    title: printable(plot.key),
    body: Object.entries({
      Alias: alias,
      Colour: colour,
      Width: width,
      "Mark each sample": hasMarkers,
      "Draw as digital": isDigital,
      Scale: scale,
      "Per division": perDivision,
      Offset: offset,
    }).map(([caption, control]) => formRow(caption, control)),
    action: "Apply",
    accept: () => {
      const division = { perDivision: Number(perDivision.value()), offset: Number(offset.value()) };
      if (division.perDivision <= 0) throw new FieldRefusal("Per division", "must be more than 0");
      // One of the palette's, left as it is, goes on following the theme.
      if (colour.value !== app.theme.traceColour(plot.colour)) plot.colour = colour.value;
      const flags = { hasMarkers: hasMarkers.checked, isDigital: isDigital.checked };
      Object.assign(plot, division, flags, {
        alias: alias.value.trim(),
        width: Number(width.value),
        scale: scale.value,
      });
      app.changed();
    },
  });
}
