/** The Sources menu: adding, removing, saving and reloading sources, and their statistics. */

import { conditionOf, sourceTitle } from "../hub/directory.js";
import { FieldRefusal, ignoreRefusal, Refusal } from "../model/refusal.js";
import { parseWhole } from "../model/typed.js";
import { countText, NO_VALUE, printable, quantityText } from "../model/units.js";
import { button, byId, div, el, emptyTable, fillRows, rebuild, setText } from "./dom.js";
import { ChoiceField, labelled, QuantityInput, textInput } from "./fields.js";
import { actionButton, confirmDialog, formRow, hint, menuButton, openDialog, toast } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */
/** @import { MenuItem } from "./popups.js" */

const ADDED_POLL_MS = 300;
const STATISTICS_REFRESH_MS = 500;
/** Each figure's heading, its field in `stats`, and its unit. */
const FIGURES = [
  ["Update rate", "rateHz", "Hz"],
  ["Rate std", "rateStdHz", "Hz"],
  ["Sample rate", "samplesPerSec", "S/s"],
  ["Fragments per cycle", "fragsPerCycle", ""],
  ["Bytes per cycle", "bytesPerCycle", ""],
  ["Cycle avg", "cycleAvgMs", "ms"],
  ["Cycle std", "cycleStdMs", "ms"],
  ["Cycle min", "cycleMinMs", "ms"],
  ["Cycle max", "cycleMaxMs", "ms"],
  ["Clock skew", "skewPpm", "ppm"],
];

/** @param {App} app */
export function addSourcesMenu(app) {
  const { connection, directory, unsaved } = app;
  /** Resolves to the file's path. @param {"saveSources" | "reloadConfig"} type */
  const useFile = async (type) => {
    const { ok, path, error } = await connection.ask(type);
    if (!ok) throw new Refusal(error);
    return path;
  };
  const save = async () => {
    toast(`Saved the sources and the calibration to ${await useFile("saveSources")}`);
    await unsaved.refresh();
  };
  const reload = async () => toast(`Reloaded ${await useFile("reloadConfig")}`);
  const askToReload = async () => {
    await unsaved.refresh();
    confirmDialog("Reload the sources file?", unsaved.reloadText, "Reload", reload);
  };
  const mark = button("", () =>
    openDialog({
      title: "Not saved",
      body: [...unsaved.lines.map((line) => el("p", {}, line)), hint("A restart of the hub undoes these.")],
      action: app.mayChange ? "Save" : undefined,
      accept: save,
    }),
  );
  Object.assign(mark, { id: "unsaved", className: "warning" });
  app.onChange(() => {
    mark.hidden = !unsaved.count;
    setText(mark, `${countText(unsaved.count)} unsaved`);
    mark.title = unsaved.lines.join("\n");
  });
  const smooth = async () => {
    const enabled = !directory.smoothsStamps;
    await connection.command("setMonotonic", { enabled });
    directory.smoothsStamps = enabled;
  };
  const menu = menuButton("Sources", () => {
    const isDisabled = !app.mayChange;
    return [
      { text: "Add…", isDisabled, act: () => addSource(app) },
      { text: "Save", isDisabled, act: save },
      { text: "Reload", isDisabled, act: askToReload },
      "-",
      {
        text: directory.smoothsStamps ? "Smooth time stamps (until the hub restarts)" : "Smooth time stamps",
        isDisabled,
        isChecked: directory.smoothsStamps,
        act: smooth,
      },
      { text: "Statistics…", act: () => showStatistics(app) },
    ];
  });
  byId("page-tools").append(mark, menu);
}

/** @param {App} app @param {Message} source @returns {MenuItem[]} */
export function sourceItems(app, source) {
  const text = "The hub stops receiving it, for everyone, and frees the samples that it holds in memory.";
  const remove = () => app.connection.command("removeSource", { id: source.id });
  return [
    { text: "Statistics…", act: () => showStatistics(app, source.id) },
    {
      text: "Remove…",
      isDisabled: !app.mayChange,
      act: () => confirmDialog(`Remove ${sourceTitle(source)}?`, text, "Remove", remove),
    },
  ];
}

