/** Adding, removing, saving and reloading sources, and the smoothing of their time stamps. */

import { sourceTitle } from "../hub/directory.js";
import { Refusal } from "../model/refusal.js";
import { countText } from "../model/units.js";
import { addSource } from "./add_source.js";
import { confirmDialog, hint, openDialog } from "./dialog.js";
import { button, byId, el, setText } from "./dom.js";
import { menuButton } from "./menu.js";
import { toast } from "./notices.js";
import { showStatistics } from "./statistics.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { MenuItem } from "./menu.js" */

/** @param {App} app */
export function addSourcesMenu(app) {
  const { connection, directory, unsaved } = app;
  const save = async () => {
    const { ok, path, error } = await connection.ask("saveSources");
    if (!ok) throw new Refusal(error);
    toast(`Saved the sources and the calibration to ${path}`);
    await unsaved.refresh();
  };
  const reload = async () => {
    const { ok, path, error } = await connection.ask("reloadConfig");
    if (!ok) throw new Refusal(error);
    toast(`Reloaded ${path}`);
  };
  const askToReload = async () => {
    await unsaved.refresh();
    confirmDialog("Reload the sources file?", unsaved.reloadText, "Reload", reload);
  };
  const mark = button("", () =>
    openDialog({
      title: "Not saved",
      body: [...unsaved.lines.map((line) => el("p", {}, line)), hint("A restart of the hub undoes these.")],
      action: app.mayChange ? "Save" : undefined,
      accept: save,
    }),
  );
  Object.assign(mark, { id: "unsaved", className: "warning" });
  app.onChange(() => {
    mark.hidden = !unsaved.count;
    setText(mark, `${countText(unsaved.count)} unsaved`);
    mark.title = unsaved.lines.join("\n");
  });
  const smooth = async () => {
    const enabled = !directory.smoothsStamps;
    await connection.command("setMonotonic", { enabled });
    directory.smoothsStamps = enabled;
  };
  const menu = menuButton("Sources", () => {
    const isDisabled = !app.mayChange;
    return [
      { text: "Add…", isDisabled, act: () => addSource(app) },
      { text: "Save", isDisabled, act: save },
      { text: "Reload", isDisabled, act: askToReload },
      "-",
      {
        text: directory.smoothsStamps ? "Smooth time stamps (until the hub restarts)" : "Smooth time stamps",
        isDisabled,
        isChecked: directory.smoothsStamps,
        act: smooth,
      },
      { text: "Statistics…", act: () => showStatistics(app) },
    ];
  });
  byId("page-tools").append(mark, menu);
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
