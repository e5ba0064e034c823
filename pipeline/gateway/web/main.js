/**
 * Puts the page together. It is plain ES modules, served as they are written.
 *
 * model/ has plain values and arithmetic, with no DOM and no socket. hub/ has the connection and the page's
 * copy of the hub's state. render/ paints on a canvas. panes/ has one module for each kind of pane. ui/ and
 * debug/ have the controls: each changes the shared `App`, and calls its `changed`.
 */

import { App } from "./app.js";
import { addDebugger } from "./debug/panel.js";
import { addAccess } from "./ui/access.js";
import { addFileMenus } from "./ui/file_menu.js";
import { HistoryBar } from "./ui/history_bar.js";
import { addKeys } from "./ui/keys.js";
import { recordLayoutChanges } from "./ui/layout_menu.js";
import { LayoutStore } from "./ui/layout_store.js";
import { Measurements } from "./ui/measurements.js";
import { PaneGrid } from "./ui/pane_view.js";
import { addRecorderBar } from "./ui/recordings.js";
import { addShotList } from "./ui/shots.js";
import { SignalList } from "./ui/signals.js";
import { addSourcesMenu } from "./ui/sources.js";
import { addStatusBar } from "./ui/status_bar.js";
import { addTriggerBar } from "./ui/trigger_bar.js";
import { addViewBar } from "./ui/view_bar.js";

export const app = new App();

const layoutStore = new LayoutStore(app);
recordLayoutChanges(app);
export const grid = new PaneGrid(app);
const signals = new SignalList(app);
const measurements = new Measurements(app);
addKeys(app, { grid, signals, measurements, historyBar: new HistoryBar(app) });
addShotList(app);
addViewBar(app);
addTriggerBar(app);
addRecorderBar(app);
addStatusBar(app);
addAccess(app);
addSourcesMenu(app);
addFileMenus(app, layoutStore);
addDebugger(app, signals.panel);

app.connection.open();
app.changed();
