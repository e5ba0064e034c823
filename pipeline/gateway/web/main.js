/** Puts the page together. */

import { App } from "./app.js";
import { addDebugger } from "./debug/panel.js";
import { addAccess } from "./ui/access.js";

export const app = new App();

addAccess(app);
addDebugger(app);

app.connection.open();
app.changed();
