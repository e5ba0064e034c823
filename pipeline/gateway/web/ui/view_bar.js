/** Live, Pause, Back, Fit, the span, the grid and the cursors. */

import { durationText, SECOND_NS } from "../model/times.js";
import { byId, setPressed } from "./dom.js";
import { ChoiceField, labelled } from "./fields.js";
import { layoutMenu } from "./layout_menu.js";
import { actionButton } from "./notices.js";
import { fit, step, toggleCursors } from "./view_actions.js";

/** @import { App } from "../app.js" */

const SPANS_NS = [1e-4, 1e-3, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600].map((s) =>
  Math.round(s * SECOND_NS),
);

/** @param {App} app */
export function addViewBar(app) {
  const { navigation } = app;
  /** @param {string} text @param {string} title @param {() => unknown} act */
  const tool = (text, title, act) =>
    actionButton(
      text,
      async () => {
        await act();
        app.changed();
      },
      title,
    );
  const live = tool("Live", "Follow the newest samples (L)", () => navigation.goLive());
  const pause = tool("Pause", "Stop every pane; acquisition goes on (Space)", () => navigation.togglePause());
  const back = tool("Back", "The view before (B)", () => navigation.back(app.selected));
  const fits = tool("Fit", "The whole capture, or all that the hub holds (F)", () => fit(app));
  const cursors = tool("Cursors", "Cursors A and B (C)", () => toggleCursors(app));
  const span = new ChoiceField("Span", (spanNs) =>
    step(app, (navigator) => navigator.zoom(Number(spanNs) / navigator.timeline.spanNs)),
  );
  byId("view-tools").append(
    live,
    pause,
    back,
    fits,
    labelled("Span", span.control),
    layoutMenu(app),
    cursors,
  );
  app.onChange(() => {
    const navigator = navigation.of(app.selected);
    const { spanNs } = navigator.timeline;
    setPressed(live, navigation.shared.timeline.isLive);
    setPressed(pause, navigation.isPaused);
    setPressed(cursors, app.cursorsNs !== null);
    back.disabled = !navigation.canGoBack(app.selected);
    const spansNs = [...new Set([...SPANS_NS, spanNs])].sort((a, b) => a - b);
    span.show(
      String(spanNs),
      spansNs.map((each) => [String(each), durationText(each)]),
    );
  });
}
