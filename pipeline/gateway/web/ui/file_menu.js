/** The File and View menus: downloads, links, layout files, the theme and help. */

import { Refusal } from "../model/refusal.js";
import { MAX_CHARACTERS, parseSession } from "../model/session.js";
import { useToken } from "./access.js";
import { confirmDialog, hint, openDialog } from "./dialog.js";
import { byId, el } from "./dom.js";
import { csvItems, download, downloadPicture } from "./downloads.js";
import { showHelp } from "./keys.js";
import { menuButton } from "./menu.js";
import { attempt, toast } from "./notices.js";
import { settingsItem } from "./trigger_bar.js";

/** @import { App } from "../app.js" */
/** @import { Memory } from "./memory.js" */

const THEMES = { dark: "Dark", light: "Light", system: "As the system" };

/** @param {App} app @param {Memory} memory */
export function addFileMenus(app, memory) {
  const reset = () =>
    confirmDialog("Reset the layout?", "The panes go back to the hub's first signals.", "Reset", () =>
      memory.adopt(null),
    );
  const file = menuButton("File", () => [
    { text: "Link to this view…", act: () => showLink(memory.link()) },
    "-",
    ...csvItems(app, app.layout.panes),
    { text: "Download PNG", act: () => downloadPicture(app) },
    "-",
    { text: "Save layout", act: () => download(new Blob([memory.text()]), "streamhub-layout.json") },
    { text: "Open layout…", act: () => chooseFile(memory) },
    { text: "Reset layout…", act: reset },
    app.connection.token !== "" && { text: "Forget the token", act: () => useToken(app, "", true) },
  ]);
  const view = menuButton("View", () => [
    ...Object.entries(THEMES).map(([name, text]) => ({
      text,
      isChecked: app.theme.choice === name,
      act: () => app.theme.choose(name),
    })),
    "-",
    settingsItem(),
    { text: "Keys and gestures", act: showHelp },
  ]);
  byId("page-tools").append(file, view);
}

/** @param {string} link */
function showLink(link) {
  const input = el("input", {
    type: "text",
    value: link,
    readOnly: true,
    "aria-label": "Link",
    onfocus: () => input.select(),
  });
  return openDialog({
    title: "Link to this view",
    body: [
      input,
      hint("It has the panes, their times and pauses, the cursors and the shots, and never the token."),
    ],
    action: "Copy",
    accept: () => {
      input.select();
      // The newer clipboard is not offered to a page that came over plain http.
      if (!document.execCommand("copy"))
        throw new Refusal("the browser would not copy it; copy the selected text yourself");
      toast("Copied the link");
    },
  });
}

/** @param {Memory} memory */
function chooseFile(memory) {
  const input = el("input", { type: "file", accept: ".json" });
  input.onchange = () =>
    attempt(async () => {
      const file = input.files?.[0];
      try {
        if (file) memory.adopt(parseSession(await file.slice(0, 4 * MAX_CHARACTERS).text()));
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof DOMException)) throw error;
        throw new Refusal(`could not open ${file?.name}: ${error.message}`);
      }
    });
  input.click();
}
