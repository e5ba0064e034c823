"""The session file: its format, its refusals, and its safety on disk."""

import os
import random
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from pipeline.errors import PipelineError
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.protocol.triggers import Qualifier, TriggerSettings
from pipeline.viewer.model.layout import MAX_PANES, MAX_TRACES, Pane, Plot, Split, evenly
from pipeline.viewer.model.state import OverlaidShot, Session, StreamerAddress
from pipeline.viewer.model.timeline import MAX_SPAN_NS, MIN_SPAN_NS
from pipeline.viewer.panes.table import KINDS
from pipeline.viewer.session import format as keys
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.session.format import parse_session, session_text

TEXT = """\
udpscope 1
source host=127.0.0.2 port=44510 multicast= iface= dataport=0
trigger signal=Coil edge=falling thr=0.25 hyst=0.02 win=0.2 pre=30 mode=single
cursors on 0.011 -0.042
tree
  split rows 0.4
    leaf
      sig Coil color=#aa00ff width=1.5 vs=auto
      sig Shunt color=#00ffaa width=2 vs=manual div=0.5 off=0
    leaf
      sig Gauge color=#ffaa00 width=1.5 vs=range
"""
SESSION = Session(
    source=StreamerAddress("127.0.0.2", 44510),
    trigger=TriggerSettings(
        signal="Coil",
        edge="falling",
        threshold=0.25,
        hysteresis=0.02,
        window_s=0.2,
        pre_percent=30,
        mode="single",
    ),
    has_cursors=True,
    cursors_ns=(11_000_000, -42_000_000),
    tree=Split(
        "rows",
        0.4,
        Pane([Plot("Coil", "#aa00ff"), Plot("Shunt", "#00ffaa", 2, scaling="manual", per_division=0.5)]),
        Pane([Plot("Gauge", "#ffaa00", scaling="range")]),
    ),
)
PIECES = [
    *" =\t\n\r\"'#\\,:[]\0\x1b\x7f\x85\xa0\u2028\ufeff\U000e0001µ電😀aZ0",
    "leaf",
    "sig",
    "color=",
    "#aabbcc",
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "session.conf").write_text(TEXT)
    return SessionFile(tmp_path / "session.conf")


def test_a_session_that_udpscope_could_hold_has_only_its_fields():
    assert parse_session(TEXT) == SESSION
    assert session_text(SESSION) == TEXT


def test_every_key_of_the_first_release_is_read_and_written_back():
    text = Path(__file__).with_name("session-version-1.conf").read_text()
    assert session_text(parse_session(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        " ".join(TEXT.split()),
        "\n".join(TEXT.split()),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " # a note\r"),
        "# Bench 2\n\n" + TEXT.replace(" ", "\t").rstrip(),
        TEXT.replace(" ", "\xa0"),
        TEXT.upper().replace("COIL", '"Coil"').replace("SHUNT", "Shunt").replace("GAUGE", "Gauge"),
        TEXT.replace("thr=0.25", "thr=+2.5E-1").replace("off=0", "off=0.0").replace("0.011", "11e-3"),
    ],
)
def test_the_way_that_it_was_typed_or_saved_changes_nothing(file, text):
    file.path.write_bytes(text.encode())
    assert (file.load(), file.fault) == (SESSION, "")


