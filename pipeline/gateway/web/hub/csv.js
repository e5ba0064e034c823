/** Fetches the raw samples behind a view, as a file in the long CSV format of docs/reference/export.md. */

import { Refusal } from "../model/refusal.js";
import { rangeOf, secondsText, shifted, union } from "../model/times.js";
import { countText, exactText, printable } from "../model/units.js";
import { withTimeSignals } from "../panes/kinds.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Range, Trace } from "./wire.js" */

/** The file is built in the browser's memory, at about 60 bytes a sample. */
const MAX_SAMPLES = 5_000_000;
/** The page draws between one batch and the next. */
const BATCH_ROWS = 50_000;

/**
 * Of the whole capture, or else of the view. `notes` say what the file lacks.
 * @param {App} app @param {Pane[]} panes @param {boolean} wantsCalibration
 * @param {(share: number) => void} onProgress It may raise a Refusal, to give up.
 */
export async function fetchCsv(app, panes, wantsCalibration, onProgress) {
  const columns = columnsOf(app, panes);
  // The view may be live, or be moved meanwhile.
  const held = columns.flatMap(({ shot, range, entry }) =>
    shot ? [] : [{ ...range, signals: [entry.hubKey] }],
  );
  app.feed.holds.whileDownloading(held);
  try {
    return await fetchColumns(app, columns, wantsCalibration, onProgress);
  } finally {
    app.feed.holds.whileDownloading([]);
  }
}

/** The time from which a file of these panes counts: that of the shared axis, if any is on it. @param {App} app @param {Pane[]} panes */
export function originOf({ navigation }, panes) {
  const own = withTimeSignals(panes)
    .filter((pane) => pane.plots.length)
    .map((pane) => navigation.of(pane));
  return (own.length && !own.includes(navigation.shared) ? own[0] : navigation.shared).timeline.originNs;
}

/**
 * @param {App} app @param {ReturnType<typeof columnsOf>} columns @param {boolean} wantsCalibration
 * @param {(share: number) => void} onProgress
 */
async function fetchColumns(app, columns, wantsCalibration, onProgress) {
  const isCalibrated = wantsCalibration && columns.some(({ entry }) => entry.isCalibrated);
  let total = 0;
  for (const column of columns) {
    const { key, shot, range } = column;
    const { signals } = await app.connection.ask("measure", { signals: [key], shot, ...range });
    column.count = signals[key].count;
    total += column.count;
  }
  if (total > MAX_SAMPLES) {
    const limit = `a download takes ${countText(MAX_SAMPLES)}; zoom in, download one pane, or use streamhub export`;
    throw new Refusal(`this has ${countText(total, "sample")}, and ${limit}`);
  }
  const parts = [new Blob([`signal,time_s,wallclock_s,value${isCalibrated ? ",calibration" : ""}\n`])];
  /** @type {string[]} */
  const notes = [];
  let written = 0;
  for (const { name, entry, key, shot, range, originNs, count } of columns) {
    const before = written;
    let gaps = 0;
    for await (const { trace, repeated, newGaps } of blocksOf(app, key, shot, range)) {
      for (let first = repeated; first < trace.timesNs.length; first += BATCH_ROWS) {
        parts.push(
          new Blob([csvRows({ name, entry, originNs, isCalibrated }, trace, first, first + BATCH_ROWS)]),
        );
        written += Math.min(BATCH_ROWS, trace.timesNs.length - first);
        onProgress(Math.min(written / total, 1));
        await new Promise((resolve) => setTimeout(resolve));
      }
      gaps += newGaps;
    }
    if (gaps) notes.push(`${name} has ${countText(gaps, "gap")}`);
    if (written - before < count) notes.push(`some raw samples of ${name} have expired`);
  }
  if (!written) throw new Refusal(notes.at(-1) ?? "there are no samples in view");
  return { file: new Blob(parts, { type: "text/csv" }), written, notes };
}

