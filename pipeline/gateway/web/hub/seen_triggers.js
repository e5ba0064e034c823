/**
 * The triggers that this browser has seen set since the hub started. If such a trigger is gone, someone removed it.
 * Any other may have been lost in a restart.
 */

import { namesAfter, recall, remember } from "./storage.js";

const PREFIX = "seenTrigger.";

/** @param {string} runId The hub's. @param {string} name */
export function hasSeenTrigger(runId, name) {
  return recall(PREFIX + name) === runId;
}

/** @param {string} runId @param {string} name */
export function noteSeenTrigger(runId, name) {
  if (hasSeenTrigger(runId, name)) return;
  for (const other of namesAfter(PREFIX)) if (!hasSeenTrigger(runId, other)) forgetSeenTrigger(other);
  remember(PREFIX + name, runId);
}

/** @param {string} name */
export function forgetSeenTrigger(name) {
  remember(PREFIX + name, null);
}
