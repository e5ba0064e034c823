"""Reading and writing SourcesFile."""

import json
import re
import resource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.control.sources_file import SourcesFile, read_sources_file, write_sources_file
from pipeline.errors import PipelineError
from pipeline.protocol.settings import Calibration
from pipeline.protocol.source_settings import SourceSettings

TEXT = """[
  {"label": "coils", "addr": "192.0.2.1:5000"},
  {"label": "é", "addr": "192.0.2.2:5000", "multicastGroup": "239.1.2.3", "dataPort": 5004},
  {"source": "coils", "signal": "Ip", "scale": 0.25, "offset": -2.0, "unit": "kA"}
]
"""
CONTENT = SourcesFile(
    [
        SourceSettings(label="coils", addr="192.0.2.1:5000"),
        SourceSettings(label="é", addr="192.0.2.2:5000", multicast_group="239.1.2.3", data_port=5004),
    ],
    [Calibration(source="coils", signal="Ip", scale=0.25, offset=-2, unit="kA")],
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sources.json"


@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("", "utf-8")])
def test_reading(path, line_end, encoding):
    path.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert read_sources_file(path) == CONTENT


def test_writing_adds_nothing_that_streamhub_does_not_know(path):
    write_sources_file(path, CONTENT.sources, CONTENT.calibration)
    assert path.read_text() == TEXT


def test_hostile_labels_and_our_own_settings_come_back_and_stay_flat(path):
    source = SourceSettings(
        label='}{"\\{\n\x1b', addr="a:1", clock="utc", silence_s=9, time_modes="full-first"
    )
    write_sources_file(path, [source], [])
    assert read_sources_file(path).sources == [source]
    assert [json.loads(span)["label"] for span in re.findall(r"\{.*?\}", path.read_text())] == [source.label]


def test_absent_and_empty_files(path):
    assert read_sources_file(path) is None
    path.touch()
    assert read_sources_file(path) == SourcesFile()
    write_sources_file(path, [], [])
    assert read_sources_file(path) == SourcesFile()


def test_misspelt_keys_and_repeats_get_warnings(path):
    path.write_text('[{"addr": "a:1", "lable": "x", "dataPort": null},\n{"addr": "a:1", "label": "y"}]')
    found = read_sources_file(path)
    assert found.sources == [SourceSettings(label="a:1", addr="a:1")]
    assert "line 1: unknown key 'lable' is ignored; the nearest is label" in found.warnings[0]
    assert "line 2: a:1 is listed already" in found.warnings[1]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{"addr": "b:1"', "not valid JSON"),
        ("", "not valid JSON"),
        ('"b:1"', "must be an object"),
        ('{"adr": "b:1"}', 'either "addr"'),
        ('{"addr": "b:1", "addr": "c:1"}', "twice"),
        ('{"addr": "b:70000"}', "addr: "),
        ('{"addr": "b:1", "dataPort": true}', "dataPort"),
        ('{"addr": "b:1", "dataPort": ' + "9" * 5000 + "}", "dataPort"),
        ('{"addr": "b:1", "extra": {"a": 1}}', "flat"),
        ('{"addr": "b:1", "label": "one"}', "already labelled"),
        ('{"addr": "b:1", "label": "\udce9"}', "UTF-8"),
        ('{"signal": "x"}', "source: "),
        ('{"source": "one", "signal": "x", "scale": NaN}', "scale: "),
        ('{"source": "one", "signal": "x", "scale": 0}', "scale: "),
        ('{"source": "one", "signal": "x", "scale": null}', "scale: "),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_malformed_entry_is_refused_with_its_line(path, entry, words):
    path.write_text(f'\n[{{"addr": "a:1",\n"label": "one"}} ,\n {entry}]', errors="surrogateescape")
    with pytest.raises(PipelineError, match=r"sources\.json, line 4: ") as caught:
        read_sources_file(path)
    assert words in str(caught.value)


@pytest.mark.parametrize("data", [b'{"addr": "a:1"}', b"[" * 100_000, TEXT.encode("utf-16")], ids=len)
def test_a_file_of_another_shape_is_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(PipelineError, match="line 1: "):
        read_sources_file(path)


def test_a_failed_write_leaves_the_old_file_and_no_draft(path):
    path.write_text("[]")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(PipelineError, match="cannot write"):
            write_sources_file(path, CONTENT.sources, CONTENT.calibration)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "[]"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_mode(path):
    real = path.with_name("real.json")
    real.touch()
    real.chmod(0o664)
    path.symlink_to(real)
    write_sources_file(path, CONTENT.sources, CONTENT.calibration)
    assert path.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (TEXT, 0o664)


names = st.text(min_size=1, max_size=8).filter(str.strip)
numbers = st.floats(allow_nan=False, allow_infinity=False)
entries = st.builds(
    Calibration,
    source=names,
    signal=names,
    scale=numbers.filter(bool),
    offset=numbers,
    unit=st.text(max_size=4),
)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(names, unique=True, max_size=3), st.lists(entries, max_size=3), st.randoms(use_true_random=False)
)
def test_what_is_saved_comes_back_exactly_and_if_mangled_is_read_or_refused_with_a_line(
    tmp_path_factory, labels, calibration, chance
):
    path = tmp_path_factory.getbasetemp() / "any-sources.json"
    sources = [SourceSettings(label=label, addr=f"a:{port}") for port, label in enumerate(labels, start=1)]
    write_sources_file(path, sources, calibration)
    assert read_sources_file(path) == SourcesFile(sources, calibration)

    data = bytearray(path.read_bytes())
    for _ in range(5):
        data[chance.randrange(len(data))] = chance.choice(b'[]{}",:\\\n\r 0e\xff')
        path.write_bytes(data)
        try:
            read_sources_file(path)
        except PipelineError as error:
            assert re.fullmatch(r".*, line \d+: .+", str(error))  # noqa: PT017 (it may also be read)
