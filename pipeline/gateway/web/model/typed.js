/** Reads quantities and times as engineers type them, in any locale, as `pipeline/quantities.py` does. */

import { Refusal } from "./refusal.js";
import { SECOND_NS, toBig } from "./times.js";
import { POWERS, splitPrefix } from "./units.js";

const MAX_CHARACTERS = 400;
const NUMBER = /^([+-]?) *([.,]?\d(?:[\d.,]|[ _'](?=\d))*)(?:e([+-]?\d{1,9}))? *(.*)$/is;
const GROUPED = /^([1-9]\d{0,2}([., _'])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?$/;
/** A power of ten and a factor, which together give seconds. `m` is minutes, as on the command line. */
const TIME_WORDS = /** @type {const} */ ([
  [-9, 1, "ns nsec nanosecond nanoseconds"],
  [-6, 1, "us µs \u03bcs usec µsec \u03bcsec microsecond microseconds"],
  [-3, 1, "ms msec millisecond milliseconds"],
  [0, 1, "s sec secs second seconds"],
  [0, 60, "m min mins minute minutes"],
  [0, 3600, "h hr hrs hour hours"],
  [0, 86400, "d day days"],
]);
const TIME_UNITS = new Map(
  TIME_WORDS.flatMap(([power, factor, words]) => words.split(" ").map((word) => [word, { power, factor }])),
);

/** The value in the unit: for `kA`, both "1500" and "1.5 MA" are 1500. @param {string} text */
export function parseNumber(text, wantedUnit = "") {
  if (text.length > MAX_CHARACTERS) throw new Refusal(`a number has at most ${MAX_CHARACTERS} characters`);
  const [typed, unit] = [text, wantedUnit].map(withoutLookalikes);
  const [noun, examples] = unit === "s" ? ["time", "2.5 s, 10 ms or 5 min"] : ["number", "2.5, 1e-3 or 10k"];
  if (!typed) throw new Refusal(`type a ${noun}, such as ${examples}`);
  // Taken off first, since a unit may itself begin with a number.
  const hasUnit = unit !== "" && typed.endsWith(` ${unit}`);
  const bare = hasUnit ? typed.slice(0, -unit.length).replace(/ × $/, "").trim() : typed;
  const hexadecimal = /^([+-]?)(0x[\da-f]{1,16})$/i.exec(bare);
  if (hexadecimal) return Number(`${hexadecimal[1]}1`) * Number(hexadecimal[2]);
  const match = NUMBER.exec(bare);
  if (!match) {
    const finite = /^[+-]*(nan|inf|infinity|∞)$/i.test(bare) ? "finite " : "";
    throw new Refusal(`${quoted(typed)} is not a ${finite}${noun}; write one such as ${examples}`);
  }
  const [, sign, digits, exponent = "0", suffix] = match;
  const decimal = withDecimalPoint(digits);
  const { power, factor } = sizeOf(suffix + (suffix && hasUnit ? unit : ""), unit, typed);
  // As one literal, so that 2.5m is exactly the float 0.0025.
  const value = Number(`${sign}${decimal}e${Number(exponent) + power}`);
  if (!Number.isFinite(value * factor))
    throw new Refusal(`${quoted(typed)} is not a finite ${noun}; the largest is 1.79e308`);
  // Less the product's rounding error, so that 1.1 h is 3960 s.
  return factor === 1 ? value : Number((value * factor).toPrecision(15));
}

/** A count or a port. @param {string} text @param {number} lowest @param {number} highest */
export function parseWhole(text, lowest, highest) {
  const value = parseNumber(text);
  if (Number.isInteger(value) && lowest <= value && value <= highest) return value;
  throw new Refusal(`must be a whole number from ${lowest} to ${highest}`);
}

/**
 * A calibration's scale, in `unit` for each `rawUnit`: for `mT` and `V`, "2 mT" and "2 mT/V" are 2.
 * @param {string} text @param {string} unit @param {string} rawUnit
 */
export function parseScale(text, unit, rawUnit) {
  const [typed, divisor] = [text.trim(), `/${rawUnit}`];
  const hasDivisor = rawUnit !== "" && typed.endsWith(divisor) && !unit.endsWith(divisor);
  return parseNumber(hasDivisor ? typed.slice(0, -divisor.length) : typed, unit);
}

/** @param {string} text */
function withoutLookalikes(text) {
  const plain = text.replace(/[−–]/g, "-").replace(/\s/g, " ");
  return plain.replaceAll("’", "'").replaceAll("\u2126", "Ω").trim();
}

/** @param {string} text */
function quoted(text) {
  return `"${text.slice(0, 40)}"`;
}

/** A lone point is always decimal, since that is how numbers are shown. @param {string} digits */
function withDecimalPoint(digits) {
  const grouped = GROUPED.exec(digits);
  if (/^\d*[.,]?\d*$/.test(digits)) {
    const decimal = digits.replace(",", ".");
    if (!grouped || decimal === digits) return decimal;
    throw new Refusal(
      `${digits} could mean ${digits.replace(",", "")} or ${Number(decimal)}; write one of those`,
    );
  }
  if (!grouped) throw new Refusal(`${quoted(digits)} has misplaced separators; write it like 1234.5`);
  return `${grouped[1].replaceAll(grouped[2], "")}.${grouped[3] || 0}`;
}

/**
 * The power of ten and the factor that turn a number with this suffix into one in `unit`.
 * @param {string} suffix @param {string} unit @param {string} typed
 */
function sizeOf(suffix, unit, typed) {
  if (suffix === "" || suffix === unit) return { power: 0, factor: 1 };
  const [wanted, given] = [splitPrefix(unit), splitPrefix(suffix)];
  if (wanted?.power && POWERS.has(suffix) && suffix !== wanted.base) {
    throw new Refusal(
      `${quoted(typed)} could be in ${suffix}${wanted.base} or a multiple of ${unit}; write the unit`,
    );
  }
  const time = TIME_UNITS.get(suffix.toLowerCase());
  if (wanted?.base === "s" && time) return { power: time.power - wanted.power, factor: time.factor };
  if (wanted && given?.base === wanted.base) return { power: given.power - wanted.power, factor: 1 };
  // With no unit to go by, nothing says whether 2 mT is 2 or 0.002, or 2 T tesla and 3K kelvin.
  if (!unit && (suffix === "T" || suffix === "K" || given?.power)) {
    throw new Refusal(
      `${quoted(typed)} could be read in two ways, since there is no unit here; write the number alone`,
    );
  }
  const power = POWERS.get(unit && suffix.endsWith(unit) ? suffix.slice(0, -unit.length).trim() : suffix);
  if (power !== undefined || (!unit && given)) return { power: power ?? 0, factor: 1 };
  const expected =
    unit === "s"
      ? "a unit of time such as us, ms, s, min, h or d"
      : `${unit ? `${unit} or ` : ""}a prefix such as u, m, k or M`;
  throw new Refusal(`${quoted(typed)} ends in ${quoted(suffix)}, which is not ${expected}`);
}

/** @param {string} text */
export function parseBits(text) {
  const typed = text.replace(/[\s_]/g, "");
  if (/^(\d{1,20}|0x[\da-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64})$/i.test(typed) && BigInt(typed) < 2n ** 64n)
    return BigInt(typed);
  throw new Refusal(`${quoted(text)} is not up to 64 bits; write them like 5, 0x05 or 0b101`);
}

/**
 * A local time (`14:05`, `2025-03-31 14:05:30.25`), or how long before `fromNs` (`90 s`, `2 h`).
 * @param {string} text @param {bigint} fromNs
 */
export function parseMoment(text, fromNs) {
  if (!text.includes(":")) {
    const backS = Math.abs(parseNumber(text, "s"));
    if (backS > Number(fromNs) / SECOND_NS) throw new Refusal("that is before 1970");
    return fromNs - toBig(backS * SECOND_NS);
  }
  const match = /^(?:(\d{4})-(\d\d)-(\d\d)[ T]+)?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?$/.exec(
    text.trim(),
  );
  const [year, month, day, hour, minute, second] = (match ?? []).slice(1).map((part) => Number(part ?? 0));
  const date = year ? new Date(year, month - 1, day) : new Date();
  const isDay = !year || (date.getMonth() === month - 1 && year >= 1970 && year < 2200);
  if (!match || !isDay || hour > 23 || minute > 59 || second > 59) {
    throw new Refusal(`${quoted(text)} is not a time; write one like 14:05 or 2025-03-31 14:05:30`);
  }
  date.setHours(hour, minute, second, 0);
  if (!year && date.getTime() > Date.now()) date.setDate(date.getDate() - 1);
  return BigInt(date.getTime()) * 1_000_000n + BigInt((match[7] ?? "").padEnd(9, "0"));
}
