"""What control makes of its ingests' reports, and of their silence."""

from pipeline.control.service import SILENCE_S, LatestReports
from pipeline.protocol.messages import Source, SourceReport
from pipeline.protocol.source_settings import SourceSettings

SOURCE = Source(id="a", number=7, settings=SourceSettings(label="a", addr="127.0.0.1"), allowance_bytes=1)


def test_a_silent_ingest_reads_as_disconnected_and_keeps_its_totals():
    latest = LatestReports()
    assert latest.reports([SOURCE], now_s=0).sources["a"].state == "connecting"
    report = SourceReport(number=7, state="connected", total_received=5, samples_per_s=9)
    assert [latest.add(report, now_s) for now_s in (0, 1)] == [True, False]
    assert latest.reports([SOURCE], now_s=2).sources == {"a": report}

    silent = latest.reports([SOURCE], now_s=1 + SILENCE_S).sources["a"]
    assert (silent.state, silent.samples_per_s, silent.total_received) == ("disconnected", 0, 5)
    assert "ingest-7.log" in silent.notes[0]
    assert latest.add(report, now_s=1 + SILENCE_S)
