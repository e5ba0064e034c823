/** Says when the hub is away or may only be watched, and takes the token. */

import { probeGateway } from "../hub/connection.js";
import { Refusal } from "../model/refusal.js";
import { keepToken, takeLinkedToken } from "../storage.js";
import { button, byId, el } from "./dom.js";
import { formRow, hint, openDialog, setBanner, toast } from "./popups.js";

/** @import { App } from "../app.js" */

const FAULTS = {
  lost: "The hub is not answering, so what you see is out of date. Reconnecting…",
  refused:
    "The gateway answers, but refuses this page's connection. It may have its limit of clients (MaxClients)," +
    " or be behind a proxy whose address is not in AllowedOrigins. Trying again…",
};

/** @param {App} app */
export function addAccess(app) {
  const { connection } = app;
  const badge = button(
    "Watch only",
    () => askForToken(app),
    "This page cannot change the hub. Enter the token…",
  );
  badge.className = "watch-only";
  byId("page-tools").append(badge);
  addEventListener("hashchange", () => followLink(app, takeLinkedToken()));
  const dismiss = () => {
    connection.hadWrongToken = false;
    app.changed();
  };
  app.onChange(() => {
    const state = connection.isOpen && !connection.isAnswering ? "lost" : connection.state;
    badge.hidden = !connection.isOpen || connection.mayChange;
    document.body.dataset.connection = state;
    setBanner(
      "connection",
      state === "lost" || state === "refused" ? { text: FAULTS[state], tone: "danger" } : null,
    );
    const text = "The hub does not accept this page's token, so the page can only watch.";
    const actions = { "Enter the token…": () => askForToken(app), Dismiss: dismiss };
    setBanner(
      "token",
      connection.hadWrongToken && !connection.token ? { text, tone: "warning", actions } : null,
    );
  });
}

/**
 * In a tab that is open. The token is tried first, since connecting afresh ends this page's breakpoints.
 * @param {App} app @param {string} token
 */
async function followLink(app, token) {
  const { connection } = app;
  if (!token || token === connection.token) return;
  const answer = await probeGateway(token);
  if (answer === "wrongToken")
    toast("the hub does not accept this link's token, so nothing has changed", "error");
  else if (!connection.isOpen || !connection.mayChange) reconnectWith(app, token);
}

/** @param {App} app */
function askForToken(app) {
  const field = el("input", { type: "password", autocomplete: "off", required: true });
  const isKept = el("input", { type: "checkbox" });
  const because = app.connection.watchOnlyBecause || "it needs the token";
  return openDialog({
    title: "Change the hub",
    body: [
      el("p", {}, `This page can only watch. To set triggers, record or change sources, ${because}.`),
      formRow("Token", field),
      formRow("Remember on this device", isKept),
      hint("The hub names the file that has its token when it starts."),
    ],
    action: "Unlock",
    accept: async () => {
      const token = field.value.trim();
      const answer = await probeGateway(token);
      if (answer === "wrongToken") throw new Refusal("that is not this hub's token");
      if (answer === "silent") throw new Refusal("the hub is not answering; try again when it is back");
      useToken(app, token, isKept.checked);
    },
  });
}

/** @param {App} app @param {string} token Empty to forget it. @param {boolean} outlivesTab */
export function useToken(app, token, outlivesTab) {
  keepToken(token, outlivesTab);
  reconnectWith(app, token);
}

/** @param {App} app @param {string} token */
function reconnectWith({ connection }, token) {
  connection.token = token;
  connection.hadWrongToken = false;
  connection.open();
}
