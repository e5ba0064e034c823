/** Puts the page together. */

import { App } from "./app.js";
import { addDebugger } from "./debug/panel.js";
import { addAccess } from "./ui/access.js";
import { addFileMenus } from "./ui/file_menu.js";
import { HistoryBar } from "./ui/history_bar.js";
import { addHoldNotice } from "./ui/hold_notice.js";
import { addKeys } from "./ui/keys.js";
import { recordLayoutChanges } from "./ui/layout_menu.js";
import { Memory } from "./ui/memory.js";
import { PaneGrid } from "./ui/pane_grid.js";
import { Readout } from "./ui/readout.js";
import { addRecorderBar } from "./ui/recorder_bar.js";
import { addShotList } from "./ui/shot_list.js";
import { SignalList } from "./ui/signal_list.js";
import { addSourcesMenu } from "./ui/sources.js";
import { addStatusBar } from "./ui/status_bar.js";
import { addTriggerBar } from "./ui/trigger_bar.js";
import { addViewBar } from "./ui/view_bar.js";

export const app = new App();

const memory = new Memory(app);
recordLayoutChanges(app);
export const grid = new PaneGrid(app);
const signals = new SignalList(app);
const readout = new Readout(app);
addKeys(app, { grid, signals, readout, historyBar: new HistoryBar(app) });
addShotList(app);
addViewBar(app);
addTriggerBar(app);
addRecorderBar(app);
addStatusBar(app);
addHoldNotice(app);
addAccess(app);
addSourcesMenu(app);
addFileMenus(app, memory);
addDebugger(app, signals.panel);

app.connection.open();
app.changed();
