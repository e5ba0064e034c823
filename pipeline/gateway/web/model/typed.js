/** Reads numbers and times as engineers type them, in any locale. */

import { Refusal } from "./refusal.js";
import { SECOND_NS } from "./times.js";
import { POWERS, splitPrefix } from "./units.js";

const MOST_CHARACTERS = 400;
const NUMBER = /^([+-]?) *([.,]?\d(?:[\d.,]|[ _'](?=\d))*)(?:e([+-]?\d{1,9}))? *(.*)$/is;
const GROUPED = /^([1-9]\d{0,2}([., _'])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?$/;
const LONG_UNITS_S = new Map(Object.entries({ min: 60, h: 3600, d: 86400 }));

/** The value in `unit`: for `kA`, both "1500" and "1.5 MA" are 1500. @param {string} text */
export function parseNumber(text, unit = "") {
  if (text.length > MOST_CHARACTERS) throw new Refusal(`a number has at most ${MOST_CHARACTERS} characters`);
  const typed = text.replace(/[−–]/g, "-").replace(/\s/g, " ").replace(/’/g, "'").trim();
  // Taken off first, since a unit may itself begin with a number.
  const hasUnit = unit !== "" && typed.endsWith(` ${unit}`);
  const bare = hasUnit ? typed.slice(0, -unit.length).trim() : typed;
  if (/^0x[\da-f]{1,16}$/i.test(bare)) return Number(bare);
  const match = NUMBER.exec(bare);
  if (!match) throw new Refusal(`"${typed}" is not a number; write one such as 2.5, 1e-3 or 10k`);
  const [, sign, digits, exponent = "0", suffix] = match;
  const factor = (unit === "s" && LONG_UNITS_S.get(suffix)) || 0;
  const power = factor ? 0 : powerOf(suffix + (hasUnit ? unit : ""), unit, typed);
  // As one literal, so that 2.5m is exactly the float 0.0025.
  const value = Number(`${sign}${withDecimalPoint(digits)}e${Number(exponent) + power}`) * (factor || 1);
  if (!Number.isFinite(value)) throw new Refusal(`"${typed}" is not a finite number`);
  return value;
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
  if (!grouped) throw new Refusal(`"${digits}" has misplaced separators; write it like 1234.5`);
  return `${grouped[1].replaceAll(grouped[2], "")}.${grouped[3] || 0}`;
}

/** @param {string} suffix @param {string} unit @param {string} typed */
function powerOf(suffix, unit, typed) {
  if (suffix === "" || suffix === unit) return 0;
  const [wanted, given] = [splitPrefix(unit), splitPrefix(suffix)];
  if (wanted && given?.base === wanted.base) return given.power - wanted.power;
  if (wanted?.power && POWERS.has(suffix)) {
    throw new Refusal(
      `"${typed}" could be in ${suffix}${wanted.base} or a multiple of ${unit}; write the unit`,
    );
  }
  const power = POWERS.get(unit && suffix.endsWith(unit) ? suffix.slice(0, -unit.length).trim() : suffix);
  if (power !== undefined) return power;
  // With no unit to go by, 3K may as well be a slip for 3k as three kelvin.
  if (!unit && suffix !== "K" && given) return given.power;
  const expected = `${unit ? `${unit} or ` : ""}a prefix such as u, m, k or M`;
  throw new Refusal(`"${typed}" ends in "${suffix}", which is not ${expected}`);
}

/** @param {string} text */
export function parseBits(text) {
  const typed = text.replace(/[\s_]/g, "");
  if (/^(\d{1,20}|0x[\da-f]{1,16}|0b[01]{1,64})$/i.test(typed) && BigInt(typed) < 2n ** 64n)
    return BigInt(typed);
  throw new Refusal(`"${text.slice(0, 40)}" is not up to 64 bits; write them like 12, 0x0c or 0b1100`);
}

/**
 * A local time (`14:05`, `2025-03-31 14:05:30.25`), or how long before `fromNs` (`90 s`, `2 h`).
 * @param {string} text @param {bigint} fromNs
 */
export function parseMoment(text, fromNs) {
  if (!text.includes(":")) {
    const backS = Math.abs(parseNumber(text, "s"));
    if (backS > Number(fromNs) / SECOND_NS) throw new Refusal("that is before 1970");
    return fromNs - BigInt(Math.round(backS * SECOND_NS));
  }
  const match = /^(?:(\d{4})-(\d\d)-(\d\d)[ T]+)?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?$/.exec(
    text.trim(),
  );
  const [year, month, day, hour, minute, second] = (match ?? []).slice(1).map((part) => Number(part ?? 0));
  const date = year ? new Date(year, month - 1, day) : new Date();
  const isDay = !year || (date.getMonth() === month - 1 && year >= 1970 && year < 2200);
  if (!match || !isDay || hour > 23 || minute > 59 || second > 59) {
    throw new Refusal(`"${text.slice(0, 40)}" is not a time; write one like 14:05 or 2025-03-31 14:05:30`);
  }
  date.setHours(hour, minute, second, 0);
  if (!year && date.getTime() > Date.now()) date.setDate(date.getDate() - 1);
  return BigInt(date.getTime()) * 1_000_000n + BigInt((match[7] ?? "").padEnd(9, "0"));
}
