/** The dialog that adds a source. It stays until the producer has answered, and says why if it has not. */

import { FieldRefusal, ignoreRefusal } from "../model/refusal.js";
import { parseWhole } from "../model/typed.js";
import { printable } from "../model/units.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { el, rebuild } from "./dom.js";
import { QuantityInput, textInput } from "./fields.js";
import { actionButton, toast } from "./notices.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */

const POLL_MS = 300;

/** @param {App} app */
export async function addSource(app) {
  const { connection } = app;
  const addr = textInput("", "HOST:PORT, such as 127.0.0.1:44500");
  const label = textInput("", "Same as the address");
  const multicastGroup = textInput("", "None, for unicast");
  const dataPort = new QuantityInput("", {
    blank: "The address's port + 1",
    parse: (text) => parseWhole(text, 1, 65535),
  });
  const face = textInput("", "The one that faces the address");
  const clock = textInput("", "track");
  const progress = el("div", { className: "progress", role: "status" });
  /** The source that this dialog has added, while its producer has not answered. @type {Message | null} */
  let added = null;

  const takeBack = async () => {
    const { id } = added ?? {};
    added = null;
    rebuild(progress, null, () => []);
    if (id) await connection.command("removeSource", { id }).catch(ignoreRefusal);
  };
  /** @param {Message} source */
  const showProgress = ({ addr, notes }) =>
    rebuild(progress, [addr, notes], () => [
      ...notes.map((/** @type {string} */ note) => el("p", { className: "warning" }, printable(note))),
      el("p", {}, notes.length ? "It is added, and the hub keeps trying." : `Added. Waiting for ${addr}…`),
      notes.length > 0 && hint("Correct it above and Add again, or close this to keep it."),
      actionButton("Remove it", takeBack),
    ]);
  /** @param {Message} awaited */
  const awaitAnswer = async (awaited) => {
    while (added === awaited && progress.isConnected) {
      const described = await connection.ask("describe", { signals: false }).catch(ignoreRefusal);
      const source = described?.sources.find((/** @type {Message} */ each) => each.id === awaited.id);
      if (added !== awaited) return;
      if (source?.state === "connected") {
        toast(`Receiving ${printable(source.label)}`);
        progress.closest("dialog")?.close();
        return;
      }
      if (source) showProgress(source);
      else if (described) {
        added = null; // A colleague has removed it.
        await takeBack();
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  };
  const accept = async () => {
    const texts = Object.entries({ addr, label, multicastGroup, interface: face, clock });
    const fields = {
      ...Object.fromEntries(texts.map(([name, input]) => [name, input.value.trim() || null])),
      dataPort: dataPort.value(),
    };
    if (!addr.value.trim())
      throw new FieldRefusal("addr", "type the producer's HOST:PORT, such as 127.0.0.1:44500");
    if (added?.asked === JSON.stringify(fields)) return "stay";
    await takeBack();
    const { id } = await connection.command("addSource", fields);
    added = { id, asked: JSON.stringify(fields) };
    const cancel = progress.closest("dialog")?.querySelector(".buttons > button");
    if (cancel) cancel.textContent = "Close"; // It no longer undoes anything.
    awaitAnswer(added);
    return "stay";
  };
  await openDialog({
    title: "Add a source",
    body: [
      formRow("Address", addr, "addr"),
      formRow("Label", label, "label"),
      formRow("Multicast group", multicastGroup, "multicastGroup"),
      formRow("Data port", dataPort, "dataPort"),
      formRow("Interface", face, "interface"),
      formRow("Clock", clock, "clock"),
      hint("A clock is track, fixed, utc, or the label of a source whose timing card this one shares."),
      progress,
    ],
    action: "Add",
    accept,
  });
}
