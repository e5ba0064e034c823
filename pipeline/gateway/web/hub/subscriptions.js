/** Keeps the gateway's subscriptions equal to what the page wants, and the newest frame of each. */

import { toJson } from "./json.js";

/** @import { Connection, Message } from "./connection.js" */
/** @import { Trace } from "./frames.js" */

/** A view that is being dragged asks again when its last request is answered, or after this long. */
const PATIENCE_MS = 1000;
const RETRY_MS = 3000;

/**
 * @typedef {object} Wish
 * @property {Message} fields Those of `subscribe`.
 * @property {bigint} [captureNs] The trigger instant of the capture that it is of.
 * @property {Record<string, string>} [keys] By a signal's key, the one that it is asked for with.
 *
 * @typedef {{ wish: Wish, startNs: bigint, stopNs: bigint, traces: Map<string, Trace> }} Frame
 * @typedef {{ wish: Wish, text: string, reqId: string, dueMs: number }} Sent
 * @typedef {{ wish: Wish, sent?: Sent, frame?: Frame, trouble?: string }} Subscription
 */

export class Subscriptions {
  /** @type {Map<string, Subscription>} */
  #all = new Map();
  #lastRequest = 0;

  /** @param {Connection} connection @param {(id: string, frame?: Frame) => void} received */
  constructor(connection, received) {
    this.connection = connection;
    connection.on("closed", () => {
      for (const each of this.#all.values()) each.sent = undefined;
    });
    connection.on("view", ({ id, reqId, startNs, stopNs, traces }) => {
      const each = this.#all.get(id);
      if (!each?.sent || each.sent.reqId !== reqId) return;
      each.frame = { wish: each.sent.wish, startNs: BigInt(startNs), stopNs: BigInt(stopNs), traces };
      [each.trouble, each.sent.dueMs] = [undefined, 0];
      received(id, each.frame);
      this.#send(id, each);
    });
    connection.on("error", ({ reqId, message }) => {
      for (const [id, each] of this.#all) {
        if (!each.sent || each.sent.reqId !== reqId) continue;
        [each.frame, each.trouble] = [undefined, message.replace(/^subscription .*? has ended: /, "")];
        Object.assign(each.sent, { text: "", dueMs: performance.now() + RETRY_MS });
        received(id);
      }
    });
  }

  /** @param {string} id */
  get(id) {
    return this.#all.get(id);
  }

  /** Call it every so often, even with the same wishes: that retries what has failed. @param {Map<string, Wish>} wishes */
  want(wishes) {
    for (const id of this.#all.keys()) {
      if (wishes.has(id)) continue;
      this.connection.send("unsubscribe", { id });
      this.#all.delete(id);
    }
    for (const [id, wish] of wishes) {
      const each = this.#all.get(id) ?? { wish };
      if (each.trouble && each.sent && toJson(wish) !== toJson(each.wish)) each.sent.dueMs = 0;
      each.wish = wish;
      this.#all.set(id, each);
      this.#send(id, each);
    }
  }

  /** @param {string} id @param {Subscription} each */
  #send(id, each) {
    const { wish, sent } = each;
    if (document.hidden) {
      if (sent) this.connection.send("unsubscribe", { id });
      each.sent = undefined;
      return;
    }
    const text = toJson(wish);
    if (!this.connection.isOpen || text === sent?.text || performance.now() < (sent?.dueMs ?? 0)) return;
    each.sent = { wish, text, reqId: `view ${++this.#lastRequest}`, dueMs: performance.now() + PATIENCE_MS };
    this.connection.send("subscribe", { ...wish.fields, id, reqId: each.sent.reqId });
  }
}
