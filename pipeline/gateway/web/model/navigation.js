/** Where in time each pane looks: live, paused, on a capture or in the history, and the way back. */

import { clamp } from "./scale.js";
import { covers, SECOND_NS, toBig } from "./times.js";

/** @import { Message } from "../hub/connection.js" */
/** @import { Range } from "../hub/wire.js" */
/** @import { Pane } from "./layout.js" */

export const DEFAULT_SPAN_NS = 10 * SECOND_NS;
/** @type {[number, number]} */
export const SPAN_RANGE_NS = [100, 366 * 86400 * SECOND_NS];
/** The gateway's limit for a window that rolls. */
export const MAX_LIVE_SPAN_NS = 600 * SECOND_NS;
export const ZOOM_PER_NOTCH = 1.4;
/** Zooming in to the right of this is zooming in on the present, so the view stays live. */
const LIVE_EDGE_SHARE = 0.95;
const REMEMBERED_VIEWS = 100;
/** Of those, the hub is asked to keep the samples of so many. */
const KEPT_VIEWS = 4;
const LATEST_NS = 9n * 10n ** 18n;
/** A shorter post-window is over too soon to watch, and would only make the last capture flicker. */
const SWEEP_NS = 0.25 * SECOND_NS;
/** So much is kept of a view that stops, however short it is, since one zooms out as well as in. */
const CONTEXT_NS = SECOND_NS;
/** Picks each run up to where a later one starts, as a capture that is still being collected has them. */
const NEWEST_RUNS = "@~";

/**
 * @typedef {object} Timeline
 * @property {boolean} isLive
 * @property {number} spanNs
 * @property {bigint} stopNs
 * @property {bigint} originNs The axis's zero: the right edge as it was when last live, or a capture's trigger.
 * @property {Range | null} capture The window of the capture on screen.
 * @property {boolean} hasOnlyShots Whether that is the window of overlaid shots, with nothing of the hub's.
 */

/**
 * The shared axis as it was at one moment.
 * @typedef {{ timeAxis: TimeAxis, isPaused: boolean, showsCaptures: boolean, capture: Message | null }} SharedView
 */

/** One time axis, with the views that it had before, for Back. Its span always stays within the limits. */
export class TimeAxis {
  /** @type {Timeline} */
  timeline = {
    isLive: true,
    spanNs: DEFAULT_SPAN_NS,
    stopNs: 0n,
    originNs: 0n,
    capture: null,
    hasOnlyShots: false,
  };
  liveSpanNs = DEFAULT_SPAN_NS;
  /** What was on screen when it stopped following. @type {Range | null} */
  stoppedAt = null;
  /** @type {{ timeline: Timeline, stoppedAt: Range | null }[]} */
  #earlier = [];

  /** @returns {Range} */
  get range() {
    return rangeShownBy(this.timeline);
  }

  /** Those of the last few stopped views that Back leads to, the nearest first. */
  get earlierRanges() {
    const stopped = this.#earlier.filter(({ timeline }) => !timeline.isLive && !this.showsAs(timeline));
    const nearest = stopped.slice(-KEPT_VIEWS).reverse();
    return nearest.flatMap(({ timeline, stoppedAt }) => [
      rangeShownBy(timeline),
      ...(stoppedAt ? [stoppedAt] : []),
    ]);
  }

  /** Until a sample has come there is no time to hold, and the view would stay in 1970. */
  get hasTime() {
    return this.timeline.originNs !== 0n;
  }

  get canGoBack() {
    return this.#earlier.some(({ timeline }) => !this.showsAs(timeline));
  }

  /** @param {number} share Of the width. */
  timeAt(share) {
    return this.range.startNs + toBig(share * this.timeline.spanNs);
  }

  /** @param {bigint} timeNs */
  shareOf(timeNs) {
    return Number(timeNs - this.range.startNs) / this.timeline.spanNs;
  }

  /** Call as a gesture begins. */
  remember() {
    const { timeline, stoppedAt } = this;
    const others = this.#earlier.slice(-REMEMBERED_VIEWS);
    if (others.length && this.showsAs(others[others.length - 1].timeline)) others.pop();
    this.#earlier = [...others, { timeline, stoppedAt }];
  }

