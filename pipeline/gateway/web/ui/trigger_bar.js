/** The chosen trigger: its badge and buttons, the form of its settings, and the menu of the rarer ones. */

import { isUsed } from "../model/levels.js";
import { FieldRefusal, Refusal, readField } from "../model/refusal.js";
import { clamp } from "../model/scale.js";
import { parseBits, parseNumber } from "../model/typed.js";
import { countText, printable, typedText } from "../model/units.js";
import { readStored, store } from "../storage.js";
import { byId, div, el, setPressed, setText } from "./dom.js";
import {
  BarInput,
  ChoiceField,
  capitalised,
  choice,
  hideFieldNote,
  labelled,
  QuantityInput,
  refuseBeside,
  textInput,
} from "./fields.js";
import { actionButton, confirmDialog, formRow, hint, menuButton, openDialog, toast } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Options } from "./fields.js" */

const SETTINGS_KEY = "panel.trigger";
/** How long a refusal shows if no typed text is left to mend or drop, as when a choice has sprung back. */
const REFUSAL_MS = 12_000;
/**
 * In the bar's order. One with no unit is in the signal's.
 * @type {Record<string, { caption: string, choices?: string[], unit?: string, isBits?: boolean, isOptional?: boolean }>}
 */
const FIELDS = {
  signal: { caption: "Signal", choices: [] },
  kind: {
    caption: "Kind",
    choices: ["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"],
  },
  edge: { caption: "Edge", choices: ["rising", "falling", "both"] },
  crossing: { caption: "Crossing", choices: ["leave", "enter"] },
  threshold: { caption: "Level" },
  upper: { caption: "Upper" },
  hysteresis: { caption: "Hyst." },
  longerSec: { caption: "Longer", unit: "s", isOptional: true },
  shorterSec: { caption: "Shorter", unit: "s", isOptional: true },
  mask: { caption: "Mask", isBits: true },
  pattern: { caption: "Pattern", isBits: true, isOptional: true },
  windowSec: { caption: "Window", unit: "s" },
  prePercent: { caption: "Pre", unit: "%" },
  mode: { caption: "Mode", choices: ["normal", "single", "auto"] },
};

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
  const buttons = div(
    "group",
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
  byId("trigger-fields").hidden = readStored(SETTINGS_KEY) === "false";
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
    const [state, fill] = badgeState(app);
    const filling = state === "armed" && fill < 1 ? ` ${Math.floor(100 * fill)}%` : "";
    setText(badge, state.toUpperCase() + filling);
    badge.dataset.state = state;
    badge.style.setProperty("--fill", `${Math.round(100 * fill)}%`);
  });
}

/** For the View menu. On a small screen the settings take room that a watcher would give to the panes. */
export function settingsItem() {
  const fields = byId("trigger-fields");
  const act = () => {
    fields.hidden = !fields.hidden;
    store(SETTINGS_KEY, String(!fields.hidden));
  };
  return { text: "Trigger settings", isChecked: !fields.hidden, act };
}

/** @param {App} app */
export function toggleCaptures(app) {
  if (app.navigation.showsCaptures) app.navigation.goLive();
  else app.navigation.showCaptures();
  app.changed();
}

/** The badge's word, and how far the pre-window has filled or the capture has come. @param {App} app @returns {[string, number]} */
function badgeState({ triggers: { status, isAvailable }, feed }) {
  if (!status || !isAvailable) return ["unknown", 0];
  const { state, bufferFill, stopped, trigNs, postNs } = status;
  if (state === "armed") return ["armed", bufferFill];
  if (state === "triggered") return [stopped ? "stopped" : "triggered", 1];
  if (state !== "collecting") return ["idle", 0];
  const traces = [...(feed.subscriptions.get("shared")?.frame?.traces.values() ?? [])];
  const reachedNs = Math.max(
    ...traces.map(({ timesNs }) => Number((timesNs.at(-1) ?? 0n) - BigInt(trigNs ?? 0))),
    0,
  );
  return ["collecting", clamp(reachedNs / (postNs || 1), 0, 1)];
}

/**
 * Settings depend on each other, so all that has been typed is sent together, whenever a field is left. If the
 * hub refuses, the texts stay, marked, to be sent again with the next change.
 */
