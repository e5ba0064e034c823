/** The token that lets this page change the hub. It is never left in the address. */

import { recall, remember } from "./storage.js";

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
  return recall("token", "sessionStorage") ?? recall("token") ?? "";
}

/** @param {string} token @param {boolean} outlivesTab */
export function keepToken(token, outlivesTab) {
  remember("token", token || null, "sessionStorage");
  if (outlivesTab || !token) remember("token", token || null);
}

/** Any other that is kept stays. @param {string} token */
export function forgetToken(token) {
  for (const place of /** @type {const} */ (["sessionStorage", "localStorage"]))
    if (recall("token", place) === token) remember("token", null, place);
}

/**
 * The gateway's address, which a proxy may have put beneath a folder.
 * @param {string} path @param {string} token
 */
export function gatewayUrl(path, token) {
  const url = new URL(`./${path}`, location.href);
  if (token) url.searchParams.set("token", token);
  return url;
}

/**
 * A browser is told nothing of a refused WebSocket, so the same is asked in plain HTTP.
 * @param {string} token
 * @returns {Promise<"wrongToken" | "answers" | "silent">}
 */
export async function probe(token) {
  try {
    const reply = await fetch(gatewayUrl("healthz", token), { signal: AbortSignal.timeout(5000) });
    if (reply.status === 401) return "wrongToken";
    await reply.json(); // A proxy answers for a gateway that is away, but not in JSON.
    return "answers";
  } catch {
    return "silent";
  }
}
