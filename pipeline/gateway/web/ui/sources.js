/** Adding, removing, saving and reloading sources, and the smoothing of their time stamps. */

import { sourceTitle } from "../hub/directory.js";
import { Refusal } from "../model/refusal.js";
import { confirmDialog, formRow, hint, openDialog } from "./dialog.js";
import { byId } from "./dom.js";
import { textInput } from "./fields.js";
import { menuButton } from "./menu.js";
import { toast } from "./notices.js";
import { showStatistics } from "./statistics.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { MenuItem } from "./menu.js" */

/** @param {App} app */
export function addSourcesMenu(app) {
  const { connection, directory } = app;
  const save = async () => {
    const { ok, path, error } = await connection.ask("saveSources");
    if (!ok) throw new Refusal(error);
    toast(`Saved the sources and the calibration to ${path}`);
  };
  const smooth = async () => {
    const enabled = !directory.smoothsStamps;
    await connection.command("setMonotonic", { enabled });
    directory.smoothsStamps = enabled;
  };
  connection.on("configReloaded", ({ ok, path, error }) =>
    toast(ok ? `Reloaded ${path}` : error, ok ? "info" : "error"),
  );
  const menu = menuButton("Sources", () => {
    const isDisabled = !app.mayChange;
    return [
      { text: "Add…", isDisabled, act: () => addSource(app) },
      { text: "Save", isDisabled, act: save },
      { text: "Reload", isDisabled, act: () => connection.command("reloadConfig") },
      "-",
      { text: "Smooth time stamps", isDisabled, isChecked: directory.smoothsStamps, act: smooth },
      { text: "Statistics…", act: () => showStatistics(app) },
    ];
  });
  byId("page-tools").append(menu);
}

/** @param {App} app @param {Message} source @returns {MenuItem[]} */
export function sourceItems(app, source) {
  const text = "The hub stops receiving it, for everyone, and frees the samples that it holds in memory.";
  const remove = () => app.connection.command("removeSource", { id: source.id });
  return [
    { text: "Statistics…", act: () => showStatistics(app, source.id) },
    {
      text: "Remove…",
      isDisabled: !app.mayChange,
      act: () => confirmDialog(`Remove ${sourceTitle(source)}?`, text, "Remove", remove),
    },
  ];
}

/** @param {App} app */
export function addSource(app) {
  const fields = {
    Address: textInput("", "HOST:PORT, such as 127.0.0.1:44500"),
    Label: textInput("", "Same as the address"),
    "Multicast group": textInput("", "None, for unicast"),
    "Data port": textInput("", "The address's port + 1"),
    Interface: textInput("", "The one that faces the address"),
    Clock: textInput("", "track"),
  };
  return openDialog({
    title: "Add a source",
    body: [
      ...Object.entries(fields).map(([caption, input]) => formRow(caption, input)),
      hint("A clock is track, fixed, utc, or the label of a source whose timing card this one shares."),
    ],
    action: "Add",
    accept: () => {
      const [addr, label, multicastGroup, dataPort, face, clock] = Object.values(fields).map(
        (input) => input.value.trim() || null,
      );
      if (!addr) throw new Refusal("type the producer's HOST:PORT, such as 127.0.0.1:44500");
      if (dataPort && !/^\d{1,5}$/.test(dataPort))
        throw new Refusal(`"${dataPort}" is not a port; those are 1 to 65535`);
      return app.connection.command("addSource", {
        addr,
        label,
        multicastGroup,
        dataPort: Number(dataPort) || null,
        interface: face,
        clock,
      });
    },
  });
}
