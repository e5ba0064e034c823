/** The File and View menus: links, downloads of samples and pictures, layout files, the theme and help. */

import { fetchCsv, originOf } from "../hub/csv.js";
import { Refusal } from "../model/refusal.js";
import { MAX_CHARACTERS, parseSession } from "../model/session.js";
import { clockText, dayText } from "../model/times.js";
import { countText } from "../model/units.js";
import { pictureOf } from "../render/painter.js";
import { useToken } from "./access.js";
import { byId, el } from "./dom.js";
import { showHelp } from "./keys.js";
import { attempt, confirmDialog, hint, menuButton, openDialog, setBanner, toast } from "./popups.js";
import { viewMode } from "./status_bar.js";
import { settingsItem } from "./trigger_bar.js";

/** @import { App } from "../app.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { LayoutStore } from "./layout_store.js" */

const THEMES = { dark: "Dark", light: "Light", system: "As the system" };
/** The browser may ask where to save it first. */
const FILE_LIFE_MS = 60_000;
let isFetching = false;

/** @param {App} app @param {LayoutStore} layoutStore */
export function addFileMenus(app, layoutStore) {
  const reset = () =>
    confirmDialog("Reset the layout?", "The panes go back to the hub's first signals.", "Reset", () =>
      layoutStore.adopt(null),
    );
  const file = menuButton("File", () => [
    { text: "Link to this view…", act: () => showLink(layoutStore.link()) },
    "-",
    ...csvItems(app, app.layout.panes),
    { text: "Download PNG", act: () => downloadPicture(app) },
    "-",
    { text: "Save layout", act: () => download(new Blob([layoutStore.text()]), "streamhub-layout.json") },
    { text: "Open layout…", act: () => chooseFile(layoutStore) },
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

/** @param {LayoutStore} layoutStore */
function chooseFile(layoutStore) {
  const input = el("input", { type: "file", accept: ".json" });
  input.onchange = () =>
    attempt(async () => {
      const file = input.files?.[0];
      try {
        if (file) layoutStore.adopt(parseSession(await file.slice(0, 4 * MAX_CHARACTERS).text()));
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof DOMException)) throw error;
        throw new Refusal(`could not open ${file?.name}: ${error.message}`);
      }
    });
  input.click();
}

/** @param {Blob} file @param {string} name */
export function download(file, name) {
  const href = URL.createObjectURL(file);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), FILE_LIFE_MS);
}

/** @param {App} app @param {Pane[]} panes */
export function csvItems(app, panes) {
  const isCalibrated = panes.some((pane) => app.feed.seriesOf(pane).some(({ entry }) => entry.isCalibrated));
  return [
    { text: "Download CSV", isDisabled: isFetching, act: () => downloadCsv(app, panes, false) },
    isCalibrated && {
      text: "Download CSV, calibrated",
      isDisabled: isFetching,
      act: () => downloadCsv(app, panes, true),
    },
  ];
}

/** @param {App} app */
async function downloadPicture(app) {
  const { theme, navigation, overlays } = app;
  const { originNs, capture, hasOnlyShots } = navigation.shared.timeline;
  const zero = originNs && !hasOnlyShots ? `0 is ${dayText(originNs)} ${clockText(originNs, 3)}` : "";
  const caption = [
    { text: `${viewMode(app).name}   ${zero}`, colour: theme.colours.dim },
    ...(capture ? overlays.loaded : []).map(({ name, colourNumber }) => ({
      text: name,
      colour: theme.shots[colourNumber],
    })),
  ];
  const [name, picture] = [fileName(app, originNs), await pictureOf(byId("panes"), theme, caption)];
  if (!picture) throw new Refusal("the browser could not make the picture");
  download(picture, `${name}.png`);
}

/** @param {App} app @param {Pane[]} panes @param {boolean} isCalibrated */
async function downloadCsv(app, panes, isCalibrated) {
  const name = fileName(app, originOf(app, panes));
  let isCancelled = false;
  const cancel = () => {
    isCancelled = true;
  };
  isFetching = true;
  try {
    const { file, written, notes } = await fetchCsv(app, panes, isCalibrated, (share) => {
      if (isCancelled) throw new Refusal("the download was cancelled");
      // In coarse steps, since the banner is built again for each.
      const text = `Fetching the samples: ${10 * Math.floor(10 * share)} %`;
      if (share < 1) setBanner("download", { text, tone: "info", actions: { Cancel: cancel } });
    });
    download(file, `${name}.csv`);
    toast([`Downloaded ${countText(written, "sample")}`, ...notes].join("; "));
  } finally {
    isFetching = false;
    setBanner("download", null);
  }
}

/** @param {App} app @param {bigint} originNs */
function fileName({ navigation, overlays }, originNs) {
  const { hasOnlyShots } = navigation.shared.timeline;
  if (overlays.recordingName) return overlays.recordingName;
  if (hasOnlyShots) return `shot-${overlays.loaded.map(({ name }) => name).join("+")}`;
  return `streamhub-${dayText(originNs)}-${clockText(originNs).replaceAll(":", "")}`;
}
