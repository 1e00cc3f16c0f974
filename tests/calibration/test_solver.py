from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbt_mpt.calibration.frame_buffer import CalibrationBuffer
from rgbt_mpt.calibration.solver import solve_rig
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.errors import RefusedError
from rgbt_mpt.frames import Frame
from rgbt_mpt.geometry.homography import transform_points
from rgbt_mpt.geometry.rotation import get_rotation_matrix
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.factory import open_source

SHORT_SCENE = Scene(seconds=8, rgb_hz=15)
RGB_POINTS = np.mgrid[80:561:60, 60:421:60].reshape(2, -1).T.astype(float)


def calibrate_frames(frames, settings, **camera_models):
    buffer = CalibrationBuffer(CameraDetectors(settings), settings, camera_models)
    for frame in frames:
        buffer.add_frame(frame)
    return solve_rig(buffer)


def transform_thermal(frames, transform, delay_s=0.0):
    return (
        f if f.camera == "rgb" else Frame.of("thermal", f.stamp_s + delay_s, transform(f.image))
        for f in frames
    )


def measure_error_px(rig, expected_points):
    return np.linalg.norm(rig.points_to_thermal(RGB_POINTS) - expected_points, axis=1).mean()


def test_mirrored_and_rotated_camera_on_a_turning_robot(settings):
    simulated = SimulatedRig(replace(SHORT_SCENE, turn_rad=0.2, thermal_delay_s=-0.8))
    frames = transform_thermal(simulated.read_frames(), lambda image: np.rot90(image[:, ::-1]))
    rig = calibrate_frames(frames, settings)
    reflection = [[-1, 0, 160], [0, 1, 0], [0, 0, 1]]
    expected = get_rotation_matrix((160, 120), 1) @ reflection @ simulated.rig.homography
    assert measure_error_px(rig, transform_points(expected, RGB_POINTS)) < 1
    assert rig.thermal_delay == pytest.approx(-0.8, abs=0.033)
    assert rig.error_px < 3 and rig.covered


def test_distorted_lens_and_unrelated_clock(settings):
    simulated = SimulatedRig(SHORT_SCENE)
    lens = simulated.get_camera_model("thermal").model_copy(
        update={"distortion": (-0.3, 0.1, 0, 0)}
    )
    pixels = np.mgrid[:120, :160][::-1].reshape(2, -1).T + 0.5
    lookup = np.float32(lens.undistort_points(pixels) - 0.5).reshape(120, 160, 2)
    frames = transform_thermal(
        simulated.read_frames(),
        lambda image: cv2.remap(image, lookup, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE),
        delay_s=-5000,
    )
    rig = calibrate_frames(frames, settings, thermal=lens)
    assert (
        measure_error_px(rig, lens.distort_points(simulated.rig.points_to_thermal(RGB_POINTS))) < 1
    )
    assert rig.thermal_delay == pytest.approx(0.12 - 5000, abs=0.033)


def test_slow_unsynchronized_cameras_on_a_turning_robot(settings):
    simulated = SimulatedRig(Scene(seconds=16, turn_rad=0.2, rgb_hz=2, thermal_hz=10))
    # Thermal runs at 2 Hz too, and exposes 0.2 s after RGB.
    frames = (f for f in simulated.read_frames() if f.camera == "rgb" or f.sequence_number % 5 == 3)
    rig = calibrate_frames(frames, settings)
    assert measure_error_px(rig, simulated.rig.points_to_thermal(RGB_POINTS)) < 1
    assert rig.thermal_delay == pytest.approx(0.12, abs=0.033)


def test_parallax_is_proportional_to_box_height(settings):
    scene = Scene(seconds=12, rgb_hz=15, baseline_m=0.1, ranges_m=(1, 6), furniture=False)
    simulated = SimulatedRig(scene)
    rig = calibrate_frames(simulated.read_frames(), settings)
    assert rig.parallax == pytest.approx(simulated.rig.parallax, abs=0.005)


def test_same_room_at_another_time_is_refused(settings):
    other = SimulatedRig(replace(SHORT_SCENE, seed=5))
    frames = (
        f if f.camera == "rgb" else other.create_frame("thermal", f.sequence_number)
        for f in SimulatedRig(SHORT_SCENE).read_frames()
    )
    with pytest.raises(RefusedError, match="not simultaneous"):
        calibrate_frames(frames, settings)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"people": 0}, "walk"), ({"dark_s": (0, 9)}, "dark"), ({"seconds": 1}, "short")],
)
def test_refusal_names_the_cause(settings, overrides, expected):
    scene = replace(SHORT_SCENE, **{"seconds": 4} | overrides)
    with pytest.raises(RefusedError, match=expected):
        calibrate_frames(SimulatedRig(scene).read_frames(), settings)


def test_real_clip(data, coco):
    frames = transform_thermal(
        open_source(data / "m3svd/0111_1716", coco, None).read_frames(),
        lambda image: cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA),
        delay_s=0.3,
    )
    rig = calibrate_frames(frames, coco)
    assert measure_error_px(rig, RGB_POINTS / 4) < 1
    assert rig.thermal_delay == pytest.approx(0.3, abs=0.033)