/** The dialog stays until the producer has answered, and says why if it has not. @param {App} app */
export async function addSource(app) {
  const { connection } = app;
  const addr = textInput("", "HOST:PORT, such as 127.0.0.1:44500");
  const label = textInput("", "Same as the address");
  const multicastGroup = textInput("", "None, for unicast");
  const dataPort = new QuantityInput("", {
    blank: "The address's port + 1",
    parse: (text) => parseWhole(text, 1, 65535),
  });
  const interfaceName = textInput("", "The one that faces the address");
  const clock = textInput("", "track");
  const progress = el("div", { className: "progress", role: "status" });
  /** The source that this dialog has added, while its producer has not answered. @type {Message | null} */
  let added = null;

  const removeAdded = async () => {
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
      actionButton("Remove it", removeAdded),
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
        await removeAdded();
      }
      await new Promise((resolve) => setTimeout(resolve, ADDED_POLL_MS));
    }
  };
  const accept = async () => {
    const texts = Object.entries({ addr, label, multicastGroup, interface: interfaceName, clock });
    const fields = {
      ...Object.fromEntries(texts.map(([name, input]) => [name, input.value.trim() || null])),
      dataPort: dataPort.value(),
    };
    if (!addr.value.trim())
      throw new FieldRefusal("addr", "type the producer's HOST:PORT, such as 127.0.0.1:44500");
    if (added?.asked === JSON.stringify(fields)) return "stay";
    await removeAdded();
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
      formRow("Interface", interfaceName, "interface"),
      formRow("Clock", clock, "clock"),
      hint("A clock is track, fixed, utc, or the label of a source whose timing card this one shares."),
      progress,
    ],
    action: "Add",
    accept,
  });
}

/**
 * How each source's updates arrive, with the histogram of its cycle times, and what went wrong with them.
 * @param {App} app @param {string} [chosenId]
 */
export async function showStatistics(app, chosenId) {
  const { directory } = app;
  const titles = ["Source", "State", "Received", "Lost", ...FIGURES.map(([title]) => title)];
  const table = emptyTable(titles);
  const [body] = table.tBodies;
  const details = div("details");
  const chooser = new ChoiceField("Details of", (id) => {
    chosenId = id;
    refresh();
  });
  function refresh() {
    const { sources, stats } = directory;
    fillRows(
      body,
      sources.map((source) => statisticsRow(source, conditionOf(app, source.id), stats[source.id] ?? {})),
    );
    for (const [at, { id }] of sources.entries())
      body.rows[at].cells[3].className = stats[id]?.totalLost ? "lost" : "";
    const id = (sources.find((source) => source.id === chosenId) ?? sources[0])?.id ?? "";
    chooser.show(
      id,
      sources.map((source) => [source.id, sourceTitle(source)]),
    );
    const { cycleHist = [], cycleHistMin, cycleHistMax, counted = [], notes = [] } = stats[id] ?? {};
    const counts = counted.map((/** @type {Message} */ { words, total }) => `${words}: ${countText(total)}`);
    rebuild(details, [cycleHist, cycleHistMin, cycleHistMax, counts, notes], () => [
      el("div", {}, el("h3", {}, "Cycle times"), ...histogram(cycleHist, cycleHistMin, cycleHistMax)),
      listing("Causes of loss, and other events", counts),
      listing("Notes", notes),
    ]);
  }
  refresh();
  const timer = setInterval(refresh, STATISTICS_REFRESH_MS);
  const parts = [div("statistics", table), div("bar", labelled("Details of", chooser.control)), details];
  await openDialog({ title: "Source statistics", body: parts, isWide: true });
  clearInterval(timer);
}

/** @param {Message} source @param {string} condition @param {Message} stats */
function statisticsRow(source, condition, stats) {
  const figures = FIGURES.map(([, name, unit]) =>
    stats.rateHz ? quantityText(stats[name], unit, 3) : NO_VALUE,
  );
  return [
    sourceTitle(source),
    condition,
    countText(stats.totalReceived ?? 0),
    countText(stats.totalLost ?? 0),
    ...figures,
  ];
}

/** @param {string} title @param {string[]} texts */
function listing(title, texts) {
  const items = texts.length
    ? texts.map((text) => el("p", {}, printable(text)))
    : [el("p", { className: "dim" }, "None")];
  return el("div", {}, el("h3", {}, title), ...items);
}

/** @param {number[]} counts @param {number} minMs @param {number} maxMs */
function histogram(counts, minMs, maxMs) {
  const highest = Math.max(...counts, 0);
  if (!highest) return [el("p", { className: "dim" }, "No cycles yet")];
  const edge = (/** @type {number} */ bin) =>
    quantityText(minMs + ((maxMs - minMs) * bin) / counts.length, "ms", 4);
  const bars = counts.map((count, bin) => {
    const bar = el("div", { title: `${edge(bin)} to ${edge(bin + 1)}: ${countText(count, "cycle")}` });
    // A single late cycle is what one looks here for.
    bar.style.height = count ? `max(${(100 * count) / highest}%, 2px)` : "0";
    return bar;
  });
  const labels = [0, 0.5, 1].map((share) => el("span", {}, edge(share * counts.length)));
  return [
    el("div", { className: "histogram", role: "img", "aria-label": "Histogram of cycle times" }, ...bars),
    div("histogram-axis dim", ...labels),
  ];
}
