/**
 * What the browser keeps for this gateway: the token, layouts, and the triggers that it has seen.
 *
 * The browser may be full, or forbidden to keep anything, so nothing here throws. A layout is kept as the
 * text of model/session.js.
 */

const PREFIX = "streamhub.";
/** Each layout has a key of its own, so that two tabs never write one list. */
const [LAYOUT, OWNER, NAMED, BACKUP] = ["layout", "layoutClaim", "namedLayout.", "layoutBackup."];
const MAX_BACKUPS = 8;
/** Ownership lapses if its tab crashes. A hidden tab's timers may run only once a minute. */
const OWNERSHIP_MS = 90_000;
const RENEWAL_MS = 15_000;
const SEEN_TRIGGER = "seenTrigger.";

/** @typedef {"localStorage" | "sessionStorage"} Place */

/** @typedef {{ key: string, text: string }} Saved */

/** @param {string} name @param {Place} [place] */
export function readStored(name, place = "localStorage") {
  try {
    return window[place].getItem(PREFIX + name);
  } catch {
    return null;
  }
}

/**
 * Returns whether it was kept. Null forgets it.
 * @param {string} name @param {string | null} text @param {Place} [place]
 */
export function store(name, text, place = "localStorage") {
  try {
    if (text === null) window[place].removeItem(PREFIX + name);
    else window[place].setItem(PREFIX + name, text);
    return true;
  } catch {
    return false;
  }
}

/** The rest of each name in `localStorage` that begins so. @param {string} start */
function storedNames(start) {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX + start));
    return names.map((name) => name.slice((PREFIX + start).length));
  } catch {
    return [];
  }
}

/** One that was typed into the address is taken out of it, and out of the tab's history. */
export function takeLinkedToken() {
  const url = new URL(location.href);
  const fragment = new URLSearchParams(url.hash.slice(1));
  const given = url.searchParams.get("token") ?? fragment.get("token");
  if (given !== null) {
    url.searchParams.delete("token");
    fragment.delete("token");
    url.hash = String(fragment);
    history.replaceState(null, "", url);
  }
  return given ?? "";
}

/** A link's token is kept only once the hub has taken it, so that an old link displaces nothing. */
export function findToken() {
  return takeLinkedToken() || keptToken();
}

export function keptToken() {
  return readStored("token", "sessionStorage") ?? readStored("token") ?? "";
}

/** @param {string} token @param {boolean} outlivesTab */
export function keepToken(token, outlivesTab) {
  store("token", token || null, "sessionStorage");
  if (outlivesTab || !token) store("token", token || null);
}

/** Any other that is kept stays. @param {string} token */
export function forgetToken(token) {
  for (const place of /** @type {const} */ (["sessionStorage", "localStorage"]))
    if (readStored("token", place) === token) store("token", null, place);
}

/** @returns {(Saved & { name: string })[]} */
export function namedLayouts() {
  const names = storedNames(NAMED).sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  return names.map((name) => ({ name, ...saved(NAMED + name) }));
}

/** Returns whether it was kept. @param {string} name @param {string} text */
export function saveNamed(name, text) {
  return store(NAMED + name, text);
}

/** Newest first. @returns {(Saved & { timeMs: number })[]} */
export function backups() {
  const timesMs = storedNames(BACKUP).map(Number).filter(Number.isSafeInteger);
  return timesMs.sort((a, b) => b - a).map((timeMs) => ({ timeMs, ...saved(BACKUP + timeMs) }));
}

/** @param {Saved} layout */
export function deleteSaved({ key }) {
  store(key, null);
}

/**
 * This tab's layout, which outlives a reload. The first tab to open owns the layout that new tabs start with. Any
 * other writes a backup in place of that, and whoever takes it over makes a backup of what was there.
 */
export class TabLayout {
  #id = String(Math.random());
  /** The key of the backup that follows this tab's changes. */
  #backup = "";

  constructor() {
    // Web Locks would do this, but a page that came over plain http has none.
    setInterval(() => this.isFirst && this.#becomeOwner(), RENEWAL_MS);
    addEventListener("pagehide", () => this.isFirst && store(OWNER, null));
    addEventListener("pageshow", (event) => event.persisted && this.open());
  }

  get isFirst() {
    return readStored(OWNER)?.split(" ")[0] === this.#id;
  }

  /** The tab's own layout, or else the one that a new tab starts with. */
  open() {
    const text = readStored(LAYOUT, "sessionStorage") ?? readStored(LAYOUT);
    if (text === readStored(LAYOUT) && !this.#isOwnedElsewhere) this.#becomeOwner();
    return text;
  }

  /** Keeps it across a reload, whatever other tabs do. @param {string | null} text */
  keepInTab(text) {
    store(LAYOUT, text, "sessionStorage");
  }

  /** Returns whether it was kept. @param {string | null} text Null lets the page choose. */
  save(text) {
    this.keepInTab(text);
    if (this.isFirst) return store(LAYOUT, text);
    if (!this.#isOwnedElsewhere) return this.takeOver(text);
    this.#dropBackup();
    this.#backup = backUp(text);
    return true;
  }

  /** New tabs start with this from now on. Returns whether it was kept. @param {string | null} text */
  takeOver(text) {
    this.keepInTab(text);
    this.#dropBackup();
    if (readStored(LAYOUT) !== text) backUp(readStored(LAYOUT));
    this.#becomeOwner();
    return store(LAYOUT, text);
  }

  get #isOwnedElsewhere() {
    const renewedMs = Number(readStored(OWNER)?.split(" ")[1]);
    return !this.isFirst && Math.abs(Date.now() - renewedMs) < OWNERSHIP_MS;
  }

  #becomeOwner() {
    store(OWNER, `${this.#id} ${Date.now()}`);
  }

  #dropBackup() {
    if (this.#backup) store(this.#backup, null);
    this.#backup = "";
  }
}

/** Returns the key of the new backup, if one was needed. @param {string | null} text */
function backUp(text) {
  const earlier = backups();
  if (text === null || earlier.some((each) => each.text === text)) return "";
  for (const oldest of earlier.slice(MAX_BACKUPS - 1)) deleteSaved(oldest);
  const key = BACKUP + Math.max(Date.now(), (earlier[0]?.timeMs ?? 0) + 1);
  store(key, text);
  return key;
}

/** @param {string} key */
function saved(key) {
  return { key, text: readStored(key) ?? "" };
}

/**
 * Whether this browser has seen the trigger set since the hub started. If such a trigger is gone, someone removed
 * it. Any other may have been lost in a restart.
 * @param {string} runId The hub's. @param {string} name
 */
export function hasSeenTrigger(runId, name) {
  return readStored(SEEN_TRIGGER + name) === runId;
}

/** @param {string} runId @param {string} name */
export function noteSeenTrigger(runId, name) {
  if (hasSeenTrigger(runId, name)) return;
  for (const other of storedNames(SEEN_TRIGGER)) if (!hasSeenTrigger(runId, other)) forgetSeenTrigger(other);
  store(SEEN_TRIGGER + name, runId);
}

/** @param {string} name */
export function forgetSeenTrigger(name) {
  store(SEEN_TRIGGER + name, null);
}
