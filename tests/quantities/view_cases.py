"""What the desktop and the page must both work out, each in its own language, for a view.

`test_view_rules.py` holds the desktop to these tables, and `tests/gateway/web/test_model.py` the page.
The last column of each is the answer. Times are in nanoseconds from ZERO_NS.
"""

ZERO_NS = 1_700_000_000_123_456_789
"""Beyond what a float holds exactly."""
US, MS, S = 10**3, 10**6, 10**9

QUANTITIES = [
    (1234.5678, "V", "1.235 kV"),
    (999.96, "V", "1 kV"),
    (0.00025, "kA", "250 mA"),
    (1500.0, "s", "1500 s"),
    (123456.0, "", "123456"),
    (1.5e12, "counts", "1.5e12 counts"),
    (-2e-7, "degC", "-2e-7 degC"),
    (0.0, "mV", "0 mV"),
    (float("-inf"), "V", "-∞ V"),
    (float("nan"), "V", "—"),
]
"""A value and its unit."""

DURATIONS = [
    (100, "100 ns"),
    (1234, "1.23 µs"),
    (999_600 * US, "1 s"),
    (119 * S, "119 s"),
    (120 * S, "2 min"),
    (5400 * S, "1.5 h"),
    (47 * 3600 * S, "47 h"),
    (366 * 86400 * S, "366 d"),
]

STOPWATCH = [(-S, "0:00"), (59_999 * MS, "0:59"), (754 * S, "12:34"), (3605 * S, "1:00:05")]

ROUND_STEPS = [(1, 1), (1.01, 2), (0.3, 0.5), (5e-7, 5e-7), (51, 100)]
"""The least step that an axis has room for."""

TIME_TICKS = [
    (-10 * S, 0, 60, ["-10 s", "-8 s", "-6 s", "-4 s", "-2 s", "0 s"]),
    (-S, 0, 30, ["-1.0 s", "-0.5 s", "0.0 s"]),
    (-100 * MS, 400 * MS, 46, ["-100 ms", "0 ms", "100 ms", "200 ms", "300 ms", "400 ms"]),
    (-100 * MS, 400 * MS, 44, ["0 ms", "200 ms", "400 ms"]),
    (5 * S, 5 * S + 100, 40, ["5.00000000 s", "5.00000005 s", "5.00000010 s"]),
    (-30, 70, 20, ["0 ns", "50 ns"]),
]
"""The view's start and stop, and its width in characters."""

TIME_STEPS = [
    ("zoom", (0.5, 0.5), (-750 * MS, -250 * MS)),
    ("zoom", (2, 0.25), (-1250 * MS, 750 * MS)),
    ("zoom", (1e-12, 1), (-100, 0)),
    ("zoom", (1e12, 1), (-366 * 86400 * S, 0)),
    ("pan", (-0.1,), (-1100 * MS, -100 * MS)),
    ("fit", (-7 * S, 3), (-7 * S, 3)),
    ("fit", (20, 20), (-30, 70)),
    ("follow", (5 * MS, 1000), (-994_456_789, 5_543_211)),
    ("follow", (5 * MS, 7), (-980_599_646, 19_400_354)),
]
"""From a view of the second before zero: a zoom by a factor about a share of the width, a pan by a share, a
fit to a range, or the following of a live edge at a width in pixels. Then the view's start and stop."""

_GATE = {"signal": "x", "above": 1, "below": None}
LEVELS = [
    ({"threshold": 3, "hysteresis": 1}, 2, 1, {"threshold": 7, "hysteresis": 2}),
    ({"threshold": 3, "hysteresis": 3}, 0.1, 0, {"threshold": 0.3, "hysteresis": 0.3}),
    ({"threshold": 2732.5}, 0.1, -273.15, {"threshold": 0.1}),
    ({"threshold": 1.23456789012347}, 2, 0, {"threshold": 2.46913578024694}),
    ({"threshold": 3, "edge": "rising"}, -2, 1, {"threshold": -5, "edge": "falling"}),
    ({"kind": "window", "threshold": 1, "upper": 3}, -1, 0, {"threshold": -3, "upper": -1}),
    ({"kind": "mask", "mask": 6, "edge": "rising"}, -2, 1, {"mask": 6, "edge": "rising"}),
    ({"qualifier": _GATE}, -2, 0, {"qualifier": _GATE | {"above": None, "below": -2}}),
]
"""A trigger's raw settings, its signal's scale and offset, and the settings that are shown."""

CLOSE_LEVELS = ({"kind": "window", "threshold": 0, "upper": 1e-200}, 1, -1000, (1000, 1000.0000000000001))
"""Shown settings whose two levels an offset would round into one, and their raw levels."""

TRIGGER_EDITS = [
    ({"threshold": 0}, "signal", "y", (10, 30), {"threshold": 20}),
    ({"threshold": 12}, "signal", "y", (10, 30), {"threshold": 12}),
    ({"hysteresis": 1}, "signal", "y", (1.1, 13.378), {"threshold": 7.24, "hysteresis": 0}),
    ({"threshold": 1000.02}, "kind", "window", (1000.01, 1000.03), {"upper": 1000.025}),
    ({"threshold": 0, "hysteresis": 9}, "kind", "runt", None, {"upper": 1, "hysteresis": 0}),
    ({}, "kind", "width", None, {"longer_s": 0.001}),
    ({"kind": "width", "longer_s": 2}, "kind", "start", None, {"longer_s": None}),
    ({"kind": "window", "upper": 2}, "kind", "edge", None, {"upper": None}),
    ({}, "kind", "mask", None, {"mask": 1}),
    ({"mask": 1, "pattern": 3}, "kind", "mask", None, {"mask": 1, "pattern": 1}),
    ({"kind": "mask", "mask": 7, "pattern": 5}, "mask", 6, None, {"pattern": 4}),
]
"""Settings, the one that is changed and its value, the range in which the signal is seen, and the result."""

SIGNALS = [("s1", "coils", "Ip", ()), ("s2", "", "Ip", ()), ("s1", "coils", "Te", (4,))]
"""Each one's source's id and label, its name and its shape."""
KEYS = [
    ("coils:Ip", ["s1:Ip", "coils:Ip"]),
    ("s1:Ip", ["s1:Ip", "coils:Ip"]),
    ("s2:Ip", ["s2:Ip", "s2:Ip"]),
    ("Ip", None),
    ("Te", ["s1:Te", "Te"]),
    ("coils:Te[03]", ["s1:Te[3]", "Te[3]"]),
    ("Te[4]", None),
]
"""A key, and the hub's key and the title of what it names among SIGNALS."""

FIRST_LAYOUTS = [
    ([("Time", "us", "uint32"), ("Counter", "", "uint32"), ("Ip", "A", "float32")], [["Ip"]]),
    ([("Time", "us", "uint32"), ("Counter", "", "uint32")], [["Counter"]]),
    ([("a", "V", "int16"), ("b", "V", "int16")], [["a"], ["b"]]),
    ([(f"ch{n}", "", "int16") for n in range(5)], [["ch0", "ch1", "ch2", "ch3"], ["ch4"]]),
    ([(name, "", "float32") for name in "abcdefghi"], [[name] for name in "abcdefgh"]),
]
"""Each signal's name, unit and type, and the names in each pane of a wide window's first layout."""
