/**
 * The layouts that the browser keeps, as the text of model/session.js: each tab's own, the one that a new tab starts
 * with, those that the user has named, and backups. Each has its own key, so two tabs never write one list.
 */

import { namesAfter, recall, remember } from "./storage.js";

const [LAYOUT, CLAIM, NAMED, BACKUP] = ["layout", "layoutClaim", "namedLayout.", "layoutBackup."];
const MAX_BACKUPS = 8;
/** A claim lapses if its tab crashes. A hidden tab's timers may run only once a minute. */
const CLAIM_MS = 90_000;
const RENEWAL_MS = 15_000;

/** @typedef {{ key: string, text: string }} Saved */

/** @returns {(Saved & { name: string })[]} */
export function namedLayouts() {
  const names = namesAfter(NAMED).sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  return names.map((name) => ({ name, ...saved(NAMED + name) }));
}

/** Returns whether it was kept. @param {string} name @param {string} text */
export function saveNamed(name, text) {
  return remember(NAMED + name, text);
}

/** Newest first. @returns {(Saved & { timeMs: number })[]} */
export function backups() {
  const timesMs = namesAfter(BACKUP).map(Number).filter(Number.isSafeInteger);
  return timesMs.sort((a, b) => b - a).map((timeMs) => ({ timeMs, ...saved(BACKUP + timeMs) }));
}

/** @param {Saved} layout */
export function deleteSaved({ key }) {
  remember(key, null);
}

/**
 * This tab's layout, which outlives a reload. The first tab to open claims the layout that new tabs start with. Any
 * other writes a backup in place of that, and whoever takes the claim over makes a backup of what was there.
 */
export class TabLayout {
  #id = String(Math.random());
  /** The key of the backup that follows this tab's changes. */
  #backup = "";

  constructor() {
    // Web Locks would do this, but a page that came over plain http has none.
    setInterval(() => this.isFirst && this.#claim(), RENEWAL_MS);
    addEventListener("pagehide", () => this.isFirst && remember(CLAIM, null));
    addEventListener("pageshow", (event) => event.persisted && this.open());
  }

  get isFirst() {
    return recall(CLAIM)?.split(" ")[0] === this.#id;
  }

  /** The tab's own layout, or else the one that a new tab starts with. */
  open() {
    const text = recall(LAYOUT, "sessionStorage") ?? recall(LAYOUT);
    if (text === recall(LAYOUT) && !this.#isClaimedElsewhere) this.#claim();
    return text;
  }

  /** Keeps it across a reload, whatever other tabs do. @param {string | null} text */
  keepInTab(text) {
    remember(LAYOUT, text, "sessionStorage");
  }

  /** Returns whether it was kept. @param {string | null} text Null lets the page choose. */
  save(text) {
    this.keepInTab(text);
    if (this.isFirst) return remember(LAYOUT, text);
    if (!this.#isClaimedElsewhere) return this.takeOver(text);
    this.#dropBackup();
    this.#backup = backUp(text);
    return true;
  }

  /** New tabs start with this from now on. Returns whether it was kept. @param {string | null} text */
  takeOver(text) {
    this.keepInTab(text);
    this.#dropBackup();
    if (recall(LAYOUT) !== text) backUp(recall(LAYOUT));
    this.#claim();
    return remember(LAYOUT, text);
  }

  get #isClaimedElsewhere() {
    const claimedMs = Number(recall(CLAIM)?.split(" ")[1]);
    return !this.isFirst && Math.abs(Date.now() - claimedMs) < CLAIM_MS;
  }

  #claim() {
    remember(CLAIM, `${this.#id} ${Date.now()}`);
  }

  #dropBackup() {
    if (this.#backup) remember(this.#backup, null);
    this.#backup = "";
  }
}

/** Returns the key of the new backup, if one was needed. @param {string | null} text */
function backUp(text) {
  const earlier = backups();
  if (text === null || earlier.some((each) => each.text === text)) return "";
  for (const oldest of earlier.slice(MAX_BACKUPS - 1)) deleteSaved(oldest);
  const key = BACKUP + Math.max(Date.now(), (earlier[0]?.timeMs ?? 0) + 1);
  remember(key, text);
  return key;
}

/** @param {string} key */
function saved(key) {
  return { key, text: recall(key) ?? "" };
}
