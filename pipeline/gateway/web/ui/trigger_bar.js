/** The chosen trigger: its badge, and the buttons that drive it. */

import { recall, remember } from "../hub/storage.js";
import { clamp } from "../model/scale.js";
import { countText, printable } from "../model/units.js";
import { byId, el, setPressed, setText } from "./dom.js";
import { ChoiceField, labelled } from "./fields.js";
import { actionButton, toast } from "./notices.js";
import { TriggerForm } from "./trigger_form.js";
import { qualifierButton } from "./trigger_menu.js";

/** @import { App } from "../app.js" */

const SETTINGS_KEY = "panel.trigger";

/** @param {App} app */
export function addTriggerBar(app) {
  const { triggers, navigation } = app;
  const form = new TriggerForm(app);
  const fire = async (/** @type {"arm" | "forceTrigger"} */ type) => {
    if (type === "arm" && !triggers.settings?.signal) form.askForSignal();
    else if (await form.apply(type === "arm" ? "Not armed" : "Not forced")) await triggers.fire(type);
  };
  triggers.onRemoved = (removed) =>
    toast(
      `The hub no longer has the trigger ${printable(removed)}, so this page has turned to default`,
      "error",
    );
  const name = new ChoiceField("Chosen trigger", (chosen) => triggers.choose(chosen));
  const badge = el("output", { id: "badge", "aria-label": "Trigger state", "aria-live": "off" });
  const stop = actionButton(
    "Stop",
    () => triggers.command("trigStop"),
    "Keep the next capture, and do not rearm",
  );
  const arm = actionButton("Arm", () => fire("arm"), "Wait for an event, and show its capture");
  const force = actionButton("Force", () => fire("forceTrigger"), "Capture around the newest sample");
  const disarm = actionButton("Disarm", () => triggers.command("disarm"));
  const captures = actionButton(
    "Captures",
    () => toggleCaptures(app),
    "Show this trigger's captures as they come (T)",
  );
  const buttons = el(
    "div",
    { className: "group" },
    labelled("Trigger", name.control),
    badge,
    arm,
    stop,
    force,
    disarm,
    captures,
    qualifierButton(app),
  );
  byId("trigger-bar").append(el("div", { id: "trigger-buttons", className: "bar" }, buttons), form.element);
  byId("trigger-fields").hidden = recall(SETTINGS_KEY) === "false";
  app.onChange(() => {
    const names = [...new Set([...triggers.all.map((each) => each.name), triggers.name])];
    name.show(
      triggers.name,
      names.map((each) => [each, printable(each)]),
    );
    const { status } = triggers;
    if (!status && triggers.isAvailable) triggers.checkChoice();
    const mayDrive = app.mayChange && triggers.isAvailable && status !== undefined;
    arm.disabled = !mayDrive;
    force.disabled = stop.disabled = disarm.disabled = !mayDrive || status.locked;
    setPressed(stop, status?.stopped ?? false);
    setPressed(captures, navigation.showsCaptures);
    badge.title = status ? [countText(status.captureCount, "capture"), ...status.notes].join("\n") : "";
  });
  app.onDraw(() => {
    const [text, fill] = describe(app);
    setText(badge, text);
    badge.dataset.state = text.split(" ")[0].toLowerCase();
    badge.style.setProperty("--fill", `${Math.round(100 * fill)}%`);
  });
}

/** For the View menu. On a small screen the settings take room that a watcher would give to the panes. */
export function settingsItem() {
  const fields = byId("trigger-fields");
  const act = () => {
    fields.hidden = !fields.hidden;
    remember(SETTINGS_KEY, String(!fields.hidden));
  };
  return { text: "Trigger settings", isChecked: !fields.hidden, act };
}

/** @param {App} app */
export function toggleCaptures(app) {
  if (app.navigation.showsCaptures) app.navigation.goLive();
  else app.navigation.showCaptures();
  app.changed();
}

/** The badge's text, and how far the pre-window has filled or the capture has come. @param {App} app @returns {[string, number]} */
function describe({ triggers: { status, isAvailable }, feed }) {
  if (!status || !isAvailable) return ["UNKNOWN", 0];
  const { state, bufferFill, stopped, trigNs, postNs } = status;
  if (state === "armed")
    return [bufferFill < 1 ? `ARMED ${Math.floor(100 * bufferFill)}%` : "ARMED", bufferFill];
  if (state === "triggered") return [stopped ? "STOPPED" : "TRIGGERED", 1];
  if (state !== "collecting") return ["IDLE", 0];
  const traces = [...(feed.subscriptions.get("shared")?.frame?.traces.values() ?? [])];
  const reachedNs = Math.max(
    ...traces.map(({ timesNs }) => Number((timesNs.at(-1) ?? 0n) - BigInt(trigNs ?? 0))),
    0,
  );
  return ["COLLECTING", clamp(reachedNs / (postNs || 1), 0, 1)];
}
