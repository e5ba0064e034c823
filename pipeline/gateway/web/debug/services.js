/** What the page knows of the hub's debug services, and whether it may act on their plants. */

import { ignoreRefusal } from "../model/refusal.js";
import { readStored, store } from "../storage.js";

/** @import { App } from "../app.js" */
/** @import { Connection, Message } from "../hub/connection.js" */

const LOG_LINES = 1000;
/** A gateway that hears nothing for this long ends the page's pause, so what the page shows may be untrue. */
const SILENCE_MS = 5000;
const UNHEARD = "the hub is not answering";
const TOKEN = "debugToken";
const VERSION = 1;

/**
 * @typedef {object} Status
 * @property {"running" | "stepping" | "pausing" | "paused"} state
 * @property {number | null} cycle
 * @property {string} reason
 * @property {{ name: string, value: string }[]} forces
 * @property {{ name: string, comparison: string, value: string }[]} breakpoints
 * @property {{ name: string, decimation: number }[]} traces
 * @property {number} drops
 * @property {boolean} releasesForces
 * @property {boolean} isReported
 *
 * @typedef {{ name: string, kind: string, signal: string, children: TreeNode[] }} TreeNode
 * @typedef {{ name: string, type: string, elements: number, unit: string }} Signal
 * @typedef {{ value: string, forced: boolean, decimation: number }} Reading
 * @typedef {{ number: number, level: string, time: number | null, message: string }} LogRecord
 */

/** @typedef {{ name: string, comparison: string, value: string }} Breakpoint */

/** One debug service, as the gateway last reported it. */
export class Service {
  /** The last that was seen, even if there is a fault now. @type {Status | null} */
  status = null;
  fault = "connecting";
  silenceTimer = 0;
  /** That of the hub's source which takes its traces. */
  traceAddress = "";
  /** @type {TreeNode[]} */
  tree = [];
  /** @type {Map<string, Signal>} */
  signals = new Map();
  /** @type {Map<string, Reading>} */
  readings = new Map();
  /** @type {LogRecord[]} */
  log = [];
  /** Whether the user has agreed to step during this stop. */
  isSteppingConfirmed = false;
  /** The signals whose values are wanted, or null while the panel shows another service or none.
   * @type {string[] | null} */
  #shown = null;
  #treeNumber = 0;
  #logNumber = 0;

  /** @param {Connection} connection @param {string} label */
  constructor(connection, label) {
    this.connection = connection;
    this.label = label;
    this.own = new OwnBreakpoints(label);
  }

  get isStopped() {
    return this.status !== null && this.status.state !== "running";
  }

  /** @param {string} type @param {Message} [fields] */
  command(type, fields = {}) {
    return this.connection.command(type, { ...fields, service: this.label });
  }

  /** A new connection may be to a new gateway, which numbers everything afresh. */
  rejoin() {
    this.#treeNumber = this.#logNumber = 0;
    this.log = [];
    this.#watch();
  }

