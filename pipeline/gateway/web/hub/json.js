/** JSON with exact integers. Times in nanoseconds and 64-bit values are beyond what a number holds. */

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
const LONG_INTEGER = /^-?\d{16,}$/;
const MAY_HAVE_LONG_INTEGER = /[^.\d]\d{16}/;
const WRAPPER = "\0integer";

/**
 * An integer that a number would round becomes a bigint.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  if (!MAY_HAVE_LONG_INTEGER.test(text)) return JSON.parse(text);
  // Only recent browsers show a reviver the digits that it was given.
  const wrapped = text.replace(TOKENS, (token) =>
    LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token))
      ? JSON.stringify({ [WRAPPER]: token })
      : token,
  );
  return JSON.parse(wrapped, (_, value) => (value?.[WRAPPER] ? BigInt(value[WRAPPER]) : value));
}

/**
 * A bigint becomes a decimal string, which the gateway takes for any integer.
 * @param {unknown} value
 */
export function toJson(value) {
  return JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));
}
