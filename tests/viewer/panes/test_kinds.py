"""What holds for every kind of pane in the table, and so for each new one."""

import pytest

from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.state import Session
from pipeline.viewer.panes.table import KINDS
from pipeline.viewer.render.arrange import Arranger
from pipeline.viewer.render.compose import compose
from pipeline.viewer.render.scene import Gesture
from pipeline.viewer.render.theme import DARK
from pipeline.viewer.session.format import PANE, parse_session, session_text
from tests.viewer.stand_in import signal, state_of

OPTIONS = [option for kind in KINDS.values() for option in kind.options]


def test_a_word_of_a_leaf_has_one_meaning():
    by_word = {option.word: option for option in OPTIONS}
    assert all(by_word[option.word] is option for option in OPTIONS)
    assert not by_word.keys() & PANE.keys()


@pytest.mark.parametrize("kind", KINDS)
def test_a_pane_is_saved_with_any_choice_of_any_kinds_options(kind):
    for option in OPTIONS:
        for value in option.choices or (True, False):
            pane = Pane([Plot("x")], kind)
            option.store(pane, value)
            loaded = parse_session(session_text(Session(pane))).tree
            assert (loaded, option.of(loaded)) == (pane, value)
            option.store(pane, option.default)
            assert pane == Pane([Plot("x")], kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pane_says_that_it_waits_for_a_missing_signal(kind):
    state = state_of(signal("x"), tree=Pane([Plot("gone")], kind))
    scene = Arranger().arrange(state, (800, 400), 1, DARK)
    labels = compose(state, scene, Gesture(), DARK, lambda text, _: 7 * len(text)).labels
    assert any("waiting for the signal" in label.text for label in labels)
