/** The WebSocket to the gateway, and the checks that tell a cut link from a slow one. */

import { Refusal, refusalOf } from "../model/refusal.js";
import { forgetToken, keepToken, keptToken } from "../storage.js";
import { decodeFrame, parseJson, toJson } from "./wire.js";

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 3000;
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
const MAX_LAG_MS = 2500;
/** A ping that is answered this soon has met no backlog. */
const PROMPT_MS = 1000;

/** @typedef {Record<string, any>} Message */

/**
 * @typedef {object} Socket What is watched.
 * @property {() => boolean} exists
 * @property {() => boolean} awaitsReply
 * @property {() => void} ping
 * @property {() => void} giveUp
 */

/**
 * Sends commands, pairs each with its reply, and passes events to listeners.
 *
 * It reconnects by itself. A question is always settled: it gets a Refusal if the connection is lost first.
 */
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
    const answer = wasOpen ? "silent" : await probeGateway(this.token);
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
    const waitMs = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, MAX_RETRY_MS);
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

/**
 * Tells a cut link from a busy one. A browser shows nothing of a message until all of it has come, so silence
 * alone proves nothing.
 */
class SilenceWatch {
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

/**
 * Notices when messages do come, but seconds late, as they do on a slow link or to a starved page.
 *
 * It compares the gateway's clock with the page's. The least difference seen is taken for no lag.
 */
class BacklogWatch {
  isBehind = false;
  #minDifferenceMs = Infinity;
  /** @type {number | null} */
  #pingedMs = null;

  /** @param {() => void} ping @param {() => void} changed */
  constructor(ping, changed) {
    this.ping = ping;
    this.changed = changed;
  }

  /** For a new connection, which may be to another clock. */
  reset() {
    [this.#minDifferenceMs, this.#pingedMs, this.isBehind] = [Infinity, null, false];
  }

  /** @param {number} sentS By the gateway's clock. */
  stamped(sentS) {
    const differenceMs = performance.now() - 1000 * sentS;
    this.#minDifferenceMs = Math.min(this.#minDifferenceMs, differenceMs);
    const isBehind = differenceMs - this.#minDifferenceMs > MAX_LAG_MS;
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
    if (this.#pingedMs !== null && performance.now() - this.#pingedMs < PROMPT_MS)
      this.#minDifferenceMs = Infinity;
    this.#pingedMs = null;
  }
}

/**
 * The gateway's address, which a proxy may have put beneath a folder.
 * @param {string} path @param {string} token
 */
function gatewayUrl(path, token) {
  const url = new URL(`./${path}`, location.href);
  if (token) url.searchParams.set("token", token);
  return url;
}

/**
 * A browser is told nothing of a refused WebSocket, so the same is asked in plain HTTP.
 * @param {string} token
 * @returns {Promise<"wrongToken" | "answers" | "silent">}
 */
export async function probeGateway(token) {
  try {
    const reply = await fetch(gatewayUrl("healthz", token), { signal: AbortSignal.timeout(5000) });
    if (reply.status === 401) return "wrongToken";
    await reply.json(); // A proxy answers for a gateway that is away, but not in JSON.
    return "answers";
  } catch {
    return "silent";
  }
}
