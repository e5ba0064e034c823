"""Measurements, values at the cursors and analyses. An answer is kept until its question changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Generic

from pipeline.analysis.measurements import Statistics
from pipeline.client.hub import Hub
from pipeline.client.measuring import WholeStatistics, statistics, value_at
from pipeline.errors import BusyError, HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.text import printable
from pipeline.viewer.model.layout import Pane
from pipeline.viewer.model.readings import Answer, Partial, Place, Question, in_steps
from pipeline.viewer.model.state import ViewState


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


def answer_statistics(hub: Hub, asked: Question) -> Statistics | Partial[Statistics]:
    arguments = hub, asked.key, asked.start_ns, asked.stop_ns, asked.calibration
    if not asked.is_settled:
        return statistics(*arguments)
    whole = WholeStatistics(*arguments)
    return in_steps(whole.advance, lambda _: whole.is_done)


def answer_cursors(hub: Hub, asked: Question) -> tuple[float, float]:
    """The range's two ends are cursors A and B, in either order."""
    a, b = (value_at(hub, asked.key, at_ns, asked.calibration) for at_ns in (asked.start_ns, asked.stop_ns))
    return a, b


def analysis_questions(state: ViewState, kind: str) -> dict[Place, Question]:
    """Those of all the panes of a kind that has an analysis."""
    analysis, questions = state.kinds[kind].analysis, dict[Place, Question]()
    for pane in state.panes:
        if analysis and pane.kind == kind:
            view = state.navigation.of(pane.id).timeline.interval
            questions |= _questions(state, pane, view.start_ns, view.stop_ns, analysis.settings(pane))
    return questions


def statistics_questions(state: ViewState) -> dict[Place, Question]:
    questions: dict[Place, Question] = {}
    for pane in (each for each in state.waveform_panes if each.is_measured):
        view = state.navigation.of(pane.id).timeline.interval
        start_ns, stop_ns = view.start_ns, view.stop_ns
        if state.session.measures_between and state.session.has_cursors:
            start_ns, stop_ns = sorted(_cursors_ns(state, pane))
        questions |= _questions(state, pane, start_ns, stop_ns)
    return questions


def cursor_questions(state: ViewState) -> dict[Place, Question]:
    questions: dict[Place, Question] = {}
    for pane in state.waveform_panes if state.session.has_cursors else ():
        questions |= _questions(state, pane, *_cursors_ns(state, pane))
    return questions


def _cursors_ns(state: ViewState, pane: Pane) -> tuple[int, int]:
    origin_ns, (a_ns, b_ns) = state.navigation.of(pane.id).timeline.origin_ns, state.session.cursors_ns
    return origin_ns + a_ns, origin_ns + b_ns


def _questions(
    state: ViewState, pane: Pane, start_ns: int, stop_ns: int, settings: Hashable = None
) -> dict[Place, Question]:
    """One for each of the pane's traces that has samples, and for each of those in each overlaid shot."""
    questions, timeline = {}, state.navigation.of(pane.id).timeline
    is_sweeping = state.navigation.is_sweeping and not state.navigation.is_frozen(pane.id)
    is_settled = not (timeline.is_live or is_sweeping)
    for plot in pane.plots:
        entry = state.catalogue.find(plot.key)
        if entry and not timeline.has_only_shots and entry.hub_key in state.frame.runs:
            reached_ns = min(state.frame.runs[entry.hub_key][-1].stop_ns, max(start_ns, stop_ns))
            key = state.shown_key(pane.id, entry.hub_key)
            questions[pane.id, entry.hub_key] = Question(
                key, start_ns, stop_ns, entry.calibration, reached_ns, settings, is_settled
            )
        for overlay in state.overlays.on(timeline):
            own = overlay.find(plot.key, entry)
            if own:
                first_ns, last_ns = (each - overlay.lead_ns(timeline) for each in (start_ns, stop_ns))
                questions[pane.id, own.answer_key] = Question(
                    own.hub_key, first_ns, last_ns, own.calibration, 0, settings, True, own.shot
                )
    return questions
