/** Notices when messages do come, but seconds late, as they do on a slow link or to a starved page. */

const MAX_LAG_MS = 2500;
/** A ping that is answered this soon has met no backlog. */
const PROMPT_MS = 1000;

/** It compares the gateway's clock with the page's. The least difference seen is taken for no lag. */
export class BacklogWatch {
  isBehind = false;
  #leastMs = Infinity;
  /** @type {number | null} */
  #pingedMs = null;

  /** @param {() => void} ping @param {() => void} changed */
  constructor(ping, changed) {
    this.ping = ping;
    this.changed = changed;
  }

  /** For a new connection, which may be to another clock. */
  reset() {
    [this.#leastMs, this.#pingedMs, this.isBehind] = [Infinity, null, false];
  }

  /** @param {number} sentS By the gateway's clock. */
  stamped(sentS) {
    const differenceMs = performance.now() - 1000 * sentS;
    this.#leastMs = Math.min(this.#leastMs, differenceMs);
    const isBehind = differenceMs - this.#leastMs > MAX_LAG_MS;
    if (isBehind && this.#pingedMs === null) {
      this.#pingedMs = performance.now();
      this.ping();
    }
    if (isBehind === this.isBehind) return;
    this.isBehind = isBehind;
    this.changed();
  }

  /** If the lag was only that one clock stood still, as in a suspended machine, the comparison starts afresh. */
  ponged() {
    if (this.#pingedMs !== null && performance.now() - this.#pingedMs < PROMPT_MS) this.#leastMs = Infinity;
    this.#pingedMs = null;
  }
}