class TriggerForm {
  /** @type {Map<string, BarInput>} */
  #inputs = new Map();
  /** @type {Map<string, ChoiceField>} */
  #choices = new Map();
  /** What to hide of a field that the kind does not use. @type {Map<string, HTMLElement>} */
  #parts = new Map();
  #listed = { from: "", options: /** @type {Options} */ ([]) };
  #shownName = "";
  #refusalTimer = 0;
  /** @type {Promise<unknown>} */
  #applying = Promise.resolve();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    for (const [name, { caption, choices }] of Object.entries(FIELDS)) {
      if (choices) {
        const field = new ChoiceField(caption, (value) => this.#choose(name, value));
        this.#choices.set(name, field);
        this.#parts.set(name, name === "signal" ? labelled(caption, field.control) : field.control);
      } else {
        const understand = (/** @type {string} */ text) => this.#text(name, this.#parse(name, text));
        const input = new BarInput(caption, () => this.apply(), understand);
        this.#inputs.set(name, input);
        this.#parts.set(name, labelled(caption, input.control));
      }
    }
    const more = menuButton("More", () => moreItems(app));
    this.element = el("div", { id: "trigger-fields", className: "bar" }, ...this.#parts.values(), more);
    app.onChange(() => this.#refresh());
  }

  /**
   * Resolves to whether the hub now has what the bar shows. If not, the reason is on screen.
   * @param {string} [outcome] What a refusal means for the user.
   */
  apply(outcome = "Not applied") {
    const turn = this.#applying.then(() => this.#send(outcome));
    this.#applying = turn.catch(() => {}); // The caller gets the error.
    return turn;
  }

  askForSignal() {
    this.#refuse(new FieldRefusal("signal", "choose the one to trigger on first"), "Not armed");
  }

  /** @param {string} outcome */
  async #send(outcome) {
    const typed = [...this.#inputs]
      .filter(([, input]) => input.isEdited)
      .map(([name, input]) => ({ name, input, text: input.control.value }));
    try {
      const changes = typed.map(({ name, text }) => [name, readField(name, () => this.#parse(name, text))]);
      if (changes.length) await this.app.triggers.edit(Object.fromEntries(changes));
    } catch (error) {
      for (const { input } of typed) input.holdBack();
      this.#refuse(error, outcome);
      return false;
    }
    this.#clearRefusal();
    for (const { input, text } of typed) if (input.control.value === text) input.revert();
    return true;
  }

  /** A choice is sent by itself, since it brings the settings that it needs. @param {string} name @param {string} value */
  async #choose(name, value) {
    try {
      await this.app.triggers.edit({ [name]: value });
    } catch (error) {
      this.#refuse(error, `${FIELDS[name].caption} not changed`);
      return;
    }
    await this.apply();
  }

  /** @param {unknown} error @param {string} outcome */
  #refuse(error, outcome) {
    if (!(error instanceof Refusal)) throw error;
    this.#clearRefusal();
    const name = error instanceof FieldRefusal ? error.field : "";
    const field = this.#inputs.get(name) ?? this.#choices.get(name);
    if (!field || this.#parts.get(name)?.hidden) return toast(`${outcome}: ${error.message}`, "error");
    this.element.hidden = false;
    refuseBeside(field.control, printable(`${FIELDS[name].caption}: ${error.message}. ${outcome}.`));
    if (!this.#isEdited) this.#refusalTimer = setTimeout(() => this.#clearRefusal(), REFUSAL_MS);
  }

  #clearRefusal() {
    clearTimeout(this.#refusalTimer);
    for (const { control } of [...this.#inputs.values(), ...this.#choices.values()]) {
      if (!control.hasAttribute("aria-invalid")) continue;
      control.removeAttribute("aria-invalid");
      hideFieldNote(control);
    }
  }

  #refresh() {
    const { triggers, directory } = this.app;
    const { settings } = triggers;
    const [kind, isDisabled] = [settings?.kind ?? "edge", !triggers.mayEdit || !settings];
    const isAnother = triggers.name !== this.#shownName;
    this.#shownName = triggers.name;
    for (const [name, part] of this.#parts) part.hidden = !isUsed(name, kind);
    const key = directory.catalogue.find(settings?.signal ?? "")?.key ?? settings?.signal ?? "";
    const from = `${directory.revision} ${key}`;
    if (from !== this.#listed.from) this.#listed = { from, options: signalOptions(this.app, key, "Choose…") };
    for (const [name, field] of this.#choices) {
      field.control.disabled = isDisabled;
      if (name === "signal") field.show(key, this.#listed.options);
      else field.show(settings?.[name] ?? "", capitalised(FIELDS[name].choices ?? []));
    }
    const wasEdited = this.#isEdited;
    for (const [name, input] of this.#inputs) {
      // What was typed for one trigger or kind must not reach another.
      if (input.isEdited && (isAnother || isDisabled || !isUsed(name, kind))) input.revert();
      input.control.disabled = isDisabled;
      input.show(this.#text(name, settings?.[name] ?? null));
    }
    if (wasEdited && !this.#isEdited) this.#clearRefusal();
  }

  get #isEdited() {
    return [...this.#inputs.values()].some((input) => input.isEdited);
  }

  /** @param {string} name */
  #unit(name) {
    const { triggers, directory } = this.app;
    return FIELDS[name].unit ?? directory.catalogue.find(triggers.status?.settings.signal ?? "")?.unit ?? "";
  }

  /** @param {string} name @param {string} text */
  #parse(name, text) {
    if (FIELDS[name].isOptional && !text.trim()) return null;
    return FIELDS[name].isBits ? parseBits(text) : parseNumber(text, this.#unit(name));
  }

  /** @param {string} name @param {number | bigint | null} value */
  #text(name, value) {
    if (value === null) return "";
    return FIELDS[name].isBits ? `0x${value.toString(16)}` : typedText(Number(value), this.#unit(name));
  }
}

/** The hub's signals, and the present choice even if it is not among them. @param {App} app @param {string} key @param {string} none @returns {Options} */
function signalOptions({ directory }, key, none) {
  /** @type {Options} */
  const options = directory.catalogue.entries.map((entry) => [entry.key, entry.title]);
  return options.some(([each]) => each === key) ? options : [[key, printable(key) || none], ...options];
}

/** @param {App} app */
function moreItems(app) {
  const { triggers } = app;
  const [isLocked, mayDrive] = [triggers.status?.locked ?? false, app.mayChange && triggers.isAvailable];
  const warning = "Its settings and its last capture go, for everyone on this hub.";
  return [
    { text: "Holdoff and qualifier…", isDisabled: !triggers.mayEdit, act: () => editQualifier(app) },
    {
      text: "Locked",
      isChecked: isLocked,
      isDisabled: !mayDrive,
      act: () => triggers.command("lockTrigger", { locked: !isLocked }),
    },
    { text: "New trigger…", isDisabled: !mayDrive, act: () => addTrigger(app) },
    {
      text: "Remove this trigger…",
      isDisabled: !triggers.mayEdit,
      act: () =>
        confirmDialog(`Remove ${printable(triggers.name)}?`, warning, "Remove", () => triggers.remove()),
    },
  ];
}

/** A qualifier can keep a trigger from ever firing, so it is on show beside Arm while there is one. @param {App} app */
function qualifierButton(app) {
  const { triggers, directory } = app;
  const button = actionButton("", () => editQualifier(app));
  button.id = "qualifier";
  app.onChange(() => {
    const qualifier = triggers.settings?.qualifier;
    button.hidden = !qualifier;
    if (!qualifier) return;
    const entry = directory.catalogue.find(qualifier.signal);
    const bounds = Object.entries({ ">": qualifier.above, "<": qualifier.below })
      .filter(([, level]) => level !== null)
      .map(([sign, level]) => `${sign} ${typedText(level, entry?.unit ?? "")}`);
    button.title = printable(`Only while ${entry?.title ?? qualifier.signal} ${bounds.join(" and ")}`);
    setText(button, button.title);
    button.disabled = !triggers.mayEdit;
  });
  return button;
}

/** @param {App} app */
function editQualifier(app) {
  const { triggers, directory } = app;
  const { holdoffSec, qualifier } = triggers.settings ?? {};
  const key = directory.catalogue.find(qualifier?.signal ?? "")?.key ?? qualifier?.signal ?? "";
  const signal = choice(key, [["", "Always"], ...signalOptions(app, key, "").filter(([each]) => each)]);
  const unit = () => directory.catalogue.find(signal.value)?.unit ?? "";
  const holdoff = new QuantityInput(typedText(holdoffSec, "s"), { unit: "s" });
  const [above, below] = [qualifier?.above, qualifier?.below].map(
    (bound) => new QuantityInput(bound == null ? "" : typedText(bound, unit()), { unit, blank: "Any" }),
  );
  const followSignal = () => {
    for (const bound of [above, below]) {
      bound.control.disabled = !signal.value;
      bound.refresh();
    }
  };
  signal.onchange = followSignal;
  followSignal();
  return openDialog({
    title: "Holdoff and qualifier",
    body: [
      formRow("Holdoff", holdoff, "holdoffSec"),
      formRow("Fire only while", signal, "qualifier.signal"),
      formRow("is above", above, "qualifier.above"),
      formRow("and below", below, "qualifier.below"),
      hint("The holdoff runs from the event, alongside the post-window."),
    ],
    action: "Apply",
    accept: () =>
      triggers.edit({
        holdoffSec: holdoff.value(),
        qualifier: signal.value ? { signal: signal.value, above: above.value(), below: below.value() } : null,
      }),
  });
}

/** @param {App} app */
function addTrigger({ triggers }) {
  const input = textInput("");
  return openDialog({
    title: "New trigger",
    body: [
      formRow("Name", input, "name"),
      hint("It starts with the settings in the bar, with no qualifier and the usual holdoff."),
    ],
    action: "Add",
    accept: () => triggers.add(input.value.trim()),
  });
}
