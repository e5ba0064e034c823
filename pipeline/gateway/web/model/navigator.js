/** One time axis, with the views that it had before. */

import { clamp } from "./scale.js";
import { SECOND_NS, toBig } from "./times.js";

/** @import { Range } from "../hub/frames.js" */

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

/**
 * @typedef {object} Timeline
 * @property {boolean} isLive
 * @property {number} spanNs
 * @property {bigint} stopNs
 * @property {bigint} originNs The axis's zero: the right edge as it was when last live, or a capture's trigger.
 * @property {Range | null} capture The window of the capture on screen.
 * @property {boolean} hasOnlyShots Whether that is the window of overlaid shots, with nothing of the hub's.
 */

export class Navigator {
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
    const copy = Object.assign(new Navigator(), { timeline, liveSpanNs, stoppedAt });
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
    const [spanNs, anchor] = [
      allowedSpanNs(this.timeline.spanNs * factor, isLive),
      clamp(share ?? 0.5, 0, 1),
    ];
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

/** @param {Timeline} timeline @returns {Range} */
function rangeShownBy({ stopNs, spanNs }) {
  return { startNs: stopNs - toBig(spanNs), stopNs };
}

/** A range that is too short, such as one sample's, is put in the middle. @param {Range} range */
export function fitted({ startNs, stopNs }) {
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
