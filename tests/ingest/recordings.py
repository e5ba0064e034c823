"""Random streams, and a bad network to send them through. Arrivals are (time, datagram) pairs."""

from dataclasses import replace

import numpy as np

from pipeline.wire import udps
from pipeline.wire.udps import PacketType, PublishMode, TimeMode
from tests.ingest.packets import CODES, MS, US, Format, S, signal

SHAPES = [(1, 1), (1, 1), (2, 1), (10, 1), (1, 25), (4, 5), (125, 1), (20, 25)]
"""Each divides a millisecond into whole microseconds."""
TIME_TYPES = ["u8", "u8", "u4", "i4", "i8", "f8"]
CLEAN_TAIL_NS = 200 * MS
"""Longer than any delay, so that the last update to arrive is the last that was sent."""


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_format(rng, cycle_ns):
    """Also returns the names of its time signals."""
    times = [
        signal(f"t{number}", _pick(rng, TIME_TYPES), _pick(rng, [1, 1, 10, 20]))
        for number in range(rng.integers(3))
    ]
    signals = [*times]
    # The first few use each time signal, so that it is one.
    for number in range(len(times) + rng.integers(1, 7)):
        rows, columns = _pick(rng, SHAPES)
        is_timed = number < len(times) or (times and rng.random() < 0.6)
        time = times[number % len(times)] if is_timed else None
        mode = TimeMode(rng.integers(1, 4)) if time else TimeMode.PACKET
        if mode == TimeMode.FULL_ARRAY:
            rows, columns = time.elements, 1
        low, quant_type = rng.normal(0, 100), _pick(rng, [0, 0, 0, 0, 1, 2, 3, 4])
        signals.append(
            signal(
                f"v{number}",
                _pick(rng, ["f4", "f8"] if quant_type else list(CODES)),
                rows,
                mode,
                _pick(rng, [0.0, rows * columns * S / cycle_ns]),
                num_cols=columns,
                quant_type=quant_type,
                range_min=low,
                range_max=low + rng.uniform(1, 100),
                time_signal_index=times.index(time) if time else udps.NO_TIME_SIGNAL,
            )
        )
    order = rng.permutation(len(signals)).tolist()
    signals = [
        replace(s, time_signal_index=order.index(s.time_signal_index)) if s.time_mode else s
        for s in (signals[index] for index in order)
    ]
    trailer_bytes = _pick(rng, [0, 1, 5, 9, 9, 9, 9, 9, 14])
    mode = PublishMode(rng.integers(3)) if trailer_bytes else PublishMode.STRICT
    form = Format(*signals, mode=mode, hrt_hz=_pick(rng, [10**6, S, 2_400_000_000]))
    form.payload = (form.payload + b"later")[: len(form.payload) - 9 + trailer_bytes]
    return form, {time.name for time in times}


def _with_matrices(rng, form, time_names, layouts):
    """Most arrays become one channel among several."""
    signals = list(form.config.signals)
    for index, each in enumerate(signals):
        if each.elements > 1 and each.name not in time_names and rng.random() < 0.8:
            layouts[each.name], channels = _pick(rng, ["rows", "columns"]), _pick(rng, [2, 3, 7])
            rows, columns = (channels, each.elements)[:: 1 if layouts[each.name] == "rows" else -1]
            signals[index] = replace(each, num_dimensions=2, num_rows=rows, num_cols=columns)
    return Format(*signals, mode=form.config.publish_mode, hrt_hz=form.config.hrt_frequency_hz)


def random_stream(rng, *, fragmented=True, layouts=None):
    """The CONFIG's arrivals, and those of each update, with its fragments in any order.

    Given a dict as `layouts`, it has matrices of channels, and enters them there.
    """
    cycle_ns = _pick(rng, [2, 5, 10]) * MS
    form, time_names = random_format(rng, cycle_ns)
    if layouts is not None:
        form = _with_matrices(rng, form, time_names, layouts)
    first_counter = _pick(rng, [0, 77, 2**32 - 20, 2**31 - 20])
    first_us = _pick(rng, [0, 2**32 - 100_000, 2**31 - 100_000, 10**12])
    config = udps.fragment(PacketType.CONFIG, 5, form.payload, int(rng.integers(30, 2000)))
    updates, cycle = [], 0
    while cycle * cycle_ns < 500 * MS:
        cycles = int(rng.integers(1, 4)) if form.config.publish_mode == PublishMode.ACCUMULATE else 1
        values = [
            _stamps(s, dtype, first_us + cycle * cycle_ns // US, cycles, cycle_ns)
            if s.name in time_names
            else np.frombuffer(rng.bytes(cycles * s.elements * dtype.itemsize), dtype)
            for s, dtype in zip(form.config.signals, form.dtypes, strict=True)
        ]
        hrt = (first_us * US + cycle * cycle_ns) * form.config.hrt_frequency_hz // S
        size_bytes = sum(each.nbytes for each in values)
        buffer_bytes = (
            _pick(rng, [size_bytes // 9 + 1, size_bytes // 2 + 1, 1383, 65490]) if fragmented else 65490
        )
        datagrams = form.update(
            first_counter + len(updates), hrt, *values, cycles=cycles, datagram_bytes=17 + buffer_bytes
        )
        cycle += cycles
        sent_ns = MS + cycle * cycle_ns + int(rng.integers(200 * US))
        updates.append([(sent_ns, datagrams[index]) for index in rng.permutation(len(datagrams))])
    return [(0, config[index]) for index in rng.permutation(len(config))], updates


def _stamps(descriptor, dtype, first_us, cycles, cycle_ns):
    stamps_us = first_us + np.arange(cycles * descriptor.elements) * (cycle_ns // US // descriptor.elements)
    return (stamps_us * (US if dtype == np.uint64 else 1)).astype(dtype)


def through_a_bad_network(rng, updates):
    """Loses, delays and repeats updates and fragments. No delay is near the limit of patience."""
    arrivals, fault_share = [], _pick(rng, [0.1, 0.4])
    for number, update in enumerate(updates):
        is_spared = number < 2 or update[0][0] > updates[-1][0][0] - CLEAN_TAIL_NS
        fault = None if is_spared or rng.random() > fault_share else _pick(rng, ["lose", "delay", "repeat"])
        struck = set(range(len(update))) if rng.random() < 0.5 else {rng.integers(len(update))}
        delay_ns = int(_pick(rng, [rng.integers(30 * MS), rng.integers(120 * MS, 150 * MS)]))
        for index, (at_ns, datagram) in enumerate(update):
            if index not in struck or fault in (None, "repeat"):
                arrivals.append((at_ns, datagram))
            if index in struck and fault in ("delay", "repeat"):
                arrivals.append((at_ns + delay_ns, datagram))
    return sorted(arrivals, key=lambda arrival: arrival[0])


def mangled(rng, data):
    """Cut, lengthened, replaced, or with a few bytes changed, most often near the start."""
    how, data = rng.integers(8), bytearray(data)
    if how == 0:
        return bytes(data[: rng.integers(len(data))])
    if how == 1:
        return bytes(data) + rng.bytes(int(rng.integers(1, 40)))
    if how == 2:
        return rng.bytes(int(rng.integers(60)))
    for _ in range(rng.integers(1, 4)):
        at, width = rng.integers(min(len(data), _pick(rng, [17, 40, 10**6]))), _pick(rng, [1, 1, 2, 4, 8])
        data[at : at + width] = _pick(rng, [rng.bytes(width), b"\xff" * width, bytes(width)])[
            : len(data) - at
        ]
    return bytes(data)
