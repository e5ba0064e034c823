/** Whether what the page shows is fresh. The desktop's model/health.py has the same rules. */

/** @import { App } from "../app.js" */

/**
 * `connected` only while a source's samples are known to arrive; else `idle`, `unknown` or its state.
 * @param {App} app @param {string} sourceId @returns {string}
 */
export function conditionOf({ connection, directory }, sourceId) {
  const state = directory.sources.find(({ id }) => id === sourceId)?.state;
  const doubt = directory.stats[sourceId]?.doubt;
  if (!state || !connection.isOpen || connection.silence || doubt === "unknown") return "unknown";
  return (state === "connected" && doubt) || state; // A change of state comes before the statistics do.
}

/**
 * What to call a view that follows the newest samples, and whether every source in it is sending.
 * @param {App} app
 */
export function liveness(app) {
  const { connection, directory, layout } = app;
  if (!connection.isAnswering) return { text: "NOT CONNECTED", isFresh: false };
  if (connection.silence) return { text: "DELAYED", isFresh: false };
  const plots = layout.panes.flatMap((pane) => pane.plots);
  const shown = new Set(plots.flatMap(({ key }) => directory.catalogue.find(key)?.info.sourceId ?? []));
  const conditions = [...(shown.size ? shown : directory.sources.map(({ id }) => id))].map((id) =>
    conditionOf(app, id),
  );
  if (conditions.every((each) => each === "connecting" || each === "disconnected"))
    return { text: "NO DATA", isFresh: false };
  return { text: "LIVE", isFresh: conditions.every((each) => each === "connected") };
}
