"""The table of the kinds of source."""

import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.ingest.sources.raw_udp import RawUdp
from pipeline.ingest.sources.table import CONNECTIONS, connection_class
from pipeline.ingest.sources.udps_multicast import UdpsMulticast
from pipeline.ingest.sources.udps_unicast import UdpsUnicast
from pipeline.protocol.source_settings import SOURCE_KINDS, SourceSettings


def test_every_kind_has_its_code():
    assert CONNECTIONS.keys() == set(SOURCE_KINDS)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, UdpsUnicast),
        ({"multicast_group": "239.1.2.3"}, UdpsMulticast),
        ({"marte_signals": "v:int8"}, RawUdp),
        ({"marte_signals": "v:int8", "multicast_group": "239.1.2.3"}, RawUdp),
    ],
)
def test_the_settings_choose_the_kind(settings, wanted):
    assert connection_class(SourceSettings(label="", addr="127.0.0.1", **settings)) is wanted


def test_the_doctor_can_use_every_kind_without_numba():
    script = "import sys, pipeline.ingest.sources.table; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0