def test_the_locale_changes_nothing(file):
    text = TEXT.replace("Gauge", "Größe")
    file.path.write_bytes(text.encode())
    script = (
        "import locale, sys; from pipeline.viewer.session.files import SessionFile;"
        "locale._override_localeconv = {'decimal_point': ',', 'thousands_sep': '.'};"
        "file = SessionFile(sys.argv[1]); file.save(file.load())"
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(
        [sys.executable, "-c", script, file.path], env=os.environ | ascii_only, check=True, timeout=60
    )
    assert file.path.read_bytes() == text.encode()


@pytest.mark.parametrize("name", ["leaf", "a=b", "it's", 'inch"', "back\\slash", "probe#2", "m[1]"])
def test_a_name_that_udpscope_leaves_unquoted(name):
    assert parse_session(f"udpscope 1 tree leaf sig {name} width=2").tree == Pane([Plot(name, width_pt=2)])


def random_session(dice):
    def name():
        return "".join(dice.choices(PIECES, k=dice.randint(1, 6)))

    def real():
        return dice.choice(
            [0.0, 1.0, dice.uniform(-9, 9), dice.uniform(-9, 9) * 10.0 ** dice.randint(-300, 300)]
        )

    def some(**values):
        return {field: value for field, value in values.items() if dice.random() < 0.6}

    def plot():
        return Plot(
            name(),
            **some(colour=f"#{dice.getrandbits(24):06x}", width_pt=dice.uniform(0.5, 8), alias=name()),
            **some(markers="off", scaling=dice.choice(["range", "manual"]), is_log=True, style="bits"),
            **some(per_division=abs(real()) or 2.0, offset=real()),
        )

    def node(depth):
        if dice.random() < 0.8**depth - 0.3:
            return Split(dice.choice(["cols", "rows"]), dice.random(), node(depth + 1), node(depth + 1))
        options = some(window="flat-top", db=False, logfreq=True, averages=dice.randint(5, 1024))
        return Pane(
            [plot() for _ in range(dice.randrange(3))],
            options=options,
            **some(kind=dice.choice(["vector", "spectrum"]), mode="mixed", is_measured=True),
        )

    kinds = [{}, {"kind": "mask", "mask": 2**64 - 1, "pattern": 0}, {"kind": "runt", "upper": 1e308}]
    trigger = TriggerSettings(
        **dice.choice(kinds),
        **some(signal=name(), edge="both", threshold=real(), hysteresis=abs(real()), mode="auto"),
        **some(window_s=1e-4, pre_percent=0, holdoff_s=0, crossing="enter", longer_s=1e-9, shorter_s=2),
        **some(qualifier=Qualifier(signal=name(), **dice.choice([{"above": 0}, {"below": real()}]))),
    )
    source = some(
        host="rig-7.lab", port=1, multicast="239.1.2.3", interface=name(), data_port=9, silence_s=0.1
    )
    return Session(
        **some(tree=node(0), source=StreamerAddress(**source), trigger=trigger, is_armed=True, theme="light"),
        **some(trigger_name='a "b"=#µ', has_cursors=True, span_ns=dice.randint(MIN_SPAN_NS, MAX_SPAN_NS)),
        **some(cursors_ns=(dice.randrange(-(2**63), 2**63), dice.randrange(99)), size_pt=(1280, 900)),
        **some(measures_between=True, has_only_shots=True),
        overlays=tuple(OverlaidShot(name(), dice.randrange(2**63)) for _ in range(dice.randrange(3))),
        calibrations=[
            Calibration(source=name(), signal=name(), **some(scale=real() or -2, offset=real(), unit=name()))
            for _ in range(dice.randrange(3))
        ],
        layouts=[SignalLayout(source=name(), signal=name(), layout="rows") for _ in range(dice.randrange(3))],
    )


def test_any_session_comes_back_the_same_from_printable_text():
    for seed in range(300):
        session = random_session(random.Random(seed))
        text = session_text(session)
        assert text.replace("\n", "").isprintable(), seed
        assert parse_session(text) == session, seed


def test_a_damaged_file_loads_or_is_refused_in_one_printable_line():
    for seed in range(1000):
        dice = random.Random(seed)
        text = session_text(random_session(dice))
        at = dice.randrange(len(text))
        try:
            session = parse_session(text[:at] + dice.choice(PIECES) + text[at + dice.randrange(9) :])
        except PipelineError as error:
            refusal = str(error)
        else:
            assert parse_session(session_text(session)) == session, seed
            continue
        assert re.match(r"line \d+: ", refusal), seed
        assert refusal.isprintable(), seed


def test_every_field_of_the_model_has_a_key():
    def keyed(*tables):
        return {key.field for table in tables for key in table.values()}

    def declared(model):
        return {field.name for field in fields(model)}

    statements = {
        "tree",
        "source",
        "trigger",
        "has_cursors",
        "cursors_ns",
        "size_pt",
        "calibrations",
        "layouts",
        "overlays",
    }
    assert declared(Session) == keyed(keys.ARMING, keys.VIEW) | statements
    assert declared(OverlaidShot) == keyed(keys.OVERLAY)
    assert declared(StreamerAddress) == keyed(keys.SOURCE)
    assert declared(Pane) == keyed(keys.PANE) | {"plots", "options", "id"}
    assert {option.word for kind in KINDS.values() for option in kind.options} == keyed(keys.PANE_OPTIONS)
    assert declared(Plot) == keyed(keys.PLOT) | {"key"}
    assert set(TriggerSettings.model_fields) == keyed(keys.TRIGGER) | {"qualifier"}


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("udpscope 1", "udpscope 2", 1, "version 2"),
        ("udpscope 1", "Hub = {", 1, "not a session file"),
        ("port=44510", "port=70000", 2, "'port=70000' must be from 1 to 65535"),
        ("port=44510", "port = 44510", 2, "a space between 'port' and its `=`"),
        ("port=44510", "port=1 port=2", 2, "port is given twice"),
        ("multicast=", "multicast=127.0.0.1", 2, "multicast: '127.0.0.1' is not a multicast group"),
        ("host=127.0.0.2", "host=", 2, "host: "),
        ("thr=0.25", "thr=0,25", 3, "'thr=0,25' has a comma; use a decimal point"),
        ("thr=0.25", "thr=nan", 3, "not a finite number"),
        ("thr=0.25", "thr=1e999", 3, "not a finite number"),
        ("hyst=", "hist=", 3, "no key 'hist'; did you mean hyst?"),
        ("pre=30", "pre=130", 3, "pre: "),
        ("pre=30", "kind=runt", 3, "needs an upper level"),
        ("pre=30", "above=1", 3, "while: "),
        ("edge=falling", "edge=faling", 3, "did you mean falling?"),
        ("cursors on", "cursor on", 4, "did you mean cursors?"),
        ("0.011", "0,011", 4, "cursor A's time '0,011' has a comma"),
        ("0.011", "1e300", 4, "must be from"),
        ("tree", "view span=4e7 tree", 5, "to 31622400 s"),
        ("tree", "view span=9e-8 tree", 5, "from 0.0000001"),
        ("tree", "view width=0 tree", 5, "from 1 to"),
        ("tree", "cursors off 0 0 tree", 5, "cursors is given twice"),
        ("tree", "calibration source=a signal=b scale=0 tree", 5, "scale: 0 would flatten"),
        ("tree", "overlay shot=7 tree", 5, "needs both shot and time"),
        ("rows 0.4", "rows 1", 6, "below 1"),
        ("rows 0.4", "rows 0.4 leaf averages=1025", 6, "from 1 to 1024"),
        ("split rows 0.4", "", 10, "outside the tree"),
        ("split rows 0.4", "split rows 0.4 split cols 0.5", 11, "the file ends before a split or a leaf"),
        ("sig Coil", "sig", 8, "needs the signal's name"),
        ("sig Coil", "sig Coil current", 8, "needs double quotes"),
        ("sig Coil", 'sig "Coil', 8, "a quotation must end"),
        ("sig Coil", r'sig "C:\coil"', 8, "stray backslash"),
        ("sig Coil", r'sig "\ud800"', 8, "surrogate"),
        ("sig Coil", "sig " + "x" * 401, 8, "limit of 400"),
        ("#aa00ff", "red", 8, "not a colour"),
        ("#aa00ff", " #aa00ff", 8, "'#aa00ff'"),
        ("width=2", "width=9", 9, "from 0.5 to 8"),
        ("div=0.5", "div=0", 9, "above 0"),
        ("Gauge", "Gr\udcf6\udcdfe", 11, "not UTF-8"),
    ],
)
def test_a_faulty_file_is_reported_and_neither_applied_nor_replaced(file, old, new, line, cause):
    data = TEXT.replace(old, new, 1).encode(errors="surrogateescape")
    file.path.write_bytes(data)
    assert file.load() == Session()
    assert file.fault.startswith(f"{file.path}, line {line}: ")
    assert cause in file.fault
    with pytest.raises(PipelineError, match=re.escape(cause)):
        file.save(SESSION)
    assert file.path.read_bytes() == data


