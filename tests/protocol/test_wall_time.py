"""The correction from steady time to wall time."""

import numpy as np
import pytest

from pipeline.protocol.wall_time import NO_CORRECTION, NOTICE_NS, SLEW

S = 10**9
NOW_NS = 1_800_000_000 * S


def test_the_error_of_reading_two_clocks_changes_nothing():
    assert NO_CORRECTION.following(50_000, NOW_NS) is NO_CORRECTION


def test_a_leap_second_is_slewed():
    correction = NO_CORRECTION.following(-S - 2000, NOW_NS)
    lags_ns = [NOW_NS + at_s * S - correction.wall_ns(NOW_NS + at_s * S) for at_s in (0, 1000, 3000)]
    assert lags_ns == [0, round((1000 * S - NOTICE_NS) * SLEW), S + 2000]


@pytest.mark.parametrize("seed", range(20))
def test_any_steps_are_followed_and_none_changes_the_present(seed):
    rng, correction, now_ns, ahead_ns = np.random.default_rng(seed), NO_CORRECTION, NOW_NS, 0
    for _ in range(50):
        now_ns += int(rng.choice([0.1, 1, 300]) * S)
        ahead_ns += int(rng.normal() * rng.choice([0, 0.01, 1, 3600]) * S)
        before, correction = correction, correction.following(ahead_ns, now_ns)
        assert correction.wall_ns(now_ns) == before.wall_ns(now_ns)
        if now_ns >= before.step_at_ns:
            soon_ns, later_ns = now_ns + NOTICE_NS, now_ns + 2100 * S
            assert abs(correction.wall_ns(soon_ns) - soon_ns - ahead_ns) < 1.002 * S
            assert abs(correction.wall_ns(later_ns) - later_ns - ahead_ns) < 200_000
