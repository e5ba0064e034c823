/** Remembers the layout in the browser, and opens and makes links. A link never replaces the user's own layout unasked. */

import { recall, remember } from "../hub/storage.js";
import { firstLayout } from "../model/layout.js";
import { ignoreRefusal, Refusal } from "../model/refusal.js";
import { fromLinkCode, parseSession, sessionText, toLinkCode } from "../model/session.js";
import { toBig } from "../model/times.js";
import { download } from "./downloads.js";
import { attempt, setBanner, toast } from "./notices.js";

/** @import { App } from "../app.js" */
/** @import { Session } from "../model/session.js" */

/** In a narrower window, such as an upright tablet's, two plots side by side are cramped. */
const TWO_COLUMNS_PX = 900;

export class Memory {
  /** The layout that the page chose by itself. It follows the hub's signals until the user changes it. */
  #chosen = "";
  #chosenRevision = -1;
  #saved = "";
  /** False while that would write over the user's own layout with a link's, or over one that could not be read. */
  #maySave = true;
  /** Stored, and not yet offered to the hub. @type {Session["triggerSettings"]} */
  #waitingTrigger = null;
  /** A link's. @type {string[]} */
  #waitingShots = [];

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.#open();
    addEventListener("hashchange", () => this.#open());
    app.onChange(() => this.#refresh());
    // A hub that comes back without its trigger must not wipe the one that is remembered.
    app.connection.on("closed", () => {
      if (this.#maySave) this.#waitingTrigger = this.#triggerSettings();
    });
  }

  /** It has the place in time and the shots too, and never the token. */
  link() {
    const { navigation, overlays, measuresBetween } = this.app;
    const { isLive, stopNs, originNs, spanNs, capture, hasOnlyShots } = navigation.shared.timeline;
    /** @type {[number, number] | null} */
    const reach = capture && [Number(originNs - capture.startNs), Number(capture.stopNs - originNs)];
    const place = isLive ? null : { stopNs, originNs, spanNs, capture: reach, hasOnlyShots };
    const showsCaptures = navigation.showsCaptures && !navigation.isPaused;
    const text = sessionText({
      ...this.#session(),
      place,
      showsCaptures,
      measuresBetween,
      shots: overlays.loaded.map(({ name }) => name),
    });
    return `${location.origin}${location.pathname}#view=${toLinkCode(text)}`;
  }

  text() {
    return sessionText({ ...this.#session(), triggerSettings: this.#triggerSettings() });
  }

  /** Makes it the user's own. @param {Session | null} session Null lets the page choose. */
  adopt(session) {
    this.#apply(session);
    this.#waitingTrigger = session?.triggerSettings;
    if (!session) remember("layout", null);
    this.#makeOwn();
  }

  /** @returns {Session} */
  #session() {
    const { layout, navigation, cursorsNs, triggers } = this.app;
    return { ...layout, spanNs: navigation.shared.liveSpanNs, cursorsNs, trigger: triggers.name };
  }

  #triggerSettings() {
    const settings = this.#waitingTrigger ?? this.app.triggers.status?.settings;
    return settings?.signal ? settings : null;
  }

  #makeOwn() {
    history.replaceState(null, "", location.pathname + location.search);
    for (const id of ["link", "layout"]) setBanner(id, null);
    [this.#maySave, this.#saved] = [true, ""];
    this.app.changed();
  }

  #open() {
    const code = new URLSearchParams(location.hash.slice(1)).get("view");
    const leave = () => {
      history.replaceState(null, "", location.pathname + location.search);
      this.#open();
    };
    for (const id of ["link", "layout"]) setBanner(id, null);
    if (code === null) return this.#openOwn();
    try {
      this.#apply(parseSession(fromLinkCode(code)));
      [this.#maySave, this.#waitingTrigger] = [false, null];
      const actions = { "Keep it as mine": () => this.#makeOwn(), "Back to mine": leave };
      setBanner("link", {
        text: "This view came from a link. Your own layout is unchanged.",
        tone: "info",
        actions,
      });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#openOwn();
      const text = `The link could not be opened: ${error.message}. This is your own layout.`;
      setBanner("link", { text, tone: "warning", actions: { Dismiss: leave } });
    }
  }

  #openOwn() {
    const stored = recall("layout");
    try {
      const session = stored === null ? null : parseSession(stored);
      this.#apply(session);
      [this.#maySave, this.#waitingTrigger] = [true, session?.triggerSettings];
      this.#saved = this.text();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#apply(null);
      this.#maySave = false;
      const text = `Your saved layout could not be read: ${error.message}. It is untouched, and changes are not being saved.`;
      const save = () => download(new Blob([stored ?? ""]), "streamhub-layout-unread.json");
      const replace = () => {
        remember("layout", this.text());
        this.#makeOwn();
      };
      setBanner("layout", {
        text,
        tone: "warning",
        actions: { "Download it": save, "Replace it with this": replace },
      });
    }
  }

  /** @param {Session | null} session */
  #apply(session) {
    const { app } = this;
    const { navigation, triggers, overlays } = app;
    const { columns, panes } = session ?? firstLayout([]);
    app.layout = { columns, panes };
    [app.cursorsNs, triggers.name, overlays.loaded] = [
      session?.cursorsNs ?? null,
      session?.trigger ?? "default",
      [],
    ];
    app.measuresBetween = session?.measuresBetween ?? false;
    navigation.goLive();
    if (session) navigation.shared.move({ spanNs: session.spanNs });
    if (session?.place) {
      const { originNs, capture } = session.place;
      const window = capture && {
        startNs: originNs - toBig(capture[0]),
        stopNs: originNs + toBig(capture[1]),
      };
      navigation.shared.jump({ ...session.place, isLive: false, capture: window });
      navigation.shared.stoppedAt = navigation.shared.range;
    }
    if (session?.showsCaptures) {
      navigation.showCaptures();
      // Or the hub's last capture, which may by now be another, would take the place of the linked one.
      navigation.isPaused = Boolean(session.place?.capture);
    }
    this.#waitingShots = session?.shots ?? [];
    [this.#chosen, this.#chosenRevision] = [session ? "" : JSON.stringify(app.layout), -1];
    app.changed();
  }

  #refresh() {
    const { app } = this;
    const { directory, triggers, overlays, connection } = app;
    if (this.#chosen !== JSON.stringify(app.layout)) this.#chosen = "";
    if (this.#chosen && directory.revision !== this.#chosenRevision) {
      const layout = firstLayout(directory.catalogue.entries, innerWidth < TWO_COLUMNS_PX ? 1 : 2);
      if (JSON.stringify(layout) !== this.#chosen) app.layout = layout;
      [this.#chosen, this.#chosenRevision] = [JSON.stringify(layout), directory.revision];
      this.#saved = this.text();
    }
    if (connection.isOpen && this.#waitingShots.length) {
      const names = this.#waitingShots.splice(0);
      (async () => {
        for (const name of names) await attempt(() => overlays.load(name));
      })();
    }
    if (this.#waitingTrigger && triggers.isAvailable) {
      // Triggers belong to the hub, so the stored one is restored only if the hub's is unset.
      const settings = this.#waitingTrigger;
      const isUnset = !triggers.status?.settings.signal;
      // A page that can only watch keeps it for when it has the token.
      if (!isUnset || triggers.mayEdit) this.#waitingTrigger = null;
      if (isUnset && triggers.mayEdit)
        triggers.command("setTrigger", { ...settings, name: triggers.name }).catch(ignoreRefusal);
    }
    this.#save();
  }

  #save() {
    const text = this.text();
    if (!this.#maySave || text === this.#saved) return;
    // A colleague's change to the trigger is no choice of this user's. Alone, it must not fix a layout that the
    // page chose, nor write over what another tab has saved.
    const [now, before] = [text, this.#saved || "{}"].map((each) =>
      JSON.stringify({ ...JSON.parse(each), triggerSettings: null }),
    );
    const isOutdated = recall("layout") !== this.#saved;
    this.#saved = text;
    if (now === before && isOutdated) return;
    if (this.#chosen && !this.app.layout.panes.some((pane) => pane.plots.length)) return;
    this.#chosen = "";
    if (remember("layout", text)) return;
    this.#maySave = false;
    toast(
      "This browser lets the page keep nothing, so the layout is not remembered. File → Save layout keeps it.",
      "error",
    );
  }
}
