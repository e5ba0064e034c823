/**
 * The gateway's two encodings: its binary frame of traces, and JSON with exact integers. docs/reference/websocket.md
 * has both.
 */

const TRACES_VERSION = 3;
const ARRAYS = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
};
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
const LONG_INTEGER = /^-?\d{16,}$/;
const MAY_HAVE_LONG_INTEGER = /[^.\d]\d{16}/;
const WRAPPER = "\0integer";

/**
 * @typedef {keyof typeof ARRAYS} Dtype
 * @typedef {{ startNs: bigint, stopNs: bigint }} Range
 * @typedef {Range & { cause: string, lost: number }} Gap Its ends are the samples on either side.
 * @typedef {object} Trace
 * @property {Dtype} dtype
 * @property {BigInt64Array} timesNs
 * @property {ArrayLike<number | bigint>} values Raw.
 * @property {Gap[]} gaps
 * @property {Range[]} invalid Where an envelope has left out NaN or infinite samples.
 * @property {number} resolutionNs 0 if every sample is here.
 * @property {number[][]} seams Where a run begins that overlaps an earlier one: the samples, gaps and invalid spans
 *   before it. The next gap is the restart between the two.
 */

/**
 * The header, with `traces` as a Map by key. Null for a frame of another version.
 * @param {ArrayBuffer} buffer
 */
export function decodeFrame(buffer) {
  const view = new DataView(buffer);
  if (view.getUint8(0) !== TRACES_VERSION) return null;
  const headerBytes = view.getUint32(4, true);
  const header = parseJson(new TextDecoder().decode(new Uint8Array(buffer, 8, headerBytes)));
  let at = 8 + headerBytes;

  /** @param {number} count @param {number} width */
  function takeRows(count, width) {
    const rows = Array.from(
      { length: count },
      (_, row) => new BigInt64Array(buffer, at + 8 * width * row, width),
    );
    at += 8 * width * count;
    return rows;
  }

  /** @type {Map<string, Trace>} */
  const traces = new Map();
  for (const entry of header.traces) {
    const [timesNs] = takeRows(1, entry.count);
    const values = new ARRAYS[/** @type {Dtype} */ (entry.dtype)](buffer, at, entry.count);
    at += Math.ceil(values.byteLength / 8) * 8;
    const gaps = takeRows(entry.gapCount, 4).map(([startNs, stopNs, cause, lost]) => ({
      startNs,
      stopNs,
      cause: entry.causes[Number(cause)],
      lost: Number(lost),
    }));
    const invalid = takeRows(entry.invalidSpanCount, 2).map(([startNs, stopNs]) => ({ startNs, stopNs }));
    const resolutionNs = Number(entry.resolutionNs);
    const seams = entry.seams ?? [];
    traces.set(entry.key, { dtype: entry.dtype, timesNs, values, gaps, invalid, resolutionNs, seams });
  }
  return { ...header, traces };
}

/**
 * Each time less an origin. It subtracts 32-bit halves, which is as exact as bigints, and makes no garbage.
 * @param {BigInt64Array} timesNs
 * @param {bigint} originNs
 */
export function offsetsNs(timesNs, originNs) {
  const halves = new Int32Array(timesNs.buffer, timesNs.byteOffset, 2 * timesNs.length);
  const [high, low] = [Number(originNs >> 32n), Number(originNs & 0xffffffffn)];
  const offsets = new Float64Array(timesNs.length);
  for (let at = 0; at < offsets.length; at++) {
    offsets[at] = (halves[2 * at + 1] - high) * 2 ** 32 + ((halves[2 * at] >>> 0) - low);
  }
  return offsets;
}

/**
 * An integer that a number would round, such as a time in nanoseconds, becomes a bigint.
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
