/** The samples on screen: what each pane needs, as subscriptions at the gateway. */

import { SECOND_NS, shifted } from "../model/times.js";
import { kindOf, withTimeSignals } from "../panes/kinds.js";
import { Holds } from "./holds.js";
import { isRecording } from "./recorder.js";
import { toJson } from "./wire.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane, Plot } from "../model/layout.js" */
/** @import { Connection, Message } from "./connection.js" */
/** @import { Overlay } from "./overlays.js" */
/** @import { Trace } from "./wire.js" */

const MAX_RING_S = 60;
const REFRESH_MS = 1000;
/** The live edge follows the best of these that is on screen: whole signals in time, then elements, then others. */
const EDGE_RANKS = { signal: 0, element: 1, other: 2 };
/** A view that is being dragged asks again when its last request is answered, or after this long. */
const REPLY_WAIT_MS = 1000;
const RETRY_MS = 3000;

/**
 * @typedef {object} Series One signal of the hub, or of a shot, in one pane.
 * @property {Plot} plot
 * @property {Entry} entry
 * @property {Overlay | null} shot
 * @property {string} title
 * @property {bigint} shiftNs From the axis's times to its own.
 * @property {string} subscription
 * @property {string} key With which to ask for it. Of a capture, that picks the capture's run.
 *
 * @typedef {object} Samples
 * @property {Trace | undefined} trace
 * @property {bigint} shiftNs As for a series, but the last capture stands in until the next one's samples come.
 * @property {string} note
 */

/**
 * @typedef {object} Wanted What one subscription is to show.
 * @property {Message} fields Those of `subscribe`.
 * @property {bigint} [captureNs] The trigger instant of the capture that it is of.
 * @property {number} [edgeRank] One of EDGE_RANKS, if it is on the shared axis.
 * @property {boolean} [isLive]
 * @property {Record<string, string>} [keys] By a signal's key, the one that it is asked for with.
 *
 * @typedef {{ wanted: Wanted, startNs: bigint, stopNs: bigint, traces: Map<string, Trace> }} Frame
 * @typedef {{ wanted: Wanted, text: string, reqId: string, dueMs: number }} Sent
 * @typedef {{ wanted: Wanted, sent?: Sent, frame?: Frame, problem?: string }} Subscription
 */

/**
 * Asks the hub for just what the panes show, at their width, and pairs each trace with its samples.
 *
 * It keeps only the last frame of each subscription, so memory does not grow with the rate or the span.
 */
