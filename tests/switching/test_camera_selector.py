import numpy as np
import pytest
from builders import make_detections

from rgbt_mpt.frames import Frame
from rgbt_mpt.settings import Settings
from rgbt_mpt.switching.camera_selector import Action, CameraSelector
from rgbt_mpt.switching.faults import CameraFault
from rgbt_mpt.switching.fusion import fuse_detections

BOUNDS = np.array([0.0, 0, 640, 480])
LIT = np.linspace(70, 200, 64).astype(np.uint8)[None, :, None].repeat(48, 0).repeat(3, 2)
DARK = LIT // 16
PARTLY_DARK = np.hstack([DARK[:, :24], LIT[:, 24:]])
WALL = np.random.default_rng(0).normal(29315, 5, (48, 64)).astype(np.uint16)


def select_action(selector, camera, time_s, image, time_since_update_s=None):
    frame = Frame.of(camera, time_s, image)
    selector.health.register_frame(frame)
    return frame, selector.select_action(frame, time_s, time_since_update_s)


def run_selector(rgb_lefts, thermal_lefts, rgb_image=LIT, bounds=BOUNDS, clock_offset_s=0.0):
    """Feed both cameras at 10 Hz for 4 s, and return the active camera after each frame."""
    selector, active_cameras = CameraSelector(Settings()), []
    for time_s in np.arange(0, 4, 0.1):
        for camera, stamp_s, image, lefts in [
            ("rgb", time_s, rgb_image, rgb_lefts),
            ("thermal", time_s + clock_offset_s, WALL, thermal_lefts),
        ]:
            frame, decision = select_action(selector, camera, stamp_s, image)
            if decision.action is Action.DETECT:
                decision = selector.add_detections(frame, stamp_s, make_detections(*lefts), bounds)
            active_cameras.append(decision.active_camera)
    return active_cameras


def test_action_follows_lighting_and_detection_rate():
    selector = CameraSelector(Settings())
    assert select_action(selector, "rgb", 0.0, LIT)[1].action is Action.DETECT
    assert select_action(selector, "rgb", 0.03, LIT, 0.03)[1].action is Action.PREDICT
    frame, decision = select_action(selector, "thermal", 0.03, WALL)
    assert selector.add_detections(frame, 0.03, make_detections(), BOUNDS).action is Action.STANDBY
    assert select_action(selector, "thermal", 0.06, WALL)[1].action is Action.SKIP
    decision = select_action(selector, "rgb", 0.06, DARK)[1]
    assert (decision.action, decision.active_camera) == (Action.SKIP, "thermal")
    assert decision.faults == {"rgb": CameraFault.DARK}


@pytest.mark.parametrize("bounds", [BOUNDS, None], ids=["rig", "no rig"])
def test_selector_stays_on_rgb_when_the_cameras_agree(bounds):
    assert set(run_selector([100, 300], [100, 300], PARTLY_DARK, bounds)) == {"rgb"}


def test_extra_thermal_detection_without_rig_is_attributed_to_the_field_of_view():
    assert set(run_selector([300], [100, 300], bounds=None)) == {"rgb"}


@pytest.mark.parametrize(
    ("bounds", "clock_offset_s"), [(BOUNDS, 0), (None, 0), (None, 5), (None, -5000)]
)
def test_selector_switches_to_thermal_when_rgb_misses_detections(bounds, clock_offset_s):
    assert set(run_selector([], [100], LIT, bounds, clock_offset_s)[8:]) == {"thermal"}


@pytest.mark.parametrize("bounds", [BOUNDS, None], ids=["rig", "no rig"])
def test_selector_switches_for_one_person_in_a_dark_region(bounds):
    lit_lefts = [300, 360, 420, 480, 540]
    assert set(run_selector(lit_lefts, [100, *lit_lefts], PARTLY_DARK, bounds)[8:]) == {"thermal"}


@pytest.mark.parametrize(
    ("image", "expected_fault"),
    [
        (WALL, None),
        (np.zeros_like(WALL), CameraFault.NO_SIGNAL),
        (np.full_like(WALL, 8192), CameraFault.NO_SIGNAL),
        (np.full(WALL.shape, np.nan, np.float32), CameraFault.NO_SIGNAL),
        (np.pad(WALL[:2, :2], ((0, 46), (0, 62))), CameraFault.NO_SIGNAL),
    ],
    ids=["empty wall", "zero", "constant", "NaN", "stuck pixels"],
)
def test_thermal_without_signal_is_unusable(image, expected_fault):
    decision = select_action(CameraSelector(Settings(mode="thermal")), "thermal", 0, image)[1]
    assert decision.faults.get("thermal") == expected_fault
    assert decision.action is (Action.COAST if expected_fault else Action.DETECT)


def test_fusion_raises_confirmed_scores_and_appends_the_rest():
    fused = fuse_detections(
        make_detections(100, 300, score=0.5), make_detections(104, 600, score=0.8)
    )
    assert fused.scores == pytest.approx([0.9, 0.5, 0.8])
    assert fused.xyxy[:, 0].tolist() == [100, 300, 600]
