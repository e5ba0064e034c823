/** A view that the hub cannot keep looks like any other until its samples have gone, so the user is told. */

import { printable } from "../model/units.js";
import { toast } from "./notices.js";

/** @import { App } from "../app.js" */

/** Once, as the trouble begins. The status bar has it for as long as it lasts. @param {App} app */
export function addHoldNotice(app) {
  let hadNotes = false;
  app.onChange(() => {
    const notes = app.feed.holdNotes;
    if (notes.length && !hadNotes) toast(`Not all of this view can be kept. ${printable(notes[0])}`, "error");
    hadNotes = notes.length > 0;
  });
}