export class Feed {
  /** Of a pane's plot, in the screen's pixels. */
  widthPx = 0;
  /** The keys of the signals whose present values are wanted. @type {string[]} */
  listed = [];
  #maxPoints = Infinity;
  #windowS = 0;
  #bestEdgeRank = Infinity;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.holds = new Holds(app);
    this.subscriptions = new Subscriptions(app.connection, (frame) => this.#received(frame));
    app.connection.on("open", ({ maxZoomPoints }) => {
      [this.#maxPoints, this.#windowS] = [maxZoomPoints, 0];
    });
    document.addEventListener("visibilitychange", () => app.changed());
    setInterval(() => this.refresh(), REFRESH_MS);
  }

  /** The shots' come first, so that the hub's are drawn on top. @param {Pane} pane @returns {Series[]} */
  seriesOf(pane) {
    const { navigation, directory, overlays, layout } = this.app;
    const { capture, hasOnlyShots, originNs } = navigation.of(pane).timeline;
    const { showsVectors, subscriptionId } = kindOf(pane);
    const axis = navigation.own.has(pane) ? `pane ${layout.panes.indexOf(pane)}` : "shared";
    const shots = !showsVectors && capture && axis === "shared" ? overlays.loaded : [];
    return [...shots, ...(!showsVectors && hasOnlyShots ? [] : [null])].flatMap((shot) =>
      pane.plots.flatMap((plot) => {
        const entry = (shot ?? directory).catalogue.find(plot.key);
        if (!entry) return [];
        const title = (plot.alias || entry.title) + (shot && !isRecording(shot) ? ` · ${shot.name}` : "");
        const subscription = subscriptionId(shot ? `shot ${shot.id}` : axis, entry);
        const key = entry.hubKey + (shot ? "" : navigation.captureSuffix(pane, entry.hubKey));
        return { plot, entry, shot, title, shiftNs: shot ? shot.trigNs - originNs : 0n, subscription, key };
      }),
    );
  }

  /** @param {Pane} pane @param {Series} series @returns {Samples} */
  samplesOf(pane, { entry, shot, shiftNs, subscription }) {
    const { frame, problem = "" } = this.subscriptions.get(subscription) ?? {};
    const { capture, originNs } = this.app.navigation.of(pane).timeline;
    const trace = frame?.traces.get(frame.wanted.keys?.[entry.hubKey] ?? entry.hubKey);
    const captureNs = capture && !shot ? frame?.wanted.captureNs : undefined;
    const pixelNs = frame ? Number(frame.stopNs - frame.startNs) / this.widthPx : 0;
    // A view that is narrower than a summary may have none of its extremes.
    const isCoarse = trace && trace.resolutionNs > 4 * pixelNs;
    const reason = trace?.seams.length
      ? `${trace.seams.length + 1} runs overlap`
      : "raw samples have expired";
    const note = problem || (isCoarse ? reason : "");
    return { trace, shiftNs: captureNs ? captureNs - originNs : shiftNs, note };
  }

  /** @param {Entry} entry One of `listed`. */
  presentValue(entry) {
    return this.subscriptions.get("values")?.frame?.traces.get(entry.hubKey)?.values[0];
  }

  /** The hub's keys of the signals in the panes, but for vectors. */
  get shownKeys() {
    const { layout, directory } = this.app;
    const plots = withTimeSignals(layout.panes).flatMap((pane) => pane.plots);
    return [...new Set(plots.flatMap((plot) => directory.catalogue.find(plot.key)?.hubKey ?? []))];
  }

  refresh() {
    const { layout, navigation, connection } = this.app;
    /** @type {Map<string, Wanted>} */
    const allWanted = new Map();
    for (const pane of this.widthPx ? layout.panes : []) {
      for (const series of this.seriesOf(pane)) {
        const wanted = allWanted.get(series.subscription) ?? this.#wantedFor(pane, series);
        allWanted.set(series.subscription, wanted);
        const { signals } = wanted.fields;
        if (signals.includes(series.key)) continue;
        signals.push(series.key);
        wanted.keys = { ...wanted.keys, [series.entry.hubKey]: series.key };
        wanted.fields.n &&= Math.min(wanted.fields.n, Math.floor(this.#maxPoints / signals.length));
      }
    }
    if (this.listed.length)
      allWanted.set("values", { fields: { signals: this.listed, newest: 1, rateHz: 2 } });
    this.#bestEdgeRank = Math.min(...[...allWanted.values()].map(({ edgeRank }) => edgeRank ?? Infinity));
    this.subscriptions.want(allWanted);

    const seconds = Math.min(Math.ceil(navigation.shared.liveSpanNs / SECOND_NS), MAX_RING_S);
    if (connection.isOpen && seconds !== this.#windowS) connection.send("setWindow", { seconds });
    this.#windowS = seconds;
    this.holds.refresh();
  }

  /** @param {Pane} pane @param {Series} series @returns {Wanted} */
  #wantedFor(pane, { entry, shot, shiftNs, subscription }) {
    const { navigation } = this.app;
    const { range, timeline } = navigation.of(pane);
    const { subscriptionFields, hasTimeAxis } = kindOf(pane);
    const frame = this.subscriptions.get(subscription)?.frame;
    const query = { pane, entry, timeline, range: shifted(range, shiftNs), widthPx: this.widthPx, frame };
    const edgeRank = EDGE_RANKS[hasTimeAxis ? (entry.index ? "element" : "signal") : "other"];
    return {
      fields: { signals: [], shot: shot?.name, ...subscriptionFields(query) },
      captureNs: hasTimeAxis && timeline.capture && !shot ? timeline.originNs : undefined,
      edgeRank: shot || navigation.own.has(pane) ? undefined : edgeRank,
      isLive: timeline.isLive,
    };
  }

  /** @param {Frame} [frame] */
  #received(frame) {
    const { shared } = this.app.navigation;
    const endsNs = [...(frame?.traces.values() ?? [])].flatMap((trace) => trace.timesNs.at(-1) ?? []);
    if (frame?.wanted.isLive && frame.wanted.edgeRank === this.#bestEdgeRank && endsNs.length) {
      if (!shared.hasTime) this.app.changed();
      // With no time axis on screen there is still a present, at which the view can be paused.
      if (this.#bestEdgeRank === EDGE_RANKS.other) shared.follow(endsNs[0], shared.timeline.spanNs);
      else shared.follow(frame.stopNs, this.widthPx);
    }
    this.app.redraw();
  }
}

/**
 * Keeps the gateway's subscriptions equal to what the page wants, and the newest frame of each.
 *
 * A frame is kept with the request that it answers, and a hidden tab subscribes to nothing.
 */
class Subscriptions {
  /** @type {Map<string, Subscription>} */
  #all = new Map();
  #lastRequest = 0;

  /** @param {Connection} connection @param {(frame?: Frame) => void} received */
  constructor(connection, received) {
    this.connection = connection;
    connection.on("closed", () => {
      for (const each of this.#all.values()) each.sent = undefined;
    });
    connection.on("view", ({ id, reqId, startNs, stopNs, traces }) => {
      const each = this.#all.get(id);
      if (!each?.sent || each.sent.reqId !== reqId) return;
      each.frame = { wanted: each.sent.wanted, startNs: BigInt(startNs), stopNs: BigInt(stopNs), traces };
      [each.problem, each.sent.dueMs] = [undefined, 0];
      received(each.frame);
      this.#send(id, each);
    });
    connection.on("error", ({ reqId, message, problem }) => {
      for (const each of this.#all.values()) {
        if (!each.sent || each.sent.reqId !== reqId) continue;
        [each.frame, each.problem] = [undefined, problem ?? message];
        Object.assign(each.sent, { text: "", dueMs: performance.now() + RETRY_MS });
        received();
      }
    });
  }

  /** @param {string} id */
  get(id) {
    return this.#all.get(id);
  }

  /** Call it every so often, even with the same ones: that retries what has failed. @param {Map<string, Wanted>} allWanted */
  want(allWanted) {
    for (const id of this.#all.keys()) {
      if (allWanted.has(id)) continue;
      this.connection.send("unsubscribe", { id });
      this.#all.delete(id);
    }
    for (const [id, wanted] of allWanted) {
      const each = this.#all.get(id) ?? { wanted };
      if (each.problem && each.sent && toJson(wanted) !== toJson(each.wanted)) each.sent.dueMs = 0;
      each.wanted = wanted;
      this.#all.set(id, each);
      this.#send(id, each);
    }
  }

  /** @param {string} id @param {Subscription} each */
  #send(id, each) {
    const { wanted, sent } = each;
    if (document.hidden) {
      if (sent) this.connection.send("unsubscribe", { id });
      each.sent = undefined;
      return;
    }
    const text = toJson(wanted);
    if (!this.connection.isOpen || text === sent?.text || performance.now() < (sent?.dueMs ?? 0)) return;
    each.sent = {
      wanted,
      text,
      reqId: `view ${++this.#lastRequest}`,
      dueMs: performance.now() + REPLY_WAIT_MS,
    };
    this.connection.send("subscribe", { ...wanted.fields, id, reqId: each.sent.reqId });
  }
}
