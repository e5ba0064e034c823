/** The shots that are drawn over a capture, or alone, with their trigger instants at 0. A recording is drawn alone. */

import { Catalogue } from "../model/catalogue.js";
import { Refusal } from "../model/refusal.js";
import { MAX_SHOTS } from "../model/session.js";
import { wholeExtent } from "../model/times.js";
import { isRecording, RECORDING_PREFIX } from "./recorder.js";

/** @import { App } from "../app.js" */
/** @import { Message } from "./connection.js" */

/**
 * @typedef {object} Overlay
 * @property {string} name
 * @property {number} id Never used again by this page. A name may be too long for the id of a subscription.
 * @property {Message} capture
 * @property {bigint} trigNs
 * @property {Catalogue} catalogue With the calibration that it was kept with.
 * @property {number} colourNumber
 */

/** The shots, or the one recording, that the user has opened, each with its own signals and calibration. */
export class Overlays {
  /** @type {Overlay[]} */
  loaded = [];
  #lastId = 0;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
  }

  /** Of the recording that is open, or else empty. */
  get recordingName() {
    return this.loaded.find(isRecording)?.name.slice(RECORDING_PREFIX.length) ?? "";
  }

  /** @param {string} name */
  find(name) {
    return this.loaded.find((each) => each.name === name);
  }

  /** @param {string} name */
  async load(name) {
    const { connection } = this.app;
    const { signals, cal } = await connection.ask("describe", { shot: name });
    const capture = await this.#windowOf(name);
    if (this.find(name)) return;
    if (this.loaded.length >= MAX_SHOTS) throw new Refusal(`at most ${MAX_SHOTS} shots can be overlaid`);
    let colourNumber = 0;
    while (this.loaded.some((each) => each.colourNumber === colourNumber)) colourNumber++;
    const catalogue = new Catalogue(signals, cal);
    this.loaded.push({
      name,
      id: ++this.#lastId,
      capture,
      trigNs: BigInt(capture.trigNs),
      catalogue,
      colourNumber,
    });
    this.app.changed();
  }

  /** Beside the capture on screen, if there is one. @param {string} name */
  async add(name) {
    await this.load(name);
    this.remove(isRecording);
    const { capture, hasOnlyShots } = this.app.navigation.shared.timeline;
    if (!capture || hasOnlyShots) this.showAlone();
  }

  /** @param {string} name */
  async open(name) {
    await this.load(name);
    this.loaded = this.loaded.filter((each) => each.name === name);
    this.showAlone();
  }

  /** Over a window that holds them all. */
  showAlone() {
    if (!this.loaded.length) return;
    const longest = (/** @type {string} */ side) =>
      Math.max(...this.loaded.map((each) => each.capture[side]));
    const { trigNs } = this.loaded[0];
    this.app.navigation.showOnlyShots({ trigNs, preNs: longest("preNs"), postNs: longest("postNs") });
    this.app.changed();
  }

  /** @param {(overlay: Overlay) => boolean} isGone */
  remove(isGone) {
    if (!this.loaded.some(isGone)) return;
    const { navigation } = this.app;
    this.loaded = this.loaded.filter((each) => !isGone(each));
    if (!this.loaded.length && navigation.shared.timeline.hasOnlyShots) navigation.goLive();
    this.app.changed();
  }

  /** A recording counts from its first sample. @param {string} name @returns {Promise<Message>} */
  async #windowOf(name) {
    const { connection } = this.app;
    if (!isRecording({ name })) return (await connection.ask("listShots", { shot: name })).shots[0].capture;
    const extent = wholeExtent(await connection.ask("getExtent", { shot: name }));
    if (!extent) throw new Refusal("that recording has no samples");
    return { trigNs: extent.startNs, preNs: 0, postNs: Number(extent.stopNs - extent.startNs) };
  }
}
