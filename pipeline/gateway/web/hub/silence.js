/** Tells a cut link from a busy one. A browser shows nothing of a message until all of it has come. */

import { gatewayUrl } from "./token.js";

/** Ticks are counted, and not seconds, so that a page which was hidden or held up does not blame its link. */
const TICK_MS = 500;
/** A gateway sends statistics each second by default, and answers a ping in any case. */
const PING_TICKS = 3;
const CHECK_TICKS = 4;
const CHECK_TIMEOUT_MS = 2000;
/** TCP would wait minutes before it gave up. */
const GIVE_UP_TICKS = 30;
/** For a reply that may be on its way over a slow link. A gateway is as patient with its clients. */
const GIVE_UP_REPLY_TICKS = 180;

/**
 * @typedef {object} Socket What is watched.
 * @property {() => boolean} exists
 * @property {() => boolean} awaitsReply
 * @property {() => void} ping
 * @property {() => void} giveUp
 */

export class SilenceWatch {
  /** `delayed`: nothing comes on the socket, though the gateway can be reached. `cut`: it cannot. */
  verdict = /** @type {"" | "delayed" | "cut"} */ ("");
  #ticks = 0;
  /** Counts what has been heard, so that a check which a message has overtaken is ignored. */
  #heard = 0;
  #isChecking = false;

  /** @param {Socket} socket @param {() => void} changed Called for each new verdict. */
  constructor(socket, changed) {
    this.socket = socket;
    this.changed = changed;
    setInterval(() => this.#tick(), TICK_MS);
  }

  reset() {
    this.#ticks = 0;
    this.#heard++;
    this.#decide("");
  }

  #tick() {
    const { socket } = this;
    if (!socket.exists()) return;
    const isPatient = this.verdict === "delayed" && socket.awaitsReply();
    if (++this.#ticks >= (isPatient ? GIVE_UP_REPLY_TICKS : GIVE_UP_TICKS)) socket.giveUp();
    else if (this.#ticks === PING_TICKS) socket.ping();
    else if (this.#ticks >= CHECK_TICKS && !this.#isChecking) this.#check();
  }

  /** On another connection, where no long message is in the way. */
  async #check() {
    const heard = this.#heard;
    this.#isChecking = true;
    const request = { method: "HEAD", signal: AbortSignal.timeout(CHECK_TIMEOUT_MS) };
    const reply = await fetch(gatewayUrl("icon.svg", ""), request).catch(() => null);
    this.#isChecking = false;
    if (heard === this.#heard) this.#decide(reply?.ok ? "delayed" : "cut");
  }

  /** @param {SilenceWatch["verdict"]} verdict */
  #decide(verdict) {
    if (verdict === this.verdict) return;
    this.verdict = verdict;
    this.changed();
  }
}
