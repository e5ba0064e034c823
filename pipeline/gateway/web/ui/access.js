/** Says when the hub is away or may only be watched, and takes the token. */

import { keepToken, probe } from "../hub/token.js";
import { Refusal } from "../model/refusal.js";
import { formRow, hint, openDialog } from "./dialog.js";
import { button, byId, el } from "./dom.js";
import { setBanner } from "./notices.js";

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
  const dismiss = () => {
    connection.hadWrongToken = false;
    app.changed();
  };
  app.onChange(() => {
    const { state } = connection;
    badge.hidden = !connection.isOpen || connection.mayChange;
    document.body.dataset.connection = state;
    setBanner(
      "connection",
      state === "lost" || state === "refused" ? { text: FAULTS[state], tone: "danger" } : null,
    );
    const text = "The hub does not accept this page's token, so the page can only watch.";
    const actions = { "Enter the token…": () => askForToken(app), Dismiss: dismiss };
    setBanner("token", connection.hadWrongToken ? { text, tone: "warning", actions } : null);
  });
}

/** @param {App} app */
export function askForToken(app) {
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
      const answer = await probe(token);
      if (answer === "wrongToken") throw new Refusal("that is not this hub's token");
      if (answer === "silent") throw new Refusal("the hub is not answering; try again when it is back");
      useToken(app, token, isKept.checked);
    },
  });
}

/** @param {App} app @param {string} token Empty to forget it. @param {boolean} outlivesTab */
export function useToken(app, token, outlivesTab) {
  keepToken(token, outlivesTab);
  app.connection.token = token;
  app.connection.hadWrongToken = false;
  app.connection.open();
}
