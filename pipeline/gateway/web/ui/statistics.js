/** How each source's updates arrive, with the histogram of its cycle times, and what went wrong with them. */

import { sourceTitle } from "../hub/directory.js";
import { conditionOf } from "../model/health.js";
import { countText, NO_VALUE, printable, quantityText } from "../model/units.js";
import { openDialog } from "./dialog.js";
import { el, fillRows, rebuild } from "./dom.js";
import { ChoiceField, labelled } from "./fields.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "../hub/connection.js" */

const REFRESH_MS = 500;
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

/** @param {App} app @param {string} [chosenId] */
export async function showStatistics(app, chosenId) {
  const { directory } = app;
  const titles = ["Source", "State", "Received", "Lost", ...FIGURES.map(([title]) => title)];
  const table = el("table", {}, el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", {}, title)))));
  const body = table.createTBody();
  const details = el("div", { className: "details" });
  const chooser = new ChoiceField("Details of", (id) => {
    chosenId = id;
    refresh();
  });
  function refresh() {
    const { sources, stats } = directory;
    fillRows(
      body,
      sources.map((source) => rowOf(source, conditionOf(app, source.id), stats[source.id] ?? {})),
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
      lines("Causes of loss, and other events", counts),
      lines("Notes", notes),
    ]);
  }
  refresh();
  const timer = setInterval(refresh, REFRESH_MS);
  const parts = [
    el("div", { className: "statistics" }, table),
    el("div", { className: "bar" }, labelled("Details of", chooser.control)),
    details,
  ];
  await openDialog({ title: "Source statistics", body: parts, isWide: true });
  clearInterval(timer);
}

/** @param {Message} source @param {string} condition @param {Message} stats */
function rowOf(source, condition, stats) {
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
function lines(title, texts) {
  const items = texts.length
    ? texts.map((text) => el("p", {}, printable(text)))
    : [el("p", { className: "dim" }, "None")];
  return el("div", {}, el("h3", {}, title), ...items);
}

/** @param {number[]} counts @param {number} leastMs @param {number} mostMs */
function histogram(counts, leastMs, mostMs) {
  const highest = Math.max(...counts, 0);
  if (!highest) return [el("p", { className: "dim" }, "No cycles yet")];
  const edge = (/** @type {number} */ bin) =>
    quantityText(leastMs + ((mostMs - leastMs) * bin) / counts.length, "ms", 4);
  const bars = counts.map((count, bin) => {
    const bar = el("div", { title: `${edge(bin)} to ${edge(bin + 1)}: ${countText(count, "cycle")}` });
    // A single late cycle is what one looks here for.
    bar.style.height = count ? `max(${(100 * count) / highest}%, 2px)` : "0";
    return bar;
  });
  const labels = [0, 0.5, 1].map((share) => el("span", {}, edge(share * counts.length)));
  return [
    el("div", { className: "histogram", role: "img", "aria-label": "Histogram of cycle times" }, ...bars),
    el("div", { className: "histogram-axis dim" }, ...labels),
  ];
}
