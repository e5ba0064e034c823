"""What an ingest counts. docs/reference/protocols.md says what to do when each one rises."""

from __future__ import annotations

from pipeline.native.records import Record


class Counters(Record):
    """They lie in the source's segment, so they outlive a restart of its ingest."""

    # Totals
    updates: int
    lost_updates: int
    samples: int
    datagrams: int
    # Datagrams that were discarded
    kernel_drops: int
    foreign_sender: int
    not_udps: int
    truncated: int
    unexpected_type: int
    bad_fragment: int
    repeated_fragments: int
    bad_config: int
    # Updates that were discarded
    before_config: int
    wrong_length: int
    oversized_updates: int
    incomplete_updates: int
    unfinished_overflow: int
    repeated_updates: int
    late_updates: int
    # Events that cost no sample
    reordered_updates: int
    restarts: int
    wild_stamps: int
    stamped_by_arrival: int
    config_changes: int
    reconnects: int
    partial_cycles: int


TOTALS = ("updates", "lost_updates", "samples", "datagrams")
"""These are no sign of trouble, so a report does not list them with the rest."""