  /** @param {string[] | null} names */
  show(names) {
    if (JSON.stringify(names) === JSON.stringify(this.#shown)) return;
    this.#shown = names;
    this.#watch();
  }

  /** @param {Message} state */
  take(state) {
    this.fault = state.fault;
    this.traceAddress = state.traceAddress;
    this.status = state.status ?? this.status;
    if (state.status && !state.fault) this.own.compare(state.status);
    this.readings = new Map(state.signals.map((/** @type {Message} */ each) => [each.name, each]));
    if (!this.isStopped) this.isSteppingConfirmed = false;
    if (!this.#shown) return;
    if (state.treeNumber !== this.#treeNumber) this.connection.send("getDebugTree", { service: this.label });
    if (state.logNumber > this.#logNumber) {
      this.connection.send("getDebugLog", { service: this.label, after: this.#logNumber });
      this.#logNumber = state.logNumber;
    }
    this.#treeNumber = state.treeNumber;
  }

  /** @param {Message} tree */
  takeTree(tree) {
    this.tree = tree.children;
    this.signals = new Map(tree.signals.map((/** @type {Signal} */ each) => [each.name, each]));
  }

  /** @param {LogRecord[]} records */
  takeLog(records) {
    const newest = this.log.at(-1)?.number ?? 0;
    this.log = [...this.log, ...records.filter(({ number }) => number > newest)].slice(-LOG_LINES);
  }

  #watch() {
    this.connection.send("watchDebugger", { service: this.label, signals: this.#shown ?? [] });
  }
}

/** Every service is watched for as long as the page is open, since its alarms do not depend on the panel. */
export class Services {
  /** @type {Map<string, Service>} */
  byLabel = new Map();
  allowsControl = false;
  isUnlocked = false;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const { connection } = app;
    /** @param {string} type @param {(service: Service, message: Message) => void} take */
    const listen = (type, take) =>
      connection.on(type, (message) => {
        const service = this.byLabel.get(message.service);
        if (service) take(service, message);
        app.changed();
      });
    listen("debugState", (service, state) => {
      service.take(state);
      clearTimeout(service.silenceTimer);
      service.silenceTimer = setTimeout(() => {
        service.fault ||= UNHEARD;
        service.readings.clear();
        app.changed();
      }, SILENCE_MS);
    });
    listen("debugTree", (service, tree) => service.takeTree(tree));
    listen("debugLog", (service, { records }) => service.takeLog(records));
    // Not from a timer, which a browser runs only once a minute in a hidden tab.
    connection.on("heartbeat", () => connection.send("ping"));
    connection.on("open", () => this.#greet().catch(ignoreRefusal));
    connection.on("closed", () => {
      this.isUnlocked = false;
      for (const service of this.byLabel.values()) {
        service.fault = UNHEARD;
        service.readings.clear();
        service.own.disconnected();
      }
    });
  }

  /** The token is kept for this tab only. @param {string} token */
  async unlock(token) {
    await this.app.connection.command("unlockDebugger", { token, heartbeat: true });
    store(TOKEN, token, "sessionStorage");
    this.isUnlocked = true;
    this.app.changed();
  }

  async lock() {
    store(TOKEN, null, "sessionStorage");
    for (const service of this.byLabel.values()) service.own.forget();
    this.isUnlocked = false;
    this.app.changed();
    await this.app.connection.command("lockDebugger");
  }

  async #greet() {
    const { connection } = this.app;
    const reply = await connection.ask("getDebuggers");
    /** @type {string[]} */
    const labels = reply.services;
    this.byLabel = new Map(
      labels.map((each) => [each, this.byLabel.get(each) ?? new Service(connection, each)]),
    );
    this.allowsControl = reply.allowsControl;
    for (const service of this.byLabel.values()) service.rejoin();
    this.app.changed();
    const token = readStored(TOKEN, "sessionStorage");
    if (token && this.allowsControl) await this.unlock(token);
  }
}

/**
 * The breakpoints and the pause that this tab has asked of one plant, and which of them have ended without
 * it.
 *
 * They end with the connection. None is set again unasked, since each can stop a live plant.
 */
class OwnBreakpoints {
  /** Those that the user has yet to set again, or to dismiss. @type {Breakpoint[]} */
  ended = [];
  hasPauseEnded = false;
  /** Whether this tab has paused or stepped the loop. */
  holdsLoop = false;
  #isStopped = false;
  /** A status that was already on its way may lack a new one, so it counts only once seen.
   * @type {(Breakpoint & { isSeen: boolean })[]} */
  #set = [];

  /** They are kept for the tab, so that a reload is explained too. @param {string} label */
  constructor(label) {
    this.key = `breakpoints.${label}`;
    try {
      const stored = JSON.parse(readStored(this.key, "sessionStorage") ?? "{}");
      if (stored.version !== VERSION) return;
      this.#set = stored.breakpoints.map((/** @type {Breakpoint} */ each) => ({ ...each, isSeen: true }));
    } catch {
      // Unreadable, so there is nothing to tell of.
    }
  }

  /** @param {Breakpoint} point */
  add(point) {
    this.ended = this.ended.filter((each) => !isAlike(each, point));
    this.#set = [...this.#set.filter((each) => !isAlike(each, point)), { ...point, isSeen: false }];
    this.#save();
  }

  /** Before this tab clears them itself. @param {string} [name] A signal's; by default, all. */
  forget(name) {
    this.#set = this.#set.filter((each) => name !== undefined && each.name !== name);
    if (name === undefined) this.holdsLoop = false;
    this.#save();
  }

  dismiss() {
    [this.ended, this.hasPauseEnded] = [[], false];
    this.#save();
  }

  /** Notices those that a colleague, a reload or a restart of the service has cleared. @param {Status} status */
  compare({ breakpoints, state }) {
    for (const own of this.#set.splice(0)) {
      const isThere = breakpoints.some((each) => isAlike(each, own));
      if (own.isSeen && !isThere) this.ended.push(own);
      else this.#set.push({ ...own, isSeen: own.isSeen || isThere });
    }
    if (state === "running" && this.#isStopped) this.holdsLoop = false;
    this.#isStopped = state !== "running";
  }

  disconnected() {
    this.ended.push(...this.#set.splice(0));
    this.hasPauseEnded ||= this.holdsLoop;
    this.holdsLoop = false;
  }

  #save() {
    const breakpoints = [...this.#set, ...this.ended];
    const text = breakpoints.length ? JSON.stringify({ version: VERSION, breakpoints }) : null;
    store(this.key, text, "sessionStorage");
  }
}

/** A service gives a value in its own spelling, and in the signal's type, which may be float32.
 * @param {Breakpoint} one @param {Breakpoint} other */
function isAlike(one, other) {
  const [first, second] = [Number(one.value), Number(other.value)];
  const differs = Math.abs(first - second) > 1e-6 * Math.abs(first);
  return one.name === other.name && one.comparison === other.comparison && !differs;
}
