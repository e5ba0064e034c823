/** Keeping the layout in the browser, and opening and making links. */

import { firstLayout } from "../model/layout.js";
import { ignoreRefusal, Refusal } from "../model/refusal.js";
import {
  fromLinkCode,
  parseSession,
  placeOf,
  sessionText,
  timelineAt,
  toLinkCode,
} from "../model/session.js";
import {
  forgetSeenTrigger,
  hasSeenTrigger,
  noteSeenTrigger,
  readStored,
  store,
  TabLayout,
} from "../storage.js";
import { download } from "./file_menu.js";
import { attempt, setBanner, toast } from "./popups.js";

/** @import { App } from "../app.js" */
/** @import { Pane } from "../model/layout.js" */
/** @import { Session } from "../model/session.js" */

/** In a narrower window, such as an upright tablet's, two plots side by side are cramped. */
const TWO_COLUMNS_PX = 900;

/**
 * Saves each change of the layout, and restores it, with its trigger and shots, when the page opens.
 *
 * A link never replaces the user's own layout unasked, and a layout that cannot be read is never written
 * over.
 */
export class LayoutStore {
  #tab = new TabLayout();
  /** The layout that the page chose by itself. It follows the hub's signals until the user changes it. */
  #chosen = "";
  #chosenRevision = -1;
  #saved = "";
  /** False while that would write over the user's own layout with a link's, or over one that could not be read. */
  #maySave = true;
  /** Stored, and not yet offered to the hub. @type {Session["triggerSettings"]} */
  #waitingTrigger = null;
  /** To be overlaid once the hub has described them. @type {string[]} */
  #waitingShots = [];
  #isLoadingShots = false;
  /** Of the link in the address. @type {string | null} */
  #linkCode = null;
  #hasToldOfOtherTab = false;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.#open();
    if (this.#linkCode === null) this.#restoreOverlays();
    addEventListener("hashchange", () => linkCode() === this.#linkCode || this.#open());
    addEventListener("pagehide", () => this.#keepOverlays());
    app.onChange(() => this.#refresh());
    // A hub that comes back without its trigger must not wipe the one that is remembered.
    app.connection.on("closed", () => {
      if (this.#maySave) this.#waitingTrigger = this.#triggerSettings();
    });
  }

  /** It has the place in time and the shots too, and never the token. */
  link() {
    return `${location.origin}${location.pathname}#view=${toLinkCode(sessionText(this.#view()))}`;
  }

  text() {
    return sessionText({ ...this.#session(), triggerSettings: this.#triggerSettings() });
  }

  /** Makes it the user's own. A view that is stopped stays so. @param {Session | null} session Null lets the page choose. */
  adopt(session) {
    this.#applyLayout(session);
    this.#waitingTrigger = session?.triggerSettings;
    // To open a layout is to ask for its trigger, even if that was removed.
    if (this.#waitingTrigger) forgetSeenTrigger(this.app.triggers.name);
    this.#makeOwn(session ? this.text() : null);
  }

  /** @returns {Session} */
  #session() {
    const { layout, navigation, cursorsNs, triggers, measuresBetween } = this.app;
    const spanNs = navigation.shared.liveSpanNs;
    return {
      ...layout,
      spanNs,
      cursorsNs,
      trigger: triggers.name,
      ...(measuresBetween && { measuresBetween }),
    };
  }

  /** @returns {Session} */
  #view() {
    const { layout, navigation, overlays } = this.app;
    const { shared, own, isPaused, showsCaptures } = navigation;
    const ownPlace = (/** @type {Pane} */ pane) =>
      own.has(pane) ? placeOf(navigation.of(pane).timeline) : null;
    return {
      ...this.#session(),
      place: placeOf(shared.timeline),
      panePlaces: own.size ? layout.panes.map(ownPlace) : [],
      isPaused,
      showsCaptures,
      shots: [...new Set([...overlays.loaded.map(({ name }) => name), ...this.#waitingShots])],
    };
  }

  #triggerSettings() {
    const settings = this.#waitingTrigger ?? this.app.triggers.status?.settings;
    return settings?.signal ? settings : null;
  }

  /** @param {string | null} text */
  #makeOwn(text) {
    history.replaceState(null, "", location.pathname + location.search);
    for (const id of ["link", "layout"]) setBanner(id, null);
    // In place of a link's or an unreadable one, it is the user's choice for new tabs too.
    if (this.#maySave) this.#store(text);
    else this.#tab.takeOver(text);
    [this.#maySave, this.#saved, this.#linkCode] = [true, text ?? "", null];
    if (text !== null) this.#chosen = "";
    this.app.changed();
  }

  #open() {
    const code = linkCode();
    this.#linkCode = code;
    const leave = () => {
      history.replaceState(null, "", location.pathname + location.search);
      this.#open();
    };
    for (const id of ["link", "layout"]) setBanner(id, null);
    if (code === null) return this.#openOwn();
    try {
      this.#apply(parseSession(fromLinkCode(code)));
      [this.#maySave, this.#waitingTrigger] = [false, null];
      const actions = { "Keep it as mine": () => this.#makeOwn(this.text()), "Back to mine": leave };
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
    const stored = this.#tab.open();
    try {
      const session = stored === null ? null : parseSession(stored);
      this.#apply(session);
      [this.#maySave, this.#waitingTrigger] = [true, session?.triggerSettings];
      this.#saved = this.text();
      this.#tab.keepInTab(stored);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#apply(null);
      this.#maySave = false;
      const text = `Your saved layout could not be read: ${error.message}. It is untouched, and changes are not being saved.`;
      const save = () => download(new Blob([stored ?? ""]), "streamhub-layout-unread.json");
      const replace = () => this.#makeOwn(this.text());
      setBanner("layout", {
        text,
        tone: "warning",
        actions: { "Download it": save, "Replace it with this": replace },
      });
    }
  }

  /** Overlays belong to the tab, with the place in time without which they would not be drawn. */
  #keepOverlays() {
    const view = { ...this.#view(), panePlaces: [] };
    if (!view.place?.capture) Object.assign(view, { place: null, isPaused: false });
    const isKept = view.shots?.length && this.#linkCode === null;
    store("overlays", isKept ? sessionText(view) : null, "sessionStorage");
  }

  #restoreOverlays() {
    const text = readStored("overlays", "sessionStorage");
    try {
      if (text !== null) this.#applyView(parseSession(text));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      toast(`The overlaid shots were not restored: ${error.message}`, "error");
    }
  }

  /** In place of all that is on screen. Undo must not lead from a link's layout to the user's own. @param {Session | null} session */
  #apply(session) {
    const { navigation, overlays, layoutHistory } = this.app;
    navigation.goLive();
    [overlays.loaded, this.#waitingShots] = [[], []];
    this.#applyLayout(session);
    if (session) this.#applyView(session);
    layoutHistory.clear();
  }

  /** @param {Session | null} session */
  #applyLayout(session) {
    const { app } = this;
    const { shared } = app.navigation;
    const { columns, panes } = session ?? firstLayout([]);
    app.layout = { columns, panes };
    app.cursorsNs = session?.cursorsNs ?? null;
    app.measuresBetween = session?.measuresBetween ?? false;
    app.triggers.name = session?.trigger ?? "default";
    if (session && shared.timeline.isLive) shared.move({ spanNs: session.spanNs });
    [this.#chosen, this.#chosenRevision] = [session ? "" : JSON.stringify(app.layout), -1];
    app.changed();
  }

  /** @param {Session} session */
  #applyView({ place, panePlaces = [], isPaused, showsCaptures, shots = [] }) {
    const { navigation, layout } = this.app;
    if (place) navigation.stopAt(timelineAt(place));
    for (const [at, own] of panePlaces.entries())
      if (own) navigation.stopAt(timelineAt(own), layout.panes[at]);
    if (showsCaptures) navigation.showCaptures();
    // Unpaused, a link's capture would give way to the hub's last, which may by now be another.
    const isLinkToCapture = this.#linkCode !== null && showsCaptures && place?.capture;
    navigation.isPaused = Boolean(place && (isPaused || isLinkToCapture));
    this.#waitingShots = shots;
  }

  async #loadShots() {
    const { app } = this;
    const [{ overlays, navigation, connection }, names] = [app, this.#waitingShots];
    this.#isLoadingShots = true;
    while (names.length && names === this.#waitingShots && connection.isOpen) {
      await attempt(() => overlays.load(names[0]));
      if (connection.isOpen) names.shift();
    }
    this.#isLoadingShots = false;
    // They may all have been deleted since.
    const hasShots = overlays.loaded.length || this.#waitingShots.length;
    if (!hasShots && navigation.shared.timeline.hasOnlyShots) navigation.goLive();
    app.changed();
  }

  #refresh() {
    const { app } = this;
    const { directory, triggers, connection, layoutHistory } = app;
    if (this.#chosen !== JSON.stringify(app.layout)) this.#chosen = "";
    if (this.#chosen && directory.revision !== this.#chosenRevision) {
      const layout = firstLayout(directory.catalogue.entries, innerWidth < TWO_COLUMNS_PX ? 1 : 2);
      const isAskedFor = layoutHistory.hasUnrecordedChange;
      if (JSON.stringify(layout) !== this.#chosen) app.layout = layout;
      if (!isAskedFor) layoutHistory.acceptWithoutStep();
      [this.#chosen, this.#chosenRevision] = [JSON.stringify(layout), directory.revision];
      this.#saved = this.text();
    }
    if (connection.isOpen && this.#waitingShots.length && !this.#isLoadingShots) this.#loadShots();
    if (triggers.isAvailable) this.#restoreTrigger();
    this.#save();
  }

  /** Triggers belong to the hub, so the stored one is restored only if the hub's is unset, and nobody removed it. */
  #restoreTrigger() {
    const { triggers, connection } = this.app;
    if (triggers.status?.settings.signal) noteSeenTrigger(connection.runId, triggers.name);
    const settings = this.#waitingTrigger;
    if (!settings) return;
    if (triggers.status?.settings.signal || hasSeenTrigger(connection.runId, triggers.name)) {
      this.#waitingTrigger = null;
    } else if (triggers.mayEdit) {
      // A page that can only watch keeps it for when it has the token.
      this.#waitingTrigger = null;
      triggers.command("setTrigger", { ...settings, name: triggers.name }).catch(ignoreRefusal);
    }
  }

  #save() {
    const text = this.text();
    if (!this.#maySave || text === this.#saved) return;
    // A colleague's change to the trigger is no choice of this user's. Alone, it must not fix a layout that the
    // page chose, nor write over what another tab has saved.
    const [now, before] = [text, this.#saved || "{}"].map((each) =>
      JSON.stringify({ ...JSON.parse(each), triggerSettings: null }),
    );
    this.#saved = text;
    if (now === before && (this.#chosen || !this.#tab.isFirst)) return;
    if (this.#chosen && !this.app.layout.panes.some((pane) => pane.plots.length)) return;
    this.#chosen = "";
    this.#store(text);
  }

  /** @param {string | null} text */
  #store(text) {
    if (!this.#tab.save(text)) {
      this.#maySave = false;
      toast(
        "This browser lets the page keep nothing, so the layout is not remembered. File → Save layout keeps it.",
        "error",
      );
    } else if (!this.#tab.isFirst && !this.#hasToldOfOtherTab) {
      this.#hasToldOfOtherTab = true;
      toast("Another tab was open first, and keeps its layout. This one's is in Layout → Saved layouts.");
    }
  }
}

function linkCode() {
  return new URLSearchParams(location.hash.slice(1)).get("view");
}
