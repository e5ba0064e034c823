/** What the browser keeps for this gateway. It may be forbidden to keep anything, or be full. */

const PREFIX = "streamhub.";

/** @typedef {"localStorage" | "sessionStorage"} Place */

/** @param {string} name @param {Place} [place] */
export function recall(name, place = "localStorage") {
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
export function remember(name, text, place = "localStorage") {
  try {
    if (text === null) window[place].removeItem(PREFIX + name);
    else window[place].setItem(PREFIX + name, text);
    return true;
  } catch {
    return false;
  }
}

/** The rest of each name in `localStorage` that begins so. @param {string} start */
export function namesAfter(start) {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX + start));
    return names.map((name) => name.slice((PREFIX + start).length));
  } catch {
    return [];
  }
}
