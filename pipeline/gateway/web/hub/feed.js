/** Asks the hub for just what the panes show, at their width, and pairs each trace with its samples. */

import { isRecording } from "../model/recordings.js";
import { clamp } from "../model/scale.js";
import { SECOND_NS, shifted } from "../model/times.js";
import { Holds } from "./holds.js";
import { Subscriptions } from "./subscriptions.js";

/** @import { App } from "../app.js" */
/** @import { Entry } from "../model/catalogue.js" */
/** @import { Pane, Plot } from "../model/layout.js" */
/** @import { Trace } from "./frames.js" */
/** @import { Overlay } from "./overlays.js" */
/** @import { Frame, Wish } from "./subscriptions.js" */

/** Over 4, so that each pixel holds a whole column of the envelope. With fewer, noise looks combed. */
const POINTS_PER_PIXEL = 4.3;
/** Runs that overlap share an envelope's points, so more are asked for, up to this many times. */
const MAX_RUNS = 8;
const MAX_RATE_HZ = 20;
const MIN_RATE_HZ = 2;
const MAX_PROFILE_ELEMENTS = 65_536;
const MAX_RING_S = 60;
const RETRY_MS = 1000;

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

export class Feed {
  /** Of a pane's plot, in the screen's pixels. */
  widthPx = 0;
  /** The keys of the signals whose present values are wanted. @type {string[]} */
  listed = [];
  #mostPoints = Infinity;
  #windowS = 0;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.holds = new Holds(app);
    this.subscriptions = new Subscriptions(app.connection, (id, frame) => this.#received(id, frame));
    app.connection.on("open", ({ maxZoomPoints }) => {
      [this.#mostPoints, this.#windowS] = [maxZoomPoints, 0];
    });
    document.addEventListener("visibilitychange", () => app.changed());
    setInterval(() => this.refresh(), RETRY_MS);
  }

  /** What the hub cannot keep of a stopped view. */
  get holdNotes() {
    return this.holds.notes;
  }

  /** The shots' come first, so that the hub's are drawn on top. @param {Pane} pane @returns {Series[]} */
  seriesOf(pane) {
    const { navigation, directory, overlays, layout } = this.app;
    const { capture, hasOnlyShots, originNs } = navigation.of(pane).timeline;
    const isTime = pane.kind === "time";
    const axis = navigation.own.has(pane) ? `pane ${layout.panes.indexOf(pane)}` : "shared";
    const shots = isTime && capture && axis === "shared" ? overlays.loaded : [];
    return [...shots, ...(isTime && hasOnlyShots ? [] : [null])].flatMap((shot) =>
      pane.plots.flatMap((plot) => {
        const entry = (shot ?? directory).catalogue.find(plot.key);
        if (!entry) return [];
        const title = (plot.alias || entry.title) + (shot && !isRecording(shot) ? ` · ${shot.name}` : "");
        // The hub may refuse an element over a long range, which must not blank the other traces.
        const group = isTime ? `${shot ? `shot ${shot.id}` : axis}${entry.index ? " elements" : ""}` : "";
        const subscription = group || `profile ${axis} ${entry.elements}`;
        const key = entry.hubKey + (shot ? "" : navigation.captureSuffix(pane, entry.hubKey));
        return { plot, entry, shot, title, shiftNs: shot ? shot.trigNs - originNs : 0n, subscription, key };
      }),
    );
  }

  /** @param {Pane} pane @param {Series} series @returns {Samples} */
  samplesOf(pane, { entry, shot, shiftNs, subscription }) {
    const { frame, trouble = "" } = this.subscriptions.get(subscription) ?? {};
    const { capture, originNs } = this.app.navigation.of(pane).timeline;
    const trace = frame?.traces.get(frame.wish.keys?.[entry.hubKey] ?? entry.hubKey);
    const captureNs = capture && !shot ? frame?.wish.captureNs : undefined;
    const pixelNs = frame ? Number(frame.stopNs - frame.startNs) / this.widthPx : 0;
    // A view that is narrower than a summary may have none of its extremes.
    const isCoarse = trace && trace.resolutionNs > 4 * pixelNs;
    const reason = trace?.seams.length
      ? `${trace.seams.length + 1} runs overlap`
      : "raw samples have expired";
    const note = trouble || (isCoarse ? reason : "");
    return { trace, shiftNs: captureNs ? captureNs - originNs : shiftNs, note };
  }

  /** @param {Entry} entry One of `listed`. */
  presentValue(entry) {
    return this.subscriptions.get("values")?.frame?.traces.get(entry.hubKey)?.values[0];
  }

  /** The keys of the hub's signals in the panes of time. */
  get shownKeys() {
    const { layout, directory } = this.app;
    const plots = layout.panes.flatMap((pane) => (pane.kind === "time" ? pane.plots : []));
    return [...new Set(plots.flatMap((plot) => directory.catalogue.find(plot.key)?.hubKey ?? []))];
  }

  refresh() {
    const { layout, navigation, connection } = this.app;
    /** @type {Map<string, Wish>} */
    const wishes = new Map();
    for (const pane of this.widthPx ? layout.panes : []) {
      for (const series of this.seriesOf(pane)) {
        const wish = wishes.get(series.subscription) ?? this.#wish(pane, series);
        wishes.set(series.subscription, wish);
        const { signals } = wish.fields;
        if (signals.includes(series.key)) continue;
        signals.push(series.key);
        wish.keys = { ...wish.keys, [series.entry.hubKey]: series.key };
        wish.fields.n &&= Math.min(wish.fields.n, Math.floor(this.#mostPoints / signals.length));
      }
    }
    if (this.listed.length) wishes.set("values", { fields: { signals: this.listed, newest: 1, rateHz: 2 } });
    this.subscriptions.want(wishes);

    const seconds = Math.min(Math.ceil(navigation.shared.liveSpanNs / SECOND_NS), MAX_RING_S);
    if (connection.isOpen && seconds !== this.#windowS) connection.send("setWindow", { seconds });
    this.#windowS = seconds;
    this.holds.refresh();
  }

  /** @param {Pane} pane @param {Series} series @returns {Wish} */
  #wish(pane, { entry, shot, shiftNs, subscription }) {
    const { navigation } = this.app;
    const { range, timeline } = navigation.of(pane);
    if (pane.kind === "profile") {
      const newest = Math.min(entry.elements, MAX_PROFILE_ELEMENTS);
      return {
        fields: { signals: [], newest, rateHz: 10, stopNs: timeline.isLive ? undefined : range.stopNs },
      };
    }
    const spanS = timeline.spanNs / SECOND_NS;
    const traces = [...(this.subscriptions.get(subscription)?.frame?.traces.values() ?? [])];
    const runs = Math.min(Math.max(0, ...traces.map(({ seams }) => seams.length)) + 1, MAX_RUNS);
    const fields = {
      signals: [],
      n: Math.ceil(this.widthPx * POINTS_PER_PIXEL) * runs,
      // A frame that scrolls by less than a pixel would show nothing new.
      rateHz: Math.round(clamp(this.widthPx / spanS, MIN_RATE_HZ, MAX_RATE_HZ)),
      neighbours: true,
      shot: shot?.name,
      ...(timeline.isLive ? { windowSec: spanS, sharedEdge: true } : shifted(range, shiftNs)),
    };
    return { fields, captureNs: timeline.capture && !shot ? timeline.originNs : undefined };
  }

  /** @param {string} id @param {Frame} [frame] */
  #received(id, frame) {
    const { shared } = this.app.navigation;
    const leader = ["shared", "shared elements"].find((each) => this.subscriptions.get(each));
    const endsNs = [...(frame?.traces.values() ?? [])].flatMap((trace) => trace.timesNs.at(-1) ?? []);
    const { windowSec, newest, stopNs } = frame?.wish.fields ?? {};
    // With only profiles on screen there is still a present, at which the view can be paused.
    const leads = leader ? id === leader && windowSec : id.startsWith("profile shared") && newest && !stopNs;
    if (frame && leads && endsNs.length) {
      if (!shared.hasTime) this.app.changed();
      shared.follow(leader ? frame.stopNs : endsNs[0], leader ? this.widthPx : shared.timeline.spanNs);
    }
    this.app.redraw();
  }
}