def test_the_limits_on_panes_and_traces():
    full = Session(evenly([Pane([Plot(f"s{n}") for n in range(MAX_TRACES)])] * MAX_PANES, "rows"))
    assert parse_session(session_text(full)) == full
    with pytest.raises(PipelineError, match="limited to 64 signals"):
        parse_session(session_text(full) + "sig another")
    with pytest.raises(PipelineError, match="limited to 64 panes"):
        parse_session("udpscope 1 tree" + " split rows 0.5" * 100_000)
    with pytest.raises(PipelineError, match="limited to 16,384 array"):
        parse_session("udpscope 1" + " array source=a signal=b layout=rows" * 20_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkdir, "not an ordinary file"),
        (os.mkfifo, "not an ordinary file"),
        (lambda path: path.symlink_to(path), "cannot read"),
        (lambda path: path.write_bytes(b" " * (2**24 + 1)), "over the limit of 16 MiB"),
        (lambda path: path.write_text(TEXT, encoding="utf-16"), "not UTF-8"),
        (lambda path: path.write_text(TEXT, encoding="utf-16-le"), "not UTF-8"),
    ],
)
def test_something_that_cannot_be_read(tmp_path, make, cause):
    file = SessionFile(tmp_path / "odd")
    make(file.path)
    assert file.load() == Session()
    assert cause in file.fault
    assert str(file.path) in file.fault
    with pytest.raises(PipelineError, match=cause):
        file.save(SESSION)


def test_a_missing_or_empty_file_is_a_new_session_and_is_written(tmp_path):
    (tmp_path / "empty").touch()
    for file in map(SessionFile, (tmp_path / "new/directory/session.conf", tmp_path / "empty")):
        assert (file.load(), file.fault) == (Session(), "")
        file.save(SESSION)
        assert file.path.read_text() == TEXT


def test_saving_follows_a_link_and_keeps_the_mode(file, tmp_path):
    file.path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(file.path)
    SessionFile(link).save(Session(theme="light"))
    assert file.load() == Session(theme="light")
    assert (link.is_symlink(), file.path.stat().st_mode & 0o777) == (True, 0o640)
    assert sorted(tmp_path.iterdir()) == [link, file.path]


def test_an_edit_made_while_the_window_is_open_is_not_lost(file):
    file.load()
    file.path.write_text(TEXT + "half an edit")
    with pytest.raises(PipelineError, match="line 12"):
        file.save(Session())

    file.load()
    file.path.write_text(TEXT)
    with pytest.raises(PipelineError, match="was faulty when the window opened"):
        file.save(Session())
    assert file.path.read_text() == TEXT

    file.path.unlink()
    file.save(Session())
    file.save(SESSION)
    assert file.path.read_text() == TEXT


def test_a_session_that_could_not_be_loaded_again_leaves_the_last_good_one(file):
    with pytest.raises(PipelineError, match="off=nan"):
        file.save(Session(Pane([Plot("Coil", offset=float("nan"))])))
    assert file.path.read_text() == TEXT