/**
 * The replies to a read, run after run. `repeated` counts the samples with which the block before ended.
 * @param {App} app @param {string} key @param {string | undefined} shot @param {Range} range
 */
async function* blocksOf(app, key, shot, range) {
  const keys = [key];
  for (const signal of keys) {
    /** @type {Trace | undefined} */
    let before;
    for (let /** @type {Record<string, any> | undefined} */ rest = { signal, ...range }; rest; ) {
      /** @type {Record<string, any>} */
      const block = await app.connection.ask("read", { shot, ...rest });
      /** @type {Trace} */
      const trace = block.traces.get(rest.signal);
      const laterRuns = block.runs?.slice(1) ?? [];
      for (const { suffix } of laterRuns) keys.push(key + suffix);
      const [lastNs, seenNs] = [before?.timesNs.at(-1), new Set(before?.gaps.map((gap) => gap.startNs))];
      let repeated = 0;
      while (repeated < trace.timesNs.length && trace.timesNs[repeated] === lastNs) repeated++;
      const gaps = trace.gaps.filter((gap) => gap.cause !== "expired" && !seenNs.has(gap.startNs));
      yield { trace, repeated, newGaps: gaps.length + laterRuns.length };
      before = trace.timesNs.length ? trace : before;
      rest = block.rest && { signal: block.rest.signal, ...rangeOf(block.rest) };
    }
  }
}

/** @param {App} app @param {Pane[]} panes */
function columnsOf(app, panes) {
  const originNs = originOf(app, panes);
  const all = withTimeSignals(panes).flatMap((pane) => {
    const { timeline, range } = app.navigation.of(pane);
    const isAlone = timeline.hasOnlyShots && app.overlays.loaded.length === 1;
    return app.feed.seriesOf(pane).map(({ entry, key, shot, shiftNs }) => ({
      name: entry.title + (shot && !isAlone ? ` · ${shot.name}` : ""),
      entry,
      key,
      shot: shot?.name,
      range: shifted(timeline.capture ?? range, shiftNs),
      originNs: originNs + shiftNs,
      count: 0,
    }));
  });
  // A signal may be in several panes, each at a time of its own. Each of its samples is written once.
  const names = [...new Set(all.map(({ name }) => name))];
  return names.flatMap((name) => {
    const own = all.filter((column) => column.name === name);
    own.sort((one, other) => Number(one.range.startNs - other.range.startNs));
    const columns = own.splice(0, 1);
    for (const column of own) {
      const last = columns[columns.length - 1];
      if (column.range.startNs <= last.range.stopNs) last.range = union([last.range, column.range]);
      else columns.push(column);
    }
    return columns;
  });
}

/** Text that a spreadsheet neither splits nor evaluates, even where its separator is a semicolon. @param {string} name */
export function nameCell(name) {
  const text = printable(name).replace(/^(?=\s*[=+\-@])/, "'");
  return text !== text.trim() || /[,;"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * @param {{ name: string, entry: Entry, originNs: bigint, isCalibrated: boolean }} column
 * @param {Trace} trace @param {number} first @param {number} end
 */
function csvRows({ name, entry, originNs, isCalibrated }, { timesNs, values, dtype }, first, end) {
  const isApplied = isCalibrated && entry.isCalibrated;
  const formula = isApplied ? `*${entry.scale}${entry.offset < 0 ? "" : "+"}${entry.offset}` : "";
  const [head, tail] = [nameCell(name), isCalibrated ? `,raw${formula}\n` : "\n"];
  const rows = [];
  for (let at = first; at < Math.min(end, timesNs.length); at++) {
    const value = isApplied
      ? exactText(entry.calibrated(values[at]), "float64")
      : exactText(values[at], dtype);
    rows.push(`${head},${secondsText(timesNs[at] - originNs)},${secondsText(timesNs[at])},${value}${tail}`);
  }
  return rows.join("");
}