  back() {
    const at = this.#earlier.findLastIndex(({ timeline }) => !this.showsAs(timeline));
    if (at < 0) return;
    const [{ timeline, stoppedAt }] = this.#earlier.splice(at);
    this.move(timeline);
    this.stoppedAt = stoppedAt;
  }

  copy() {
    const { timeline, liveSpanNs, stoppedAt } = this;
    const copy = Object.assign(new TimeAxis(), { timeline, liveSpanNs, stoppedAt });
    copy.#earlier = [...this.#earlier];
    return copy;
  }

  /** To other samples altogether, from which there is no way back. @param {Partial<Timeline>} changes */
  jump(changes) {
    this.#earlier = [];
    this.timeline = { ...this.timeline, ...changes };
    this.stoppedAt = null;
  }

  /** @param {Partial<Timeline>} changes */
  move(changes) {
    const next = { ...this.timeline, ...changes };
    if (!next.isLive && (!next.originNs || next.stopNs < 0n || next.stopNs > LATEST_NS)) return;
    next.spanNs = allowedSpanNs(next.spanNs, next.isLive);
    if (next.isLive) [this.liveSpanNs, this.stoppedAt] = [next.spanNs, null];
    else if (this.timeline.isLive) this.stoppedAt = this.range;
    this.timeline = next;
  }

  /**
   * Scrolls by whole pixels, so that a sample keeps its neighbours in a column and nothing shimmers.
   * @param {bigint} edgeNs @param {number} widthPx
   */
  follow(edgeNs, widthPx) {
    if (!this.timeline.isLive) return;
    const [span, width] = [toBig(this.timeline.spanNs), BigInt(widthPx)];
    const stopNs = (((edgeNs * width + span - 1n) / span) * span + width - 1n) / width;
    this.timeline = { ...this.timeline, stopNs, originNs: stopNs };
  }

  /**
   * Multiplies the span. Zooming in on a place in the past holds the view, or it would run off.
   * @param {number} factor @param {number} [share] Where the pointer is.
   */
  zoom(factor, share) {
    if (share !== undefined && factor < 1 && share < LIVE_EDGE_SHARE) this.move({ isLive: false });
    const { isLive } = this.timeline;
    const spanNs = allowedSpanNs(this.timeline.spanNs * factor, isLive);
    const anchor = clamp(share ?? 0.5, 0, 1);
    this.move(isLive ? { spanNs } : { spanNs, stopNs: this.timeAt(anchor) + toBig((1 - anchor) * spanNs) });
  }

  /** Later, by this share of the span. @param {number} share */
  pan(share) {
    this.move({ isLive: false, stopNs: this.timeline.stopNs + toBig(share * this.timeline.spanNs) });
  }

  /** @param {Range} range */
  fit(range) {
    this.move(fitted(range));
  }

  /** A live view stays the same view as it scrolls. @param {Timeline} other */
  showsAs(other) {
    const { isLive, spanNs, stopNs, hasOnlyShots } = this.timeline;
    if (other.hasOnlyShots !== hasOnlyShots) return false;
    return other.isLive === isLive && other.spanNs === spanNs && (isLive || other.stopNs === stopNs);
  }
}

/**
 * Gives each pane its time axis: the shared one, or one of its own while the pane is paused by itself.
 *
 * It also turns the shared axis to each new capture, lets Back restore pauses that were ended, and says which
 * ranges the hub must hold for all that.
 */
