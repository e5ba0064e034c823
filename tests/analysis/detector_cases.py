"""Signals with known events, for each kind of trigger. Instants are in samples, one microsecond apart."""

from math import inf, nan

US = 1e-6
PULSES = [0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 0]
"""1, 3 and 5 samples wide at half height."""
HALF = {"threshold": 0.5}
BAND = {"threshold": 1, "upper": 3}
RAMPS = [0, 4, 0, 0, 1, 2, 3, 4, 2, 0]

CASES = {
    "edge": (HALF, [0, 0, 1, 1, 1, 1, 0, 0], [1.5]),
    "width": (HALF | {"kind": "width", "longer_s": 3 * US}, [0, 0, 1, 1, 1, 1, 0, 0], [5.5]),
    "interpolated": ({"threshold": 1}, [0, 4], [0.25]),
    "reaching the level counts": ({"threshold": 1}, [0, 1, 1, 2, 0], [1]),
    "just short of the level": ({"threshold": 1}, [0, 0.999, 0], []),
    "already above": (HALF, [1, 1, 0, 1], [2.5]),
    "falling": (HALF | {"edge": "falling"}, [0, 1, 0, 1], [1.5]),
    "both": (HALF | {"edge": "both"}, [0, 1, 0, 1], [0.5, 1.5, 2.5]),
    "noise without hysteresis": ({"threshold": 2}, [0, 3, 1, 3, 0, 4], [2 / 3, 2.5, 4.5]),
    "noise within the hysteresis": ({"threshold": 2, "hysteresis": 1}, [0, 3, 1, 3, 0, 4], [2 / 3, 4.5]),
    "falling hysteresis": ({"threshold": 2, "hysteresis": 1, "edge": "falling"}, [3, 1, 4, 0], [2.5]),
    "both alternate": ({"threshold": 2, "hysteresis": 1, "edge": "both"}, [0, 2, 0, 4, 0, 4], [1, 3.5, 4.5]),
    "an edge during NaN": (HALF, [0, nan, 1, 0, 1], [2, 3.5]),
    "no edge to infinity": (HALF, [0, inf, 0], []),
    "huge values": ({}, [-1.7e308, 1.7e308], [0.5]),
    "width shorter": (HALF | {"kind": "width", "shorter_s": 2 * US}, PULSES, [1.5]),
    "width longer": (HALF | {"kind": "width", "longer_s": 4 * US}, PULSES, [13.5]),
    "width between": (HALF | {"kind": "width", "longer_s": 2 * US, "shorter_s": 4 * US}, PULSES, [6.5]),
    "width just too short": (HALF | {"kind": "width", "longer_s": 5.001 * US}, PULSES, []),
    "width just too long": (HALF | {"kind": "width", "shorter_s": 0.999 * US}, PULSES, []),
    "width of low pulses": (HALF | {"kind": "width", "edge": "falling", "longer_s": US}, PULSES, [3.5, 8.5]),
    "width with no start": (HALF | {"kind": "width", "longer_s": US}, [1, 1, 1, 0], []),
    "width over a dip": (
        {"kind": "width", "threshold": 2, "hysteresis": 1, "longer_s": 3 * US},
        [0, 4, 1.5, 4, 0],
        [3.75],
    ),
    "window leave": (BAND | {"kind": "window"}, [2, 4, 2, 0, 2], [0.5, 2.5]),
    "window edge is inside": (BAND | {"kind": "window"}, [2, 3, 1, 2], []),
    "window enter": (BAND | {"kind": "window", "crossing": "enter"}, [2, 4, 2, 0, 2], [1.5, 3.5]),
    "window jumped over": (BAND | {"kind": "window", "crossing": "enter"}, [0, 4, 0], []),
    "window hysteresis": (BAND | {"kind": "window", "hysteresis": 0.5}, [2, 4, 2.75, 4, 2, 4], [0.5, 4.5]),
    "runt": (BAND | {"kind": "runt"}, [0, 4, 0, 2, 0], [3.5]),
    "runt that reaches the top": (BAND | {"kind": "runt"}, [0, 3, 0], []),
    "runt that never starts": (BAND | {"kind": "runt"}, [0, 0.99, 0], []),
    "runt downward": (BAND | {"kind": "runt", "edge": "falling"}, [4, 0, 4, 2, 4], [3.5]),
    "slope fast": (BAND | {"kind": "slope", "shorter_s": US}, RAMPS, [0.75]),
    "slope slow": (BAND | {"kind": "slope", "longer_s": 2 * US}, RAMPS, [6]),
    "slope just too fast": (BAND | {"kind": "slope", "longer_s": 2.001 * US}, RAMPS, []),
    "slope falling": (BAND | {"kind": "slope", "edge": "falling", "longer_s": US}, RAMPS, [8.5]),
    "slope that turns back": (BAND | {"kind": "slope", "shorter_s": 9 * US}, [0, 2, 0], []),
    "dropout": (HALF | {"kind": "dropout", "longer_s": 3 * US}, [0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0], [5.5]),
    "dropout just avoided": (HALF | {"kind": "dropout", "longer_s": 3 * US}, [0, 1, 0, 0, 1, 0, 0, 1], []),
    "dropout ended by an edge": (HALF | {"kind": "dropout", "longer_s": 2.9 * US}, [0, 1, 0, 0, 1], [3.4]),
    "dropout before any edge": (HALF | {"kind": "dropout", "longer_s": US}, [0, 0, 0, 0], []),
    "dropout of both edges": (
        HALF | {"kind": "dropout", "edge": "both", "longer_s": 2 * US},
        PULSES,
        [5.5, 10.5],
    ),
    "mask": ({"kind": "mask", "mask": 0b110}, [0, 2, 7, 6, 4, 14], [2, 5]),
    "mask pattern": ({"kind": "mask", "mask": 0b110, "pattern": 0b010}, [0, 6, 3, 2, 0], [2]),
    "mask ceasing": ({"kind": "mask", "mask": 1, "edge": "falling"}, [1, 3, 2, 0], [2]),
    "mask on other bits": ({"kind": "mask", "mask": 8}, [0, 7, 16, -9], []),
    "mask on the sign bit": ({"kind": "mask", "mask": 2**63}, [1, -1], [1]),
}

