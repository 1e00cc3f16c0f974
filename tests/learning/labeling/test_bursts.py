import numpy as np
import pytest

from rgbt_mpt.learning.labeling.bursts import BURST_S, MIN_INTERVAL_S, BurstSelector


def select_bursts(stamps_s, pause_s=0.0):
    selector, bursts = BurstSelector(), []
    for stamp_s in stamps_s:
        if selector.is_due(stamp_s, pause_s):
            if selector.accept(stamp_s, (160, 120)).is_first:
                bursts.append([])
            bursts[-1].append(stamp_s)
    return bursts


@pytest.mark.parametrize("rate_hz", [3, 8.7, 30, 60])
def test_bursts_have_a_bounded_rate_and_length_and_respect_the_pause(rate_hz):
    first, second, *_ = select_bursts(np.arange(0, 40, 1 / rate_hz), pause_s=10)
    assert np.diff(first).min() >= MIN_INTERVAL_S
    assert BURST_S <= first[-1] - first[0] < BURST_S + 0.4
    assert 10 <= second[0] - first[-1] < 10.4


def test_gap_and_restart_start_a_burst_and_a_late_frame_is_skipped():
    assert select_bursts([5, 5.2, 5.1, 7, 7.2, 0, 0.2]) == [[5, 5.2], [7, 7.2], [0, 0.2]]


def test_size_change_starts_a_burst():
    selector = BurstSelector()
    selector.accept(0, (160, 120))
    assert selector.accept(0.2, (320, 240)).is_first
