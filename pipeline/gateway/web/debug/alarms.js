/** A stopped loop and forced signals show across the whole page, and in its tab. Nothing dismisses them. */

import { setBanner } from "../ui/popups.js";
import { PlantActions } from "./actions.js";

/** @import { Breakpoint, Service, Services } from "./services.js" */

const MAX_NAMED = 4;
const MARKS = /^(PAUSED · |FORCED · )*/;

/** @type {Set<string>} */
let raised = new Set();

/** @param {Services} services @param {(service: Service) => void} show Opens the panel on it. */
export function refreshAlarms(services, show) {
  const before = raised;
  raised = new Set();
  for (const service of services.byLabel.values()) {
    raiseFor(services, service, () => show(service));
    tellOfEndedStops(services, service);
  }
  for (const id of before) if (!raised.has(id)) setBanner(id, null);

  const all = [...services.byLabel.values()];
  const isStopped = all.some((service) => service.isStopped);
  const isForced = all.some((service) => service.status?.forces.length);
  const alarm = isStopped ? "paused" : isForced ? "forced" : "";
  if (document.body.dataset.plant !== alarm) document.body.dataset.plant = alarm;
  const title = `${isStopped ? "PAUSED · " : ""}${isForced ? "FORCED · " : ""}${document.title.replace(MARKS, "")}`;
  if (document.title !== title) document.title = title;
}

/** @param {Services} services @param {Service} service @param {() => void} show */
function raiseFor(services, service, show) {
  const { label, status, fault } = service;
  if (!status) return;
  const plant = new PlantActions(services, service);
  /** @param {string} kind @param {"danger" | "warning" | "info"} tone @param {string} text
   * @param {Record<string, () => unknown>} remedy */
  const raise = (kind, tone, text, remedy) => {
    const id = `debug-${kind}-${label}`;
    const actions = { ...(services.allowsControl && !fault ? remedy : {}), Show: show };
    setBanner(id, { text: fault ? `${text} (when last seen; it is out of reach now)` : text, tone, actions });
    raised.add(id);
  };
  if (service.isStopped) {
    const cycle = status.cycle === null || status.state !== "paused" ? "" : ` after cycle ${status.cycle}`;
    const text =
      status.state === "stepping"
        ? `STEPPING: the loop of ${label} is about to pause`
        : `PAUSED: the loop of ${label} stopped${cycle}${status.reason.startsWith("break") ? `, at ${status.reason}` : ""}`;
    raise("paused", "danger", text, { Resume: () => plant.resume() });
  }
  if (status.forces.length) {
    const forces = listed(status.forces.map(({ name, value }) => `${name} = ${value}`));
    raise("forced", "warning", `FORCED on ${label}: ${forces}`, { "Release all…": () => plant.release() });
  }
  if (status.breakpoints.length && !service.isStopped) {
    raise("armed", "info", `The loop of ${label} will pause when ${conditions(status.breakpoints)}`, {});
  }
}

/** @param {Services} services @param {Service} service */
function tellOfEndedStops(services, service) {
  const { label, own, fault } = service;
  if (!own.ended.length && !own.hasPauseEnded) return;
  const points = conditions(own.ended);
  const sentences = [
    own.hasPauseEnded && `This page's pause of ${label} has ended with its connection.`,
    points &&
      `This page's breakpoints on ${label} are gone: ${points}.` +
        " They end when a connection is lost, or someone clears them.",
  ];
  const restore = { "Set again…": () => new PlantActions(services, service).restoreBreakpoints(points) };
  const dismiss = () => {
    own.dismiss();
    services.app.changed();
  };
  const actions = { ...(points && !fault ? restore : {}), Dismiss: dismiss };
  const id = `debug-ended-${label}`;
  setBanner(id, { text: sentences.filter(Boolean).join(" "), tone: "warning", actions });
  raised.add(id);
}

/** @param {Breakpoint[]} points */
function conditions(points) {
  return listed(points.map(({ name, comparison, value }) => `${name} ${comparison} ${value}`));
}

/** @param {string[]} texts */
function listed(texts) {
  const more = texts.length - MAX_NAMED;
  return texts.slice(0, MAX_NAMED).join("; ") + (more > 0 ? `; and ${more} more` : "");
}
