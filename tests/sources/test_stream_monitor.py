import numpy as np
import pytest

from rgbt_mpt.frames import Frame
from rgbt_mpt.sources.stream_monitor import StreamMonitor, TimestampOrder


def test_timestamps_are_classified_by_their_order():
    monitor = StreamMonitor()
    orders = [monitor.classify_timestamp(stamp_s) for stamp_s in (10, 10.1, 10.1, 9.5, 2, 2.1)]
    assert orders == [
        TimestampOrder.NEXT,
        TimestampOrder.NEXT,
        TimestampOrder.LATE,
        TimestampOrder.LATE,
        TimestampOrder.RESTART,
        TimestampOrder.NEXT,
    ]
    assert monitor.timeout_s == pytest.approx(0.3)


@pytest.mark.parametrize(("noise", "expected"), [(1.0, True), (0.0, False)])
def test_repeated_images_are_a_freeze_only_for_a_noisy_sensor(noise, expected):
    monitor = StreamMonitor()
    images = np.random.default_rng(0).normal(20, noise, (10, 24, 32))
    for index in range(14):
        monitor.update_freeze_state(Frame.of("thermal", index / 10, images[min(index, 9)]))
    assert monitor.frozen == expected
