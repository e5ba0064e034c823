/** Quantities and names as text, as the desktop viewer writes them. No locale has a say. */

export const NO_VALUE = "—";
const PREFIXES = ["f", "p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
/** @type {Map<string, number>} */
export const POWERS = new Map(PREFIXES.map((prefix, at) => [prefix, 3 * at - 15]));
POWERS.set("u", -6).set("\u03bc", -6);

// Not C, F, G or g, which producers use for degrees, gauss and gravity as often as for the SI's units.
/** The lowest and highest prefix of each unit: nobody says kiloseconds. @type {[string, number, number][]} */
const USUAL_POWERS = [
  ["V A W VA var Wh Ah As Vs S H T Wb Hz Ω \u2126 Ohm ohm J eV N Nm Pa Sv Gy Bq mol", -15, 15],
  ["s K rad L Torr", -15, 0],
  ["m bar", -15, 3],
  ["B bit", 0, 15],
];
const BASES = new Map(
  USUAL_POWERS.flatMap(([names, lowest, highest]) =>
    names.split(" ").map((name) => [name, { lowest, highest }]),
  ),
);

/** The only units in which these prefixes are met. */
const RARE_PREFIXED = new Map(Object.entries({ cm: -2, hPa: 2 }));

/** Null for a unit that takes no prefix. In `kA/s`, the prefix is that of `A`. @param {string} unit */
export function splitPrefix(unit) {
  const [head] = unit.split("/");
  for (const length of head === "pH" ? [] : [0, 1]) {
    const power = RARE_PREFIXED.get(head) ?? POWERS.get(head.slice(0, length));
    const usual = BASES.get(head.slice(length));
    if (power !== undefined && usual && usual.lowest <= power && power <= usual.highest) {
      return { power, base: unit.slice(length), ...usual };
    }
  }
  return null;
}

/** @param {number} value */
export function exponentOf(value) {
  return Number(value.toExponential().split("e")[1]);
}

/** Whether a number with this exponent is written without it. @param {number} exponent */
function isPlain(exponent) {
  return exponent >= -4 && exponent <= 6;
}

/**
 * The power of ten to divide numbers of this size by, and their unit then.
 * @param {number} magnitude @param {string} unit
 */
export function prefixed(magnitude, unit) {
  const found = splitPrefix(unit);
  if (!found || !magnitude) return { power: 0, unit };
  const best = 3 * Math.floor((exponentOf(magnitude) + found.power) / 3);
  const power = Math.min(Math.max(best, found.lowest), found.highest);
  if (!isPlain(exponentOf(magnitude) + found.power - power)) return { power: 0, unit };
  return { power: power - found.power, unit: PREFIXES[power / 3 + 5] + found.base };
}

/** To so many digits, less trailing zeros. @param {number} value @param {number} digits */
export function numberText(value, digits) {
  const [mantissa, exponent] = value.toExponential(Math.min(Math.max(digits, 1), 16) - 1).split("e");
  if (!isPlain(Number(exponent))) return `${Number(mantissa)}e${Number(exponent)}`;
  // Its own digits take no more room than zeros would.
  return String(Number(exponent) >= digits ? Math.round(value) : Number(`${mantissa}e${exponent}`));
}

/**
 * A unit that starts with a digit, such as `1e19 m^-3`, would read as more of the number.
 * @param {string | bigint} number @param {string} unit
 */
export function withUnit(number, unit) {
  return `${number} ${/^\s*[-+.]?\d/.test(unit) ? "× " : ""}${unit}`.trim();
}

/**
 * A bigint is exact, and gets no prefix. The gateway spells an infinity as a string.
 * @param {number | bigint | string | null | undefined} given @param {string} unit
 */
export function quantityText(given, unit, digits = 4) {
  if (typeof given === "bigint") return withUnit(given, unit);
  const value = Number(given ?? Number.NaN);
  if (Number.isNaN(value)) return NO_VALUE;
  if (!Number.isFinite(value)) return withUnit(value < 0 ? "-∞" : "∞", unit);
  // Rounded first, so that 999.96 V becomes 1 kV.
  const shown = prefixed(Math.min(Math.abs(Number(value.toPrecision(digits))), Number.MAX_VALUE), unit);
  return withUnit(numberText(value / 10 ** shown.power, digits), shown.unit);
}

/**
 * For a field: how it was understood, in words that read back. Whole minutes are given as such.
 * @param {number} value @param {string} unit
 */
export function typedText(value, unit) {
  for (const [name, lengthS] of unit === "s" ? Object.entries({ d: 86400, h: 3600, min: 60 }) : []) {
    if (value && Math.abs(value) < 1e12 && value % lengthS === 0) return `${value / lengthS} ${name}`;
  }
  return quantityText(value, unit, 12);
}

/** The fewest digits that give a sample back in its own type. @param {number | bigint} value @param {string} dtype */
export function exactText(value, dtype) {
  if (typeof value === "bigint" || Number.isNaN(value)) return String(value);
  if (!Number.isFinite(value)) return value > 0 ? "Inf" : "-Inf";
  if (Object.is(value, -0)) return "-0.0";
  for (let digits = 6; dtype === "float32" && digits <= 9; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return String(shorter);
  }
  return String(value);
}

/** @param {number | bigint} count @param {string} [noun] */
export function countText(count, noun = "") {
  return `${count.toLocaleString("en-US")} ${noun}${noun && Number(count) !== 1 ? "s" : ""}`.trim();
}

/** @param {number} sizeBytes */
export function sizeText(sizeBytes) {
  const step = Math.min(Math.floor(Math.log2(sizeBytes || 1) / 10), 4);
  return `${numberText(sizeBytes / 1024 ** step, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

/** Spells out what would be invisible, or would turn the text beside it round. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}
