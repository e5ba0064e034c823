"""A window's state: the session that it saves, and the newest that the hub has said."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from pipeline.client.trigger import stream_of
from pipeline.errors import PipelineError
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.recorder import RecorderState, RecordingInfo, ShotInfo
from pipeline.protocol.results import StreamRange
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerSettings, TriggerStatus
from pipeline.viewer.model import layout
from pipeline.viewer.model.catalogue import Catalogue, Entry
from pipeline.viewer.model.layout import (
    MAX_PANES,
    MAX_TRACES,
    PALETTE,
    Node,
    Pane,
    PaneMode,
    Plot,
    Side,
    default_kind,
    first_layout,
    layout_within,
    panes_of,
)
from pipeline.viewer.model.navigation import Navigation
from pipeline.viewer.model.readings import Frame, Overview, Place
from pipeline.viewer.model.shots import OpenedArchive, Overlays
from pipeline.viewer.model.undo import LayoutHistory

if TYPE_CHECKING:
    from pipeline.viewer.panes.kind import PaneKind

CONNECTING = "Connecting"
"""The fault until the first attempt has come out either way."""


@dataclass(frozen=True)
class StreamerAddress:
    """Where `udpscope` connects."""

    host: str = "127.0.0.1"
    port: int = 44500
    multicast: str = ""
    interface: str = ""
    data_port: int = 0
    silence_s: float = 2.0


@dataclass(frozen=True)
class OverlaidShot:
    """A shot as a session remembers it. The trigger instant tells it from another hub's of the same name."""

    name: str
    time_ns: int


@dataclass
class Session:
    """All that a window remembers from one run to the next."""

    tree: Node | None = None
    """None until there is something to show: the first signals then lay themselves out."""
    source: StreamerAddress | None = None
    trigger: TriggerSettings | None = None
    """In raw units, as the hub has it."""
    trigger_name: str = DEFAULT_TRIGGER
    is_armed: bool = False
    has_cursors: bool = False
    cursors_ns: tuple[int, int] = (0, 0)
    """From the time axis's zero."""
    measures_between: bool = False
    """Whether the measurements are of the time between the cursors, or of the whole view."""
    overlays: tuple[OverlaidShot, ...] = ()
    """Those that wait for the hub's list of shots."""
    has_only_shots: bool = False
    """Whether they are to be shown by themselves."""
    span_ns: int = 10 * 10**9
    """Of the live view."""
    theme: Literal["dark", "light"] = "dark"
    size_pt: tuple[int, int] = (1280, 720)
    calibrations: list[Calibration] = field(default_factory=list)
    """This and the next are kept only for a private pipeline. A hub keeps its own."""
    layouts: list[SignalLayout] = field(default_factory=list)


