/** Puts the page together. */

import { App } from "./app.js";
import { addAccess } from "./ui/access.js";

export const app = new App();

addAccess(app);

app.connection.open();
app.changed();
