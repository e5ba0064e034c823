"""What measurements, cursors and spectra ask of raw samples. An answer stands until its question moves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Generic

from pipeline.analysis.measurements import Statistics
from pipeline.analysis.spectrum import Spectrum
from pipeline.client.hub import Hub
from pipeline.client.measuring import WholeSpectrum, WholeStatistics, spectrum, statistics, value_at
from pipeline.errors import BusyError, HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.text import printable
from pipeline.viewer.model.layout import Pane
from pipeline.viewer.model.readings import Answer, Partial, Place, Question
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import Interval


class Answers(Generic[Answer]):
    """Keeps the answers to the questions last asked. One that is no longer asked is given up half done."""

    def __init__(
        self, answer: Callable[[Hub, Question], Answer | Partial[Answer]], refusal: Callable[[str], Answer]
    ) -> None:
        """`refusal` makes the answer to a question that the hub will not take, from its reason."""
        self._answer, self._refusal = answer, refusal
        self._asked: Mapping[Place, Question] = {}
        self._known: dict[Question, Answer] = {}
        self._unfinished: dict[Question, tuple[Hub, Partial[Answer]]] = {}

    @property
    def are_unfinished(self) -> bool:
        return bool(self._unfinished)

    def are_stale(self, questions: Mapping[Place, Question]) -> bool:
        return questions != self._asked or self.are_unfinished

    def forget_asked(self) -> None:
        """The answers were taken off the screen, so the same questions need them again."""
        self._asked = {}

    def find(
        self, hub: Hub, questions: Mapping[Place, Question], hub_of: Callable[[str], Hub | None]
    ) -> dict[Place, Answer]:
        """It takes one step of each answer that has several."""
        known = {each: self._known[each] for each in questions.values() if each in self._known}
        unfinished = {}
        for question in set(questions.values()) - known.keys():
            asked = hub_of(question.shot) if question.shot else hub
            if asked is None:
                continue
            begun_on, begun = self._unfinished.get(question, (None, None))
            try:
                found = begun.next_step() if begun and begun_on is asked else self._answer(asked, question)
            except UnknownSignalError:  # It has been removed meanwhile.
                continue
            except (HubUnavailableError, BusyError):
                raise
            except PipelineError as error:
                found = self._refusal(printable(str(error)))
            if isinstance(found, Partial):
                unfinished[question] = asked, found
            else:
                known[question] = found
        self._asked, self._known, self._unfinished = questions, known, unfinished
        answers = known | {question: begun.answer for question, (_, begun) in unfinished.items()}
        return {place: answers[question] for place, question in questions.items() if question in answers}


def answer_spectrum(hub: Hub, asked: Question) -> Spectrum | Partial[Spectrum]:
    arguments = hub, asked.key, asked.start_ns, asked.stop_ns, asked.calibration, asked.settings
    if not asked.is_settled:
        return spectrum(*arguments)
    whole = WholeSpectrum(*arguments)

    def step() -> Spectrum | Partial[Spectrum]:
        found = whole.advance()
        return Partial(found, step) if found.share_done < 1 else found

    return step()


def answer_statistics(hub: Hub, asked: Question) -> Statistics | Partial[Statistics]:
    arguments = hub, asked.key, asked.start_ns, asked.stop_ns, asked.calibration
    if not asked.is_settled:
        return statistics(*arguments)
    whole = WholeStatistics(*arguments)

    def step() -> Statistics | Partial[Statistics]:
        found = whole.advance()
        return found if whole.is_done else Partial(found, step)

    return step()


def answer_cursors(hub: Hub, asked: Question) -> tuple[float, float]:
    """The range's two ends are cursors A and B, in either order."""
    a, b = (value_at(hub, asked.key, at_ns, asked.calibration) for at_ns in (asked.start_ns, asked.stop_ns))
    return a, b


def spectrum_questions(state: ViewState) -> dict[Place, Question]:
    return _questions(state, {pane.id: _view(state, pane) for pane in state.panes if pane.kind == "spectrum"})


def statistics_questions(state: ViewState, *, between_cursors: bool) -> dict[Place, Question]:
    ranges = {}
    for pane in (each for each in state.panes if each.kind == "time" and each.is_measured):
        is_gated = between_cursors and state.session.has_cursors
        ranges[pane.id] = Interval(*sorted(_cursors_ns(state, pane))) if is_gated else _view(state, pane)
    return _questions(state, ranges)


def cursor_questions(state: ViewState) -> dict[Place, Question]:
    shown = [pane for pane in state.panes if pane.kind == "time" and state.session.has_cursors]
    return _questions(state, {pane.id: Interval(*_cursors_ns(state, pane)) for pane in shown})


def _view(state: ViewState, pane: Pane) -> Interval:
    return state.navigation.of(pane.id).timeline.interval


def _cursors_ns(state: ViewState, pane: Pane) -> list[int]:
    origin_ns = state.navigation.of(pane.id).timeline.origin_ns
    return [origin_ns + offset_ns for offset_ns in state.session.cursors_ns]


def _questions(state: ViewState, ranges: Mapping[int, Interval]) -> dict[Place, Question]:
    questions = {}
    for pane in (each for each in state.panes if each.id in ranges):
        start_ns, stop_ns = ranges[pane.id].start_ns, ranges[pane.id].stop_ns
        navigator = state.navigation.of(pane.id)
        is_sweeping = state.navigation.is_sweeping and not state.navigation.is_frozen(pane.id)
        is_settled = not (navigator.timeline.is_live or is_sweeping)
        timeline = navigator.timeline
        for plot in pane.plots:
            entry = state.catalogue.find(plot.key)
            if entry and not timeline.has_only_shots and (runs := state.frame.runs.get(entry.hub_key)):
                reached_ns = min(runs[-1].stop_ns, max(start_ns, stop_ns))
                key = state.shown_key(pane.id, entry.hub_key)
                questions[pane.id, entry.hub_key] = Question(
                    key, start_ns, stop_ns, entry.calibration, reached_ns, pane.spectrum, is_settled
                )
            for overlay in state.overlays.on(timeline):
                if own := overlay.find(plot.key, entry):
                    first_ns, last_ns = (each - overlay.lead_ns(timeline) for each in (start_ns, stop_ns))
                    questions[pane.id, own.answer_key] = Question(
                        own.hub_key, first_ns, last_ns, own.calibration, 0, pane.spectrum, True, own.shot
                    )
    return questions
