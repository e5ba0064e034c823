/** Saving samples and pictures on the user's device. */

import { pictureOf } from "../draw/picture.js";
import { fetchCsv, originOf } from "../hub/download.js";
import { Refusal } from "../model/refusal.js";
import { clockText, dayText } from "../model/times.js";
import { countText } from "../model/units.js";
import { byId, el } from "./dom.js";
import { setBanner, toast } from "./notices.js";
import { modeText } from "./status_bar.js";

/** @import { App } from "../app.js" */
/** @import { Pane } from "../model/layout.js" */

/** The browser may ask where to save it first. */
const FILE_LIFE_MS = 60_000;
let isFetching = false;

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
export async function downloadPicture(app) {
  const { theme, navigation, overlays } = app;
  const { originNs, capture, hasOnlyShots } = navigation.shared.timeline;
  const zero = originNs && !hasOnlyShots ? `0 is ${dayText(originNs)} ${clockText(originNs, 3)}` : "";
  const caption = [
    { text: `${modeText(app).split(" ")[0]}   ${zero}`, colour: theme.colours.dim },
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
