import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.frames import Frame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.sources.camera_offset import CameraOffsetEstimator
from rgbt_mpt.sources.synchronizer import NearestTimeSynchronizer, synchronize_frames

IMAGE = np.zeros((16, 16), np.uint8)


def make_events(thermal_hz=8.7, rgb_hz=30, duration_s=3):
    """Return (time_s, is_primary) in arrival order; thermal is the primary stream."""
    primaries = [(0.003 + n / thermal_hz, True) for n in range(int(duration_s * thermal_hz))]
    return sorted(primaries + [(n / rgb_hz, False) for n in range(int(duration_s * rgb_hz))])


def make_frames(thermal_offset_s):
    return [
        Frame.of("thermal", time_s + thermal_offset_s, IMAGE)
        if is_thermal
        else Frame.of("rgb", time_s, IMAGE)
        for time_s, is_thermal in make_events()
    ]


def synchronize_events(events, tolerance_s=0.05):
    synchronizer, pairs = NearestTimeSynchronizer(tolerance_s), []
    for time_s, is_primary in events:
        add_item = synchronizer.add_primary if is_primary else synchronizer.add_secondary
        pairs += add_item(time_s, time_s)
    return [(pair.primary, pair.secondary) for pair in pairs + synchronizer.finish()]


@given(st.floats(3, 60), st.floats(3, 60))
def test_each_primary_is_paired_with_the_nearest_secondary(thermal_hz, rgb_hz):
    events = make_events(thermal_hz, rgb_hz)
    secondaries = [time_s for time_s, is_primary in events if not is_primary]
    pairs = synchronize_events(events, tolerance_s=1)
    assert [primary for primary, _ in pairs] == [t for t, is_primary in events if is_primary]
    for primary, secondary in pairs:
        assert abs(secondary - primary) == min(abs(time_s - primary) for time_s in secondaries)


def test_primaries_continue_after_the_secondary_stream_stops():
    pairs = synchronize_events([event for event in make_events() if event[1] or event[0] < 1])
    assert len(pairs) == 26
    assert all((secondary is None) == (primary > 1.02) for primary, secondary in pairs)


def test_clock_reset_repeats_the_same_pairs():
    assert synchronize_events(make_events() * 2) == synchronize_events(make_events()) * 2


def test_frames_are_paired_after_subtracting_the_thermal_delay():
    rig = Rig.aligned((16, 16), (16, 16)).with_overrides(thermal_delay=5.0)
    pairs = list(synchronize_frames(make_frames(5.0), rig, 0.05))
    delays_s = [pair.primary.stamp_s - pair.secondary.stamp_s for pair in pairs]
    assert delays_s == pytest.approx([5.0] * 26, abs=1 / 60)


@pytest.mark.parametrize("offset_s", [0.0, 0.4, -5000.0])
def test_camera_offset_is_estimated_from_the_arrival_order(offset_s):
    estimator = CameraOffsetEstimator()
    assert estimator.offset_s is None
    for frame in make_frames(offset_s):
        estimator.add(frame)
    assert estimator.offset_s == pytest.approx(offset_s, abs=0.01)


def test_pairs_match_message_filters():
    message_filters = pytest.importorskip("message_filters")
    from sensor_msgs.msg import Image

    from rgbt_mpt.nodes.common.conversions import create_header

    inputs = {is_primary: message_filters.SimpleFilter() for is_primary in (True, False)}
    expected = []
    message_filters.ApproximateTimeSynchronizer([*inputs.values()], 10, 1 / 60).registerCallback(
        lambda *messages: expected.append(tuple(float(m.header.frame_id) for m in messages))
    )
    for time_s, is_primary in make_events():
        header = create_header(round((9 + time_s) * 1e9), repr(time_s))
        inputs[is_primary].signalMessage(Image(header=header))
    assert synchronize_events(make_events()) == expected
