/** Samples in the long CSV format of docs/export.md. */

import { secondsText } from "./times.js";
import { exactText, printable } from "./units.js";

/** @import { Trace } from "../hub/frames.js" */
/** @import { Entry } from "./catalogue.js" */

/** @param {boolean} isCalibrated */
export function csvHeader(isCalibrated) {
  return `signal,time_s,wallclock_s,value${isCalibrated ? ",calibration" : ""}\n`;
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
export function csvRows({ name, entry, originNs, isCalibrated }, { timesNs, values, dtype }, first, end) {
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
