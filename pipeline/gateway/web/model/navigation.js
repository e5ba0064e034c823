/** Where in time each pane looks: one shared axis, and one of its own for a pane that is paused. */

import { fitted, Navigator } from "./navigator.js";
import { clamp } from "./scale.js";
import { SECOND_NS, toBig } from "./times.js";

/** @import { Message } from "../hub/connection.js" */
/** @import { Range } from "../hub/frames.js" */
/** @import { Pane } from "./layout.js" */

/** A shorter post-window is over too soon to watch, and would only make the last capture flicker. */
const SWEEP_NS = 0.25 * SECOND_NS;
/** So much is kept of a view that stops, however short it is, since one zooms out as well as in. */
const CONTEXT_NS = SECOND_NS;

/** Picks each run up to where a later one starts, as a capture that is still being collected has them. */
const NEWEST_RUNS = "@~";

export class Navigation {
  shared = new Navigator();
  /** @type {Map<Pane, Navigator>} */
  own = new Map();
  isPaused = false;
  /** Only this page's user turns it on, so nobody else's capture takes the view. */
  showsCaptures = false;
  /** The description of the capture on the shared axis, once it is complete. @type {Message | null} */
  capture = null;
  #passedOverNs = 0n;

  /** @param {Pane} pane */
  of(pane) {
    return this.own.get(pane) ?? this.shared;
  }

  /** If a pane shows a capture, this ending of a key picks that capture's run. @param {Pane} pane @param {string} hubKey */
  captureSuffix(pane, hubKey) {
    const { capture, originNs } = this.of(pane).timeline;
    if (!capture) return "";
    const own = this.capture && BigInt(this.capture.trigNs) === originNs ? this.capture : null;
    return own?.suffixes[hubKey.split(":")[0]] ?? NEWEST_RUNS;
  }

  /** Each new capture is shown whole. @param {Message} status The chosen trigger's. */
  followTrigger(status) {
    const [last, shown] = [status.lastCapture, this.shared.timeline];
    const isOn = (/** @type {Message} */ window) =>
      shown.capture !== null && !shown.hasOnlyShots && shown.originNs === BigInt(window.trigNs);
    if (last && isOn(last)) this.capture = last;
    if (!this.showsCaptures || this.isPaused) return;
    if (status.state === "collecting" && status.postNs >= SWEEP_NS) {
      if (!isOn(status)) this.#showWindow(status, null);
    } else if (last && BigInt(last.trigNs) !== this.#passedOverNs) {
      if (!isOn(last)) this.#showWindow(last, last);
    } else if (shown.capture && !shown.hasOnlyShots && !this.capture && status.state === "idle") {
      // It was stopped part way, so what has come is an ordinary held view.
      this.shared.jump({ capture: null });
      this.shared.stoppedAt = shown.capture;
    }
  }

  /** Whoever arms a trigger wants the next capture, and not one that was taken before. @param {Message} [after] */
  showCaptures(after) {
    [this.showsCaptures, this.isPaused, this.#passedOverNs] = [true, false, BigInt(after?.trigNs ?? 0)];
  }

  /** The shared axis gives up the hub's capture, and is live. Panes that are paused by themselves stay so. */
  leaveCapture() {
    const { capture, hasOnlyShots } = this.shared.timeline;
    if (!capture || hasOnlyShots) return;
    this.isPaused = false;
    this.#resume();
  }

  /** @param {Message} window A capture's description. */
  showOnlyShots(window) {
    this.showsCaptures = this.isPaused = false;
    this.own.clear();
    this.#showWindow(window, null);
    this.shared.jump({ hasOnlyShots: true });
  }

  /** Anywhere in the history, from which no new capture takes the view away. @param {Range} range */
  lookAt(range) {
    [this.showsCaptures, this.capture] = [false, null];
    if (this.shared.timeline.capture) this.shared.jump({ capture: null, hasOnlyShots: false });
    if (!this.shared.hasTime) this.shared.follow(range.stopNs, 1);
    this.shared.fit(range);
  }

  goLive() {
    this.showsCaptures = this.isPaused = false;
    this.own.clear();
    this.#resume();
  }

  /** @param {Pane} pane */
  back(pane) {
    this.of(pane).back();
    this.isPaused &&= !this.shared.timeline.isLive;
  }

  togglePause() {
    const { capture, hasOnlyShots } = this.shared.timeline;
    this.isPaused = !this.isPaused && this.shared.hasTime;
    if (this.isPaused) this.shared.move({ isLive: false });
    else if (!(hasOnlyShots || (capture && this.showsCaptures))) this.#resume();
  }

  /** @param {Pane} pane */
  togglePanePause(pane) {
    if (this.own.delete(pane) || !this.shared.hasTime) return;
    const own = new Navigator();
    own.jump({ ...this.shared.timeline, isLive: false });
    own.stoppedAt = this.shared.stoppedAt ?? this.shared.range;
    this.own.set(pane, own);
  }

  /** What the hub should keep for the views that no longer follow. @param {boolean} hasHistory */
  rangesToHold(hasHistory) {
    const mostNs = (hasHistory ? 60 : 600) * SECOND_NS;
    /** @type {Range[]} */
    const ranges = [];
    for (const navigator of [this.shared, ...this.own.values()]) {
      const { isLive, capture, hasOnlyShots } = navigator.timeline;
      // The hub holds the last capture by itself.
      const isKept = capture && navigator === this.shared && this.showsCaptures && !this.isPaused;
      if (isLive || isKept || hasOnlyShots) continue;
      // A history has whatever the view has been moved to since.
      for (const view of [capture, navigator.stoppedAt, hasHistory ? null : navigator.range]) {
        if (!view) continue;
        const { stopNs } = view;
        const startNs = stopNs - toBig(clamp(Number(stopNs - view.startNs), CONTEXT_NS, mostNs));
        const isCovered = ranges.some((each) => each.startNs <= view.startNs && stopNs <= each.stopNs);
        if (!isCovered) ranges.push(view === capture ? view : { startNs, stopNs });
      }
    }
    return ranges;
  }

  #resume() {
    const live = { isLive: true, spanNs: this.shared.liveSpanNs, capture: null, hasOnlyShots: false };
    this.capture = null;
    if (this.shared.timeline.capture) this.shared.jump(live);
    else if (!this.shared.timeline.isLive) {
      this.shared.remember();
      this.shared.move(live);
    }
  }

  /** @param {Message} window @param {Message | null} whole */
  #showWindow({ trigNs, preNs, postNs }, whole) {
    const originNs = BigInt(trigNs);
    const capture = { startNs: originNs - BigInt(preNs), stopNs: originNs + BigInt(postNs) };
    this.shared.jump({ ...fitted(capture), originNs, capture, hasOnlyShots: false });
    this.capture = whole;
  }
}
