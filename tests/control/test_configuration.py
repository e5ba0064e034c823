"""Which layer of the configuration wins, and where the data directory is."""

import json
import os
from pathlib import Path

import pytest

from pipeline.control.config_file import MAX_WARNINGS
from pipeline.control.configuration import gather_configuration
from pipeline.control.data_directory import DataDirectory, default_data_dir
from pipeline.errors import PipelineError
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import Instance, standard_run_dir


def test_flags_win_over_the_cfg_file_and_that_over_the_sources_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMHUB_SETTINGS", '{"port": 2, "max_clients": 2}')
    Path("hub.cfg").write_text(
        "Hub = { WSPort = 1 MaxClients = 1 MaxPoints = 11 SourcesFile = s.json"
        " Sources = { A = { Addr = cfg:1 } B = { Addr = cfg:2 } } }"
    )
    saved = {"A": "file:1", "B": "file:2", "C": "file:3", "B again": "cfg:2"}
    Path("s.json").write_text(json.dumps([{"label": label, "addr": addr} for label, addr in saved.items()]))

    found = gather_configuration(
        Instance("run"),
        Path("hub.cfg"),
        port=3,
        max_points=None,
        sources=[SourceSettings(label="A", addr="flag:1")],
    )

    assert (found.settings.port, found.settings.max_clients, found.settings.max_points) == (3, 2, 11)
    assert [(s.label, s.addr) for s in found.settings.sources] == [("A", "flag:1"), ("B", "cfg:2")]
    assert [(s.label, s.addr) for s in found.saved_sources] == [("C", "file:3")]
    assert found.settings.sources_file == str(tmp_path / "s.json")
    assert sorted(os.listdir()) == ["hub.cfg", "s.json"]  # noqa: PTH208


def test_a_bad_flag_is_named_as_in_the_cfg_file(tmp_path):
    with pytest.raises(PipelineError, match="TrustedNetworks: 'lab' is not a network"):
        gather_configuration(Instance(tmp_path), trusted_networks=["lab"])


def test_warnings_are_bounded(tmp_path):
    (tmp_path / "hub.cfg").write_text("Hub = { " + " ".join(f"K{i} = 1" for i in range(100)) + " }")
    warnings = gather_configuration(Instance(tmp_path), tmp_path / "hub.cfg").warnings
    assert all("the nearest is" in warning for warning in warnings[:MAX_WARNINGS])
    assert warnings[MAX_WARNINGS:] == ["and 80 more like these"]


def test_each_run_directory_has_a_data_directory_of_its_own(tmp_path):
    run_dirs = (standard_run_dir(), tmp_path / "a", tmp_path / "b", tmp_path / "a")
    standard, one, other, again = (default_data_dir(Instance(run_dir)) for run_dir in run_dirs)
    assert standard == Path(os.environ["XDG_DATA_HOME"], "streamhub", "default")
    assert len({standard, one, other}) == 3
    assert one == again


def test_the_token_is_made_once_and_kept_private(tmp_path):
    data = DataDirectory(tmp_path)
    token = data.token()
    assert len(token) >= 40
    assert data.token() == token
    assert data.token_file.stat().st_mode & 0o777 == 0o600
    data.token_file.write_text("\n")
    with pytest.raises(PipelineError, match="does not hold a token"):
        data.token()
    data.token_file.chmod(0o644)
    with pytest.raises(PipelineError, match="others can read"):
        data.token()


@pytest.mark.parametrize("text", ['{"format": 2}', '{"format": 1, "by_l'])
def test_a_damaged_or_later_file_of_ids_is_refused(tmp_path, text):
    (tmp_path / "source-ids.json").write_text(text)
    with pytest.raises(PipelineError, match="damaged or from a later version"):
        DataDirectory(tmp_path).load_ids()
