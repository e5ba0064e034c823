/** The WebSocket to the gateway: commands, replies and events. It comes back by itself. */

import { Refusal, refusalOf } from "../model/refusal.js";
import { BacklogWatch } from "./backlog.js";
import { decodeFrame } from "./frames.js";
import { parseJson, toJson } from "./json.js";
import { SilenceWatch } from "./silence.js";
import { forgetToken, gatewayUrl, keepToken, keptToken, probe } from "./token.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;

/** @typedef {Record<string, any>} Message */

export class Connection {
  /** `refused` is a gateway that answers HTTP, but does not take the WebSocket. */
  state = /** @type {"connecting" | "open" | "lost" | "refused"} */ ("connecting");
  mayChange = false;
  watchOnlyBecause = "";
  /** Another after each restart of the hub. */
  runId = "";
  /** Whether a token was turned down, and so dropped. */
  hadWrongToken = false;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<string, ((message: Message) => void)[]>} */
  #listeners = new Map();
  /** @type {Map<number, { resolve: (reply: Message) => void, reject: (error: Refusal) => void }>} */
  #waiting = new Map();
  #lastId = 0;
  #failures = 0;
  #retry = 0;
  #silence = new SilenceWatch(
    {
      exists: () => this.#socket !== null,
      awaitsReply: () => this.#waiting.size > 0,
      ping: () => this.send("ping"),
      giveUp: () => this.#failed(),
    },
    () => this.#emit("silence", {}),
  );
  #backlog = new BacklogWatch(
    () => this.send("ping"),
    () => this.#emit("silence", {}),
  );

  /** @param {string} token */
  constructor(token) {
    this.token = token;
    this.on("stats", ({ steadySec }) => this.#backlog.stamped(steadySec));
    this.on("pong", () => this.#backlog.ponged());
    this.on("hello", (hello) => this.#greeted(hello));
  }

  get isOpen() {
    return this.state === "open";
  }

  /** Why nothing fresh has come for a few seconds, if so. The socket stays open meanwhile, as it may recover. */
  get silence() {
    return this.#silence.verdict || (this.#backlog.isBehind ? "delayed" : "");
  }

  get isAnswering() {
    return this.isOpen && this.silence !== "cut";
  }

  /**
   * Listens for the gateway's events of one type, or for `open`, `closed` and `silence`.
   * @param {string} type @param {(message: Message) => void} listener
   */
  on(type, listener) {
    this.#listeners.set(type, [...(this.#listeners.get(type) ?? []), listener]);
  }

  /**
   * Sends a command whose answer, if any, comes as an event. It is dropped if there is no connection.
   * @param {string} type @param {Message} [fields]
   */
  send(type, fields = {}) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(toJson({ ...fields, type }));
  }

  /**
   * The first reply to a command, or a Refusal. One that has no reply of its own needs `command`.
   * @param {string} type @param {Message} [fields]
   * @returns {Promise<Message>}
   */
  ask(type, fields = {}) {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw new Refusal("the hub is not connected", "disconnected");
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.send(type, { ...fields, reqId: this.#lastId });
    });
  }

  /** Resolves once the hub has done it. @param {string} type @param {Message} [fields] */
  command(type, fields = {}) {
    return this.ask(type, { ...fields, ack: true });
  }

  /** Connects afresh, as after a change of token. */
  open() {
    this.#drop("connecting");
    const url = gatewayUrl("", this.token);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = new WebSocket(url);
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.send("setPush", { live: false, captures: false });
      this.send("hello");
    };
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = () => this.#failed();
  }

  /** @param {Message} hello */
  #greeted(hello) {
    this.mayChange = hello.mayChange;
    this.watchOnlyBecause = hello.watchOnlyBecause ?? "";
    this.runId = hello.runId;
    this.state = "open";
    this.#failures = 0;
    if (this.token) keepToken(this.token, false);
    if (this.mayChange) this.hadWrongToken = false; // Another that was kept has served.
    this.#emit("open", hello);
  }

  /** @param {string | ArrayBuffer} data */
  #receive(data) {
    this.#silence.reset();
    const message = typeof data === "string" ? parseJson(data) : decodeFrame(data);
    if (!message) return;
    const asker = this.#waiting.get(message.reqId);
    this.#waiting.delete(message.reqId);
    if (!asker) this.#emit(message.type, message);
    else if (message.type === "error") asker.reject(refusalOf(message));
    else asker.resolve(message);
  }

  /** @param {string} type @param {Message} message */
  #emit(type, message) {
    for (const listener of this.#listeners.get(type) ?? []) listener(message);
  }

  async #failed() {
    const wasOpen = this.isOpen;
    this.#drop("lost");
    const answer = wasOpen ? "silent" : await probe(this.token);
    if (this.#socket) return; // A new token has been entered meanwhile.
    if (answer === "wrongToken") {
      this.hadWrongToken = true;
      forgetToken(this.token);
      this.token = keptToken();
    }
    // The first answer may be from a gateway that has only just started.
    this.state = answer === "answers" && this.#failures > 1 ? "refused" : "lost";
    this.#emit("closed", {});
    // At random, so that a room full of pages does not come back in one instant.
    const waitMs = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
    this.#retry = setTimeout(() => this.open(), waitMs * (0.75 + Math.random() / 2));
  }

  /** @param {"connecting" | "lost"} stateIfOpen */
  #drop(stateIfOpen) {
    clearTimeout(this.#retry);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = null;
    this.#silence.reset();
    this.#backlog.reset();
    for (const { reject } of this.#waiting.values()) {
      reject(new Refusal("the connection was lost before the hub answered", "disconnected"));
    }
    this.#waiting.clear();
    if (!this.isOpen) return;
    this.state = stateIfOpen;
    this.#emit("closed", {});
  }
}
