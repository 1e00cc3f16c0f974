import numpy as np
import pytest
from builders import make_detections

from rgbt_mpt.frames import Frame
from rgbt_mpt.reference_frame import ReferenceFrame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection

SIZES = {"rgb": (640, 480), "thermal": (160, 120)}
RIG = Rig.aligned(*SIZES.values()).with_overrides(thermal_delay=0.2)


def apply_change(change, xyxy):
    for mapping in change.box_mappings:
        xyxy = mapping(xyxy)
    return xyxy


def test_without_a_rig_a_camera_switch_invalidates_the_tracks():
    reference = ReferenceFrame(RigSelection(), SIZES)
    cameras = ("rgb", "rgb", "thermal", "thermal")
    assert [reference.activate_camera(camera) for camera in cameras] == [False, True, False, True]
    assert reference.get_size("rgb") == (160, 120)


def test_new_rig_carries_thermal_tracks_into_rgb_pixels_and_time():
    reference, detections = (
        ReferenceFrame(RigSelection(), SIZES),
        make_detections(10, top=10, height=60),
    )
    reference.activate_camera("thermal")
    change = reference.set_calibrated_rig(RIG)
    assert apply_change(change, detections.xyxy) == pytest.approx(4 * detections.xyxy)
    assert reference.map_detections("thermal", detections).xyxy == pytest.approx(
        4 * detections.xyxy
    )
    assert change.clock_shift_s == -0.2
    assert reference.get_time_s(Frame.of("thermal", 1, np.zeros((120, 160)))) == pytest.approx(0.8)
    assert reference.activate_camera("rgb")


def test_resized_reference_image_scales_the_tracks():
    reference, xyxy = ReferenceFrame(RigSelection(), SIZES), make_detections(100).xyxy
    reference.activate_camera("rgb")
    assert apply_change(reference.set_size("rgb", (320, 240)), xyxy) == pytest.approx(xyxy / 2)
