"""A plain UDPS decoder, the oracle for the kernel. It shares no code with the product.

It sees a whole recording at once, from a producer that keeps one CONFIG and one steady pace.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

DATA, CONFIG = 0, 1
PACKET, FIRST, LAST, FULL = range(4)
ACCUMULATE = 1
FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "Q", 7: "q", 9: "f", 10: "d"}
QUANTISED = {1: ("B", 0, 255), 2: ("b", 127, 254), 3: ("H", 0, 65535), 4: ("h", 32767, 65534)}
REORDER_NS = 50_000_000
HRT = "hrt"


class Signal(NamedTuple):
    name: str
    type_code: int
    quant: int
    dimensions: int
    rows: int
    columns: int
    low: float
    high: float
    mode: int
    rate_hz: float
    time_signal: int
    unit: bytes

    @property
    def elements(self):
        return self.rows * self.columns


class Update(NamedTuple):
    number: int
    hrt: int
    cycles: int
    values: list
    """For each signal."""


@dataclass
class Samples:
    clock: object
    times_ns: list = field(default_factory=list)
    """On that clock."""
    values: list = field(default_factory=list)
    losses: list = field(default_factory=list)
    """The index of the sample after each gap, and how many updates the gap took."""


def decode(arrivals, layouts):
    """Samples by name, and the updates that were kept, from (arrival_ns, datagram) pairs."""
    ((_, config),) = _reassemble(arrivals, CONFIG).values()
    signals, accumulates, hrt_hz = _read_config(config)
    updates = [_read_update(number, payload, signals, accumulates) for number, payload in _in_time(arrivals)]
    expected = {}
    for index, signal in enumerate(signals):
        for name, places in _channels(signal, layouts.get(signal.name)).items():
            expected[name] = _samples(index, places, signals, updates, hrt_hz)
    return expected, updates


def _channels(signal, layout):
    """The places of each stored signal's samples among one cycle's values."""
    name, width, every = signal.name, signal.columns, range(signal.elements)
    if layout == "rows":
        return {f"{name}[{row},:]": every[row * width :][:width] for row in range(signal.rows)}
    if layout == "columns":
        return {f"{name}[:,{column}]": every[column::width] for column in range(width)}
    return {name: every}


def _reassemble(arrivals, wanted_kind):
    """When each payload first became whole, and its bytes, by counter."""
    parts, whole = defaultdict(dict), {}
    for arrival_ns, datagram in arrivals:
        _, kind, counter, index, count, size_bytes = struct.unpack_from("<IBIHHI", datagram)
        if kind == wanted_kind and counter not in whole:
            parts[counter][index] = datagram[17 : 17 + size_bytes]
            if len(parts[counter]) == count:
                whole[counter] = arrival_ns, b"".join(parts[counter][at] for at in range(count))
    return whole


def _in_time(arrivals):
    """The updates in counter order, less those that a later one had to wait too long for."""
    whole = _reassemble(arrivals, DATA)
    origin = next(iter(whole)) - 2**31
    kept, earliest_later_ns = [], float("inf")
    for counter in sorted(whole, key=lambda counter: (counter - origin) % 2**32, reverse=True):
        arrival_ns, payload = whole[counter]
        if arrival_ns <= earliest_later_ns + REORDER_NS:
            kept.insert(0, ((counter - origin) % 2**32, payload))
        earliest_later_ns = min(earliest_later_ns, arrival_ns)
    return kept


def _read_config(payload):
    (count,) = struct.unpack_from("<I", payload)
    rows = [struct.unpack_from("<64sBBBIIddBdI32s", payload, 4 + 136 * number) for number in range(count)]
    trailer = payload[4 + 136 * count :]
    mode, hrt_hz = struct.unpack_from("<BQ", trailer if len(trailer) >= 9 else trailer[:1] + bytes(9))
    return [Signal(name.rstrip(b"\0").decode(), *rest) for name, *rest in rows], mode == ACCUMULATE, hrt_hz


def _read_update(number, payload, signals, accumulates):
    hrt, cycles = (
        struct.unpack_from("<QI", payload) if accumulates else (*struct.unpack_from("<Q", payload), 1)
    )
    at, values = 12 if accumulates else 8, []
    for signal in signals:
        code, bias, steps = QUANTISED.get(signal.quant) or (FORMATS[signal.type_code], 0, 0)
        layout = f"<{cycles * signal.elements}{code}"
        raw = struct.unpack_from(layout, payload, at)
        at += struct.calcsize(layout)
        values.append(
            [signal.low + (q + bias) / steps * (signal.high - signal.low) for q in raw] if steps else raw
        )
    assert at == len(payload)
    return Update(number, hrt, cycles, values)


def _samples(index, places, signals, updates, hrt_hz):
    signal, elements = signals[index]._replace(rows=len(places), columns=1), signals[index].elements
    is_time = any(other.mode != PACKET and other.time_signal == index for other in signals)
    clock = index if is_time else HRT if signal.mode == PACKET else signal.time_signal
    if clock == HRT and not hrt_hz:
        stamps = None
    elif clock == HRT:
        stamps = [[Fraction(update.hrt * 10**9, hrt_hz)] for update in updates]
    else:
        stamps = _unwrapped_ns(signals[clock], [update.values[clock] for update in updates])
    samples = Samples(clock)
    for earlier, update in zip([None, *updates], updates, strict=False):
        if earlier and (lost := update.number - earlier.number - 1):
            samples.losses.append((len(samples.values), lost))
        values = update.values[index]
        samples.values += [values[at + place] for at in range(0, len(values), elements) for place in places]
    if stamps and (is_time or signal.mode == FULL):
        samples.times_ns = [stamp for each in stamps for stamp in each]
    elif stamps:
        samples.times_ns = _burst_times(signal, updates, stamps, clock == HRT)
    return samples


def _unwrapped_ns(signal, readings):
    unit_ns, wrap = 1 if signal.type_code == 6 else 1000, 2**32 if signal.type_code in (4, 5) else 0
    first = readings[0][0]
    return [[int((value - first) % wrap if wrap else value) * unit_ns for value in each] for each in readings]


def _burst_times(signal, updates, stamps, by_hrt):
    cycle_ns = next(
        Fraction(later[0] - earlier[0], update.cycles)
        for (update, earlier), (following, later) in pairwise(zip(updates, stamps, strict=True))
        if following.number == update.number + 1
    )
    step_ns = 1e9 / signal.rate_hz if signal.rate_hz else float(cycle_ns / signal.elements)
    anchored = 0 if signal.mode == FIRST else signal.elements - 1
    offsets_ns = [round((k - anchored) * step_ns) for k in range(signal.elements)]
    times_ns = []
    for update, each in zip(updates, stamps, strict=True):
        for cycle in range(update.cycles):
            anchor_ns = each[0] + cycle * cycle_ns if by_hrt else each[cycle * len(each) // update.cycles]
            whole_ns = round(anchor_ns)
            times_ns += [whole_ns + offset_ns for offset_ns in offsets_ns]
    return times_ns
