"""One round of the fault campaign, which has a fault of every kind."""

import pytest

from bench.faults import run_campaign
from bench.faults.space_faults import filled
from tests.support.hub import namespace

PROCESSES = ("control", "ingest", "trigger", "recorder", "gateway", "supervisord", "up")


@pytest.mark.timeout(600)
def test_every_sample_is_stored_or_in_a_gap_that_a_fault_explains(tmp_path):
    namespace("mount", "mount -t tmpfs tmpfs /dev/shm")
    report = run_campaign(tmp_path, seed=1, minutes=0)
    assert report.breaches == []
    assert report.faults.keys() >= {f"{harm} {name}" for harm in ("kill", "freeze") for name in PROCESSES}
    assert report.gaps_s.keys() >= {"dropped datagrams", "a killed ingest", "a full socket", "a restart"}
    assert report.gaps_s.keys() >= {"a relaunched producer", "short shots", "a restart whose start is lost"}
    assert report.faults.keys() >= {"stall a producer", "overlap two runs", "log out", "step the clock"}
    assert report.checked_samples > report.sent_samples * 0.75
    assert report.recordings >= 2
    assert report.shots >= 2


def test_only_the_campaigns_own_file_systems_are_filled(tmp_path):
    with pytest.raises(ValueError, match="not the campaign's own"):
        filled(tmp_path / "absent").__enter__()