export class Navigation {
  shared = new TimeAxis();
  /** @type {Map<Pane, TimeAxis>} */
  own = new Map();
  isPaused = false;
  /** Only this page's user turns it on, so nobody else's capture takes the view. */
  showsCaptures = false;
  /** The description of the capture on the shared axis, once it is complete. @type {Message | null} */
  capture = null;
  #skippedTrigNs = 0n;
  /**
   * The pauses that were ended last, which Back restores, and the shared view before and after that.
   * @type {{ own: Map<Pane, TimeAxis>, before: SharedView, after: Timeline } | null}
   */
  #ended = null;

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
    } else if (last && BigInt(last.trigNs) !== this.#skippedTrigNs) {
      if (!isOn(last)) this.#showWindow(last, last);
    } else if (shown.capture && !shown.hasOnlyShots && !this.capture && status.state === "idle") {
      // It was stopped part way, so what has come is an ordinary held view.
      this.shared.jump({ capture: null });
      this.shared.stoppedAt = shown.capture;
    }
  }

  /** Whoever arms a trigger wants the next capture, and not one that was taken before. @param {Message} [after] */
  showCaptures(after) {
    [this.showsCaptures, this.isPaused, this.#skippedTrigNs] = [true, false, BigInt(after?.trigNs ?? 0)];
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
    const [own, before, left] = [new Map(this.own), this.#sharedView(), this.shared.timeline];
    this.showsCaptures = this.isPaused = false;
    this.own.clear();
    this.#showWindow(window, null);
    this.shared.jump({ hasOnlyShots: true });
    this.#noteEnded(own, before, before.isPaused || !(left.isLive || left.capture));
  }

  /** Anywhere in the history, from which no new capture takes the view away. @param {Range} range */
  lookAt(range) {
    [this.showsCaptures, this.capture] = [false, null];
    if (this.shared.timeline.capture) this.shared.jump({ capture: null, hasOnlyShots: false });
    if (!this.shared.hasTime) this.shared.follow(range.stopNs, 1);
    this.shared.fit(range);
  }

  /** Stops at a place that a link gives. @param {Partial<Timeline>} timeline @param {Pane} [pane] It gets an axis of its own. */
  stopAt(timeline, pane) {
    const timeAxis = pane ? new TimeAxis() : this.shared;
    timeAxis.jump({ ...timeline, isLive: false });
    timeAxis.stoppedAt = timeAxis.range;
    if (pane) this.own.set(pane, timeAxis);
  }

  /** Ends every pause. */
  goLive() {
    this.#endPauses([...this.own.keys()], true);
  }

  /** Ends what stops this pane, and no other pane's own pause. @param {Pane} pane */
  resume(pane) {
    if (this.own.has(pane)) this.#endPauses([pane], false);
    else this.#endPauses([], true);
  }

  /** @param {Pane} pane */
  canGoBack(pane) {
    return this.#undoes(pane) || this.of(pane).canGoBack;
  }

  /** @param {Pane} pane */
  back(pane) {
    const ended = this.#undoes(pane) && this.#ended;
    if (ended) {
      for (const [each, timeAxis] of ended.own) if (!this.own.has(each)) this.own.set(each, timeAxis);
      const { timeAxis, isPaused, showsCaptures, capture } = ended.before;
      if (!this.shared.showsAs(timeAxis.timeline) && !timeAxis.timeline.hasOnlyShots) {
        [this.shared, this.capture] = [timeAxis, capture];
        this.showsCaptures = showsCaptures && timeAxis.timeline.capture !== null;
      }
      this.isPaused ||= isPaused;
      this.#ended = null;
    } else this.of(pane).back();
    this.isPaused &&= !this.shared.timeline.isLive;
  }

  togglePause() {
    const { capture, hasOnlyShots } = this.shared.timeline;
    if (!this.isPaused) {
      this.isPaused = this.shared.hasTime;
      this.shared.move({ isLive: false });
    } else if (hasOnlyShots || (capture && this.showsCaptures)) this.isPaused = false;
    else {
      const { showsCaptures } = this;
      this.#endPauses([], true);
      this.showsCaptures = showsCaptures;
    }
  }

  /** @param {Pane} pane */
  togglePanePause(pane) {
    if (this.own.has(pane)) this.resume(pane);
    else if (this.shared.hasTime) {
      const own = new TimeAxis();
      own.jump({ ...this.shared.timeline, isLive: false });
      own.stoppedAt = this.shared.stoppedAt ?? this.shared.range;
      this.own.set(pane, own);
    }
  }

  /** What the hub must keep for a pane: what was on screen when it stopped, and what is now. @param {Pane} pane */
  rangesToHold(pane) {
    const timeAxis = this.of(pane);
    const { isLive, capture, hasOnlyShots } = timeAxis.timeline;
    if (isLive || hasOnlyShots) return [];
    const ranges = notCovered([capture, timeAxis.stoppedAt, timeAxis.range], []);
    return this.#followsCaptures(timeAxis) ? ranges.filter((range) => range !== capture) : ranges;
  }

  /** What it should keep too while it has room: where zooming out, or Back, would lead. @param {Pane} pane */
  spareRanges(pane) {
    const timeAxis = this.of(pane);
    const { isLive, hasOnlyShots } = timeAxis.timeline;
    if (hasOnlyShots) return notCovered(this.#endedRanges(pane), []);
    if (this.#followsCaptures(timeAxis)) return [];
    const [held, { range, stoppedAt }] = [this.rangesToHold(pane), timeAxis];
    const context = stoppedAt && { startNs: stoppedAt.stopNs - toBig(CONTEXT_NS), stopNs: stoppedAt.stopNs };
    const others = [context, ...this.#endedRanges(pane), ...timeAxis.earlierRanges];
    // The hub may have room for a part of a range that is too large.
    const isZoomedIn = !isLive && !held.some((each) => covers(range, each));
    return [...(isZoomedIn ? [range] : []), ...notCovered(others, held)];
  }

  /** Those of the pane's pause that Back would restore. @param {Pane} pane */
  #endedRanges(pane) {
    const ended = this.#ended?.own.get(pane) ?? this.#ended?.before.timeAxis;
    if (!ended || ended.timeline.isLive || ended.timeline.hasOnlyShots) return [];
    return [ended.timeline.capture, ended.stoppedAt, ended.range];
  }

  /** The hub holds the last capture by itself. @param {TimeAxis} timeAxis */
  #followsCaptures(timeAxis) {
    return timeAxis === this.shared && timeAxis.timeline.capture && this.showsCaptures && !this.isPaused;
  }

  /** Whether Back in this pane would restore the pauses that were ended. @param {Pane} pane */
  #undoes(pane) {
    return this.#ended !== null && !this.own.has(pane) && this.shared.showsAs(this.#ended.after);
  }

  /** @param {Pane[]} panes Each has an axis of its own. @param {boolean} endsShared */
  #endPauses(panes, endsShared) {
    const [own, before] = [new Map(panes.map((pane) => [pane, this.of(pane)])), this.#sharedView()];
    for (const pane of panes) this.own.delete(pane);
    if (endsShared) {
      this.showsCaptures = this.isPaused = false;
      this.#resume();
    }
    this.#noteEnded(own, before, before.isPaused);
  }

  /** @returns {SharedView} */
  #sharedView() {
    const { isPaused, showsCaptures, capture } = this;
    return { timeAxis: this.shared.copy(), isPaused, showsCaptures, capture };
  }

  /** @param {Map<Pane, TimeAxis>} own @param {SharedView} before @param {boolean} wasStopped */
  #noteEnded(own, before, wasStopped) {
    const [left, after] = [before.timeAxis.timeline, this.shared.timeline];
    const hasMoved = !this.shared.showsAs(left);
    // Shots are safe on disk. Back is for the pause before them.
    if (left.hasOnlyShots && this.#ended) this.#ended = { ...this.#ended, after };
    else if (own.size || (wasStopped && hasMoved && !left.hasOnlyShots)) this.#ended = { own, before, after };
    else if (hasMoved) this.#ended = null;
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

/** @param {Timeline} timeline @returns {Range} */
function rangeShownBy({ stopNs, spanNs }) {
  return { startNs: stopNs - toBig(spanNs), stopNs };
}

/** A range that is too short, such as one sample's, is put in the middle. @param {Range} range */
function fitted({ startNs, stopNs }) {
  const spanNs = allowedSpanNs(Number(stopNs - startNs), false);
  return {
    isLive: false,
    spanNs,
    stopNs: stopNs + toBig(Math.max(spanNs - Number(stopNs - startNs), 0) / 2),
  };
}

/** @param {number} spanNs @param {boolean} isLive */
function allowedSpanNs(spanNs, isLive) {
  return Math.round(clamp(spanNs, SPAN_RANGE_NS[0], isLive ? MAX_LIVE_SPAN_NS : SPAN_RANGE_NS[1]));
}

/** Those that lie in none before them, nor in any of `known`. @param {(Range | null | undefined)[]} ranges @param {Range[]} known */
function notCovered(ranges, known) {
  const all = [...known];
  for (const range of ranges) if (range && !all.some((each) => covers(each, range))) all.push(range);
  return all.slice(known.length);
}