class ViewState:
    """Everything that the window is drawn from. Only the window's thread reads or changes it.

    Until the user has chosen a layout, each new listing of signals lays the panes out anew. `is_private` says
    that the hub is this window's own, as `udpscope` starts it.
    """

    def __init__(
        self,
        session: Session,
        kinds: Mapping[str, PaneKind],
        *,
        is_private: bool = False,
        opened: OpenedArchive | None = None,
    ) -> None:
        self.kinds = kinds
        self.session, self.is_private, self.opened = session, is_private, opened
        self.navigation = Navigation(session.span_ns)
        if opened:
            self.navigation.open_on(opened.timeline, opened.capture)
        self.recorder: RecorderState | None = None
        self.recorder_fault = CONNECTING
        self.shots: tuple[ShotInfo, ...] = ()
        self.recordings: tuple[RecordingInfo, ...] = ()
        self.unsaved = Unsaved()
        self.overlays = Overlays()
        self.overview: Overview | None = None
        self.unmeasured: Mapping[Place, str] = {}
        """Why the hub refused to measure a trace."""
        self.sources: tuple[SourceInfo, ...] = ()
        self.catalogue = Catalogue()
        self.frame = Frame()
        self.analyses: dict[str, Mapping[Place, Any]] = {}
        """By kind of pane: the newest answers of its analysis."""
        self.triggers: tuple[TriggerStatus, ...] = ()
        self.draft: TriggerSettings | None = None
        """Settings that are on their way to the hub."""
        self.is_connecting = True
        """Until the first attempt to reach the hub has ended, either way."""
        self.fault = CONNECTING
        """Why the hub cannot be reached; empty while it can."""
        self.silence: Literal["", "delayed", "cut"] = ""
        """Why no frame comes, though no query has failed: the hub is busy, or nothing is heard of it."""
        self.left_axis_keys: dict[int, str] = {}
        """For each pane, the key of the trace whose scale is on the left."""
        self.chosen_cursor = 0
        """The one that the keys move: 0 for A, and 1 for B."""
        self.zooms: dict[int, tuple[float, float]] = {}
        """For a pane that has no time axis and is zoomed, the shares of its whole axis at its two edges."""
        self.tree: Node = session.tree or Pane()
        self._is_chosen = session.tree is not None
        self._selected_id = 0
        self.layout_history = LayoutHistory(self.tree)

    @property
    def panes(self) -> list[Pane]:
        return list(panes_of(self.tree))

    @property
    def waveform_panes(self) -> list[Pane]:
        return [pane for pane in self.panes if self.kind_of(pane).has_waveforms]

    def kind_of(self, pane: Pane) -> PaneKind:
        return self.kinds[pane.kind]

    def entries_in(self, panes: Iterable[Pane]) -> list[Entry]:
        """The signals of these panes that the hub has."""
        found = (self.catalogue.find(plot.key) for pane in panes for plot in pane.plots)
        return [entry for entry in found if entry]

    @property
    def selected(self) -> Pane:
        return next((pane for pane in self.panes if pane.id == self._selected_id), self.panes[0])

    @property
    def is_answering(self) -> bool:
        return not self.fault and self.silence != "cut"

    @property
    def has_history(self) -> bool:
        return bool(self.opened or (self.recorder and self.recorder.history.budget_bytes))

    @property
    def live_span_ns(self) -> int:
        """A file has no live view, so its window passes on the span that it was given."""
        return self.session.span_ns if self.opened else self.navigation.shared.timeline.live_span_ns

    def select(self, pane: Pane) -> None:
        self._selected_id = pane.id

    @property
    def trigger(self) -> TriggerStatus:
        name = self.session.trigger_name
        status = next((each for each in self.triggers if each.name == name), None) or TriggerStatus(name=name)
        return status.model_copy(update={"settings": self.draft}) if self.draft else status

    def choose_trigger(self, name: str) -> None:
        self.session.trigger_name, self.draft = name, None
        if self.navigation.shows_captures:
            self.navigation.leave_capture()
            self.navigation.show_captures()

    def return_to_default_trigger(self) -> None:
        """Choose the default trigger, without following its captures. A paused capture stays on screen."""
        navigation = self.navigation
        if navigation.shows_captures and not navigation.is_paused:
            navigation.leave_capture()
        self.session.trigger_name, self.draft, navigation.shows_captures = DEFAULT_TRIGGER, None, False

    def key_of(self, entry: Entry) -> str:
        """With a single streamer a name is enough, and is what the reference's files have."""
        return entry.info.name + entry.index if self.is_private else entry.key

    def adopt_catalogue(self, catalogue: Catalogue) -> None:
        if self.opened and self._is_chosen and not self.catalogue.signals:
            # The layout was made for a live hub, which may have had quite other signals.
            tree = layout_within(self.tree, catalogue)
            self._is_chosen = any(pane.plots and self.kind_of(pane).has_waveforms for pane in panes_of(tree))
            self._replace_tree(tree if self._is_chosen else Pane())
            self.layout_history.adopt(self.tree)
        self.catalogue = catalogue
        if not self._is_chosen:
            tree = first_layout(catalogue.entries, PALETTE, bare_names=self.is_private) or Pane()
            if tree != self.tree:  # New panes would lose the selection, and their pauses.
                self._replace_tree(tree)
                self.layout_history.adopt(tree)

    def adopt_frame(self, frame: Frame) -> None:
        self.frame = frame
        if frame.edge_ns is not None:
            self.navigation.follow_samples(frame.edge_ns, frame.width_px)

    def capture_suffix(self, pane_id: int, hub_key: str) -> str:
        """If a pane shows one of the hub's captures, it picks that capture's run."""
        timeline, capture = self.navigation.of(pane_id).timeline, self.navigation.capture
        if timeline.capture is None or self.opened is not None:
            return ""
        if capture is None or capture.time_ns != timeline.origin_ns:
            return StreamRange().suffix
        return stream_of(capture, hub_key.partition(":")[0]).suffix

    def shown_key(self, pane_id: int, hub_key: str) -> str:
        """The key of what a pane shows of a signal."""
        has_overlap = len(self.frame.runs.get(hub_key, ())) > 1
        return hub_key + self.capture_suffix(pane_id, hub_key) if has_overlap else hub_key

    def mark_chosen(self) -> None:
        """From now on, new signals no longer rearrange the panes."""
        self._is_chosen |= len(self.panes) > 1 or bool(self.panes[0].plots)

    def saved_tree(self) -> Node | None:
        self.mark_chosen()
        return self.tree if self._is_chosen else None

    # The tree

    def split(self, pane: Pane, side: Side, new: Pane | None = None) -> None:
        if len(self.panes) >= MAX_PANES:
            raise PipelineError(f"a window has at most {MAX_PANES} panes")
        new = new or Pane()
        self.rearrange(layout.split(self.tree, pane, side, new))
        self.select(new)

    def rearrange(self, tree: Node) -> None:
        self._replace_tree(tree)
        self._is_chosen = True

    def _replace_tree(self, tree: Node) -> None:
        self.tree = tree
        ids = {pane.id for pane in self.panes}
        for by_pane in (self.navigation.paused, self.left_axis_keys, self.zooms):
            for gone in by_pane.keys() - ids:
                del by_pane[gone]

    # Traces

    def refusal(self, pane: Pane, key: str, *, is_vector: bool) -> str:
        """Why a signal cannot go into a pane, if it cannot."""
        entry = self.catalogue.find(key)
        for plot in pane.plots:
            if plot.key == key or (entry and self.catalogue.find(plot.key) == entry):
                return "this pane shows that signal already"
        if len(pane.plots) >= MAX_TRACES:
            return f"a pane has at most {MAX_TRACES} traces"
        if pane.plots and is_vector != self.kind_of(pane).takes_vectors:
            return "a pane shows profiles or signals in time, not both"
        return ""

    def add(self, pane: Pane, plot: Plot, *, is_vector: bool) -> None:
        refusal = self.refusal(pane, plot.key, is_vector=is_vector)
        if refusal:
            raise PipelineError(refusal)
        if is_vector != self.kind_of(pane).takes_vectors:
            self.set_kind(pane, default_kind(is_vector=is_vector))
        pane.plots.append(plot if plot.colour else replace(plot, colour=self._free_colour(pane)))
        self._is_chosen = True
        self.select(pane)

    def change(self, pane: Pane, key: str, **changes: object) -> None:
        pane.plots = [replace(plot, **changes) if plot.key == key else plot for plot in pane.plots]  # type: ignore[arg-type]
        self._is_chosen = True

    def remove(self, pane: Pane, key: str) -> None:
        pane.plots = [plot for plot in pane.plots if plot.key != key]
        self._is_chosen = True

    def set_kind(self, pane: Pane, kind: str) -> None:
        if not self.do_scales_carry(pane.kind, kind):
            pane.plots = [replace(plot, scaling="auto") for plot in pane.plots]
        if kind != pane.kind:
            self.zooms.pop(pane.id, None)
        pane.kind, self._is_chosen = kind, True

    def do_scales_carry(self, kind: str, other: str) -> bool:
        """Whether a scale suits both kinds of pane. One that suits a signal does not suit its spectrum."""
        return kind == other or (self.kinds[kind].has_signal_scale and self.kinds[other].has_signal_scale)

    def set_mode(self, pane: Pane, mode: PaneMode) -> None:
        pane.mode, self._is_chosen = mode, True

    def _free_colour(self, pane: Pane) -> str:
        """One that the pane lacks and, of those, the rarest in the window."""
        own = [plot.colour or PALETTE[place % len(PALETTE)] for place, plot in enumerate(pane.plots)]
        everywhere = [plot.colour for each in self.panes for plot in each.plots]
        return min(PALETTE, key=lambda colour: (own.count(colour), everywhere.count(colour)))


def condition_of(state: ViewState, source: SourceInfo) -> str:
    """`connected` only while its samples are known to arrive; else `idle`, `unknown` or its state."""
    return (source.doubt or source.state) if not (state.fault or state.silence) else "unknown"


def liveness(state: ViewState) -> tuple[str, bool]:
    """What to call a view that follows the newest samples, and whether every source in it is sending.

    The browser page has the same rules.
    """
    if not state.is_answering:
        return "NOT CONNECTED", False
    if state.silence:
        return "DELAYED", False
    shown = {entry.info.source_id for entry in state.entries_in(state.panes)}
    conditions = {condition_of(state, each) for each in state.sources if each.id in shown or not shown}
    if conditions <= {"connecting", "disconnected"}:
        return "NO DATA", False
    return "LIVE", conditions == {"connected"}
