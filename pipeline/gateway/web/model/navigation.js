/** Where in time each pane looks: one shared axis, and one of its own for a pane that is paused. */

import { fitted, Navigator } from "./navigator.js";
import { covers, SECOND_NS, toBig } from "./times.js";

/** @import { Message } from "../hub/connection.js" */
/** @import { Range } from "../hub/frames.js" */
/** @import { Pane } from "./layout.js" */
/** @import { Timeline } from "./navigator.js" */

/** A shorter post-window is over too soon to watch, and would only make the last capture flicker. */
const SWEEP_NS = 0.25 * SECOND_NS;
/** So much is kept of a view that stops, however short it is, since one zooms out as well as in. */
const CONTEXT_NS = SECOND_NS;

/** Picks each run up to where a later one starts, as a capture that is still being collected has them. */
const NEWEST_RUNS = "@~";

/**
 * The shared axis as it was at one moment.
 * @typedef {{ navigator: Navigator, isPaused: boolean, showsCaptures: boolean, capture: Message | null }} SharedView
 */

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
  /**
   * The pauses that were ended last, which Back restores, and the shared view before and after that.
   * @type {{ own: Map<Pane, Navigator>, before: SharedView, after: Timeline } | null}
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
    const navigator = pane ? new Navigator() : this.shared;
    navigator.jump({ ...timeline, isLive: false });
    navigator.stoppedAt = navigator.range;
    if (pane) this.own.set(pane, navigator);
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
      for (const [each, navigator] of ended.own) if (!this.own.has(each)) this.own.set(each, navigator);
      const { navigator, isPaused, showsCaptures, capture } = ended.before;
      if (!this.shared.showsAs(navigator.timeline) && !navigator.timeline.hasOnlyShots) {
        [this.shared, this.capture] = [navigator, capture];
        this.showsCaptures = showsCaptures && navigator.timeline.capture !== null;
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
      const own = new Navigator();
      own.jump({ ...this.shared.timeline, isLive: false });
      own.stoppedAt = this.shared.stoppedAt ?? this.shared.range;
      this.own.set(pane, own);
    }
  }

  /** What the hub must keep for a pane: what was on screen when it stopped, and what is now. @param {Pane} pane */
  rangesToHold(pane) {
    const navigator = this.of(pane);
    const { isLive, capture, hasOnlyShots } = navigator.timeline;
    if (isLive || hasOnlyShots) return [];
    const ranges = notCovered([capture, navigator.stoppedAt, navigator.range], []);
    return this.#followsCaptures(navigator) ? ranges.filter((range) => range !== capture) : ranges;
  }

  /** What it should keep too while it has room: where zooming out, or Back, would lead. @param {Pane} pane */
  spareRanges(pane) {
    const navigator = this.of(pane);
    const { isLive, hasOnlyShots } = navigator.timeline;
    if (hasOnlyShots) return notCovered(this.#endedRanges(pane), []);
    if (this.#followsCaptures(navigator)) return [];
    const [held, { range, stoppedAt }] = [this.rangesToHold(pane), navigator];
    const context = stoppedAt && { startNs: stoppedAt.stopNs - toBig(CONTEXT_NS), stopNs: stoppedAt.stopNs };
    const others = [context, ...this.#endedRanges(pane), ...navigator.earlierRanges];
    // The hub may have room for a part of a range that is too large.
    const isZoomedIn = !isLive && !held.some((each) => covers(range, each));
    return [...(isZoomedIn ? [range] : []), ...notCovered(others, held)];
  }

  /** Those of the pane's pause that Back would restore. @param {Pane} pane */
  #endedRanges(pane) {
    const ended = this.#ended?.own.get(pane) ?? this.#ended?.before.navigator;
    if (!ended || ended.timeline.isLive || ended.timeline.hasOnlyShots) return [];
    return [ended.timeline.capture, ended.stoppedAt, ended.range];
  }

  /** The hub holds the last capture by itself. @param {Navigator} navigator */
  #followsCaptures(navigator) {
    return navigator === this.shared && navigator.timeline.capture && this.showsCaptures && !this.isPaused;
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
    return { navigator: this.shared.copy(), isPaused, showsCaptures, capture };
  }

  /** @param {Map<Pane, Navigator>} own @param {SharedView} before @param {boolean} wasStopped */
  #noteEnded(own, before, wasStopped) {
    const [left, after] = [before.navigator.timeline, this.shared.timeline];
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

/** Those that lie in none before them, nor in any of `known`. @param {(Range | null | undefined)[]} ranges @param {Range[]} known */
function notCovered(ranges, known) {
  const all = [...known];
  for (const range of ranges) if (range && !all.some((each) => covers(each, range))) all.push(range);
  return all.slice(known.length);
}