LONG, SHORT = HALF | {"kind": "width", "longer_s": 2 * US}, HALF | {"kind": "width", "shorter_s": 2 * US}
DROPOUT = HALF | {"kind": "dropout", "longer_s": 3 * US}
GAP_CASES = {
    "edge": (HALF, ([0, 0], [1, 1]), [2], [2], 0),
    "falling edge": (HALF | {"edge": "falling"}, ([1, 1], [0]), [2], [2], 0),
    "no edge": (HALF, ([0, 1], [1, 1]), [0.5], [], 0),
    "leave": (BAND | {"kind": "window"}, ([2], [4]), [1], [1], 0),
    "enter": (BAND | {"kind": "window", "crossing": "enter"}, ([0], [2]), [1], [1], 0),
    "mask": ({"kind": "mask", "mask": 2}, ([1], [3]), [1], [1], 0),
    "a pulse that starts in it": (SHORT, ([0], [1, 0]), [], [], 1),
    "a pulse that ends in it": (SHORT, ([0, 1], [0]), [], [], 1),
    "a pulse around it": (LONG, ([0, 1, 1], [1, 1, 0]), [], [], 1),
    "a pulse after it": (SHORT, ([0], [0, 1, 0]), [2.5], [], 0),
    "long enough before it": (LONG, ([0, 1, 1, 1], [0]), [4], [4], 0),
    "long enough after it": (LONG, ([0], [1, 1, 1, 0]), [3.5], [], 0),
    "too long before it": (SHORT, ([0, 1, 1, 1], [0]), [], [], 0),
    "a runt that may have peaked": (BAND | {"kind": "runt"}, ([0, 2], [2, 0]), [], [], 1),
    "no runt in any case": (BAND | {"kind": "runt"}, ([0, 4], [2, 0]), [], [], 0),
    "slope": (BAND | {"kind": "slope", "shorter_s": 9 * US}, ([0, 2], [4]), [], [], 1),
    "a dropout is waited for again": (DROPOUT, ([0, 1], [0, 0, 0, 0, 0]), [5], [], 1),
    "a dropout that may have been": (DROPOUT, ([0, 1, 0], [0, 0, 1]), [], [], 1),
    "no dropout in any case": (DROPOUT, ([0, 1], [0, 1]), [], [], 0),
}
"""The samples before and after a gap; the events; those of them that lie in it; and the unknown durations."""
