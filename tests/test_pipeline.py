"""Camera switching and track continuity, with the real detector on the simulated rig."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from rgbt_mpt.frames import Frame
from rgbt_mpt.geometry.boxes import compute_iou
from rgbt_mpt.geometry.rotation import rotate_boxes
from rgbt_mpt.pipeline import Pipeline
from rgbt_mpt.simulation.simulated_rig import START_NS, Scene, SimulatedRig
from rgbt_mpt.switching.faults import CameraFault

SCENE = Scene(seconds=5, seed=3, people=2, furniture=False)
START_S = START_NS / 1e9
RANDOM = np.random.default_rng(0)


def add_noise(image, deviation):
    return np.clip(image + RANDOM.normal(0, deviation, image.shape), 0, 255).astype(np.uint8)


RGB_FAILURES = {
    "dark": lambda image: image // 16,
    "auto-exposure": lambda image: add_noise(image * 0.15 + 80, 14),
    "lamp": lambda image: cv2.circle(image // 16, (320, 200), 170, (255, 255, 255), -1),
    "glare": lambda image: cv2.add(image, (200,) * 3),
    "covered": lambda image: add_noise(np.full(image.shape, 110), 1),
    "unplugged": lambda image: None,
    "frozen": lambda image: render_frozen_image(),
}


@cache
def render_frozen_image():
    return SimulatedRig(SCENE).render_image("rgb", 1)


@cache
def render_frames(scene=SCENE):
    return list(SimulatedRig(scene).read_frames())


def corrupt_frames(camera, start_s, end_s, corrupt, frames=None):
    """Apply `corrupt` to the images of `camera` in an interval. None drops the frame."""
    for frame in frames or render_frames():
        if frame.camera != camera or not start_s <= frame.stamp_s - START_S < end_s:
            yield frame
        elif (image := corrupt(frame.image)) is not None:
            yield replace(frame, decode=lambda _, image=image: image)


def run_pipeline(settings, frames=None, has_rig=True):
    pipeline = Pipeline(settings)
    if has_rig:
        pipeline.set_calibrated_rig(SimulatedRig(SCENE).rig)
    return [result for result in map(pipeline.step, frames or render_frames()) if result]


def select_results(results, start_s, end_s):
    return [result for result in results if start_s <= result.time_s - START_S < end_s]


def collect_cameras(results, start_s, end_s):
    return {result.camera for result in select_results(results, start_s, end_s)}


def collect_ids(results):
    return {track_id for result in results for track_id in result.tracks.ids.tolist()}


@pytest.mark.parametrize("failure", RGB_FAILURES)
def test_ids_survive_rgb_failure_and_recovery(settings, failure):
    results = run_pipeline(settings, corrupt_frames("rgb", 1, 2.5, RGB_FAILURES[failure]))
    assert collect_cameras(results, 0, 0.95) == collect_cameras(results, 4, 5) == {"rgb"}
    assert collect_cameras(results, 1.3, 2.4) == {"thermal"}
    assert all(list(r.faults) == ["rgb"] for r in results if r.camera == "thermal")
    assert collect_ids(results) == {1, 2} and all(len(result.tracks) for result in results)


def test_flickering_light_keeps_thermal_active(settings):
    frames = render_frames()
    for start_s in np.arange(1.2, 5, 0.4):
        frames = list(corrupt_frames("rgb", start_s, start_s + 0.2, RGB_FAILURES["dark"], frames))
    assert collect_cameras(run_pipeline(settings, frames), 1.3, 5) == {"thermal"}


@pytest.mark.parametrize("thermal_lag_s", [0, 0.4, -0.4])
def test_thermal_takes_over_when_bright_rgb_misses_detections(settings, thermal_lag_s):
    empty_room = SimulatedRig(replace(SCENE, people=0))
    arrival_order = sorted(
        render_frames(), key=lambda f: f.stamp_s + thermal_lag_s * (f.camera == "thermal")
    )
    frames = (
        Frame.of("rgb", f.stamp_s, empty_room.render_image("rgb", f.stamp_s - START_S))
        if f.camera == "rgb" and f.stamp_s > START_S + 1
        else f
        for f in arrival_order
    )
    results = run_pipeline(settings, frames)
    assert collect_cameras(results, 3.2 if thermal_lag_s else 2.2, 4) == {"thermal"}
    assert select_results(results, 3.5, 4)[-1].reason == "rgb: misses people whom thermal sees"


def test_frames_between_detection_passes_get_predicted_boxes(settings):
    detected, alternating = (
        run_pipeline(settings.with_overrides(max_detect_hz=rate_hz))[30:] for rate_hz in (1000, 22)
    )
    assert np.mean([r.tracks.seen.any() for r in alternating]) == pytest.approx(0.5, abs=0.1)
    for expected, actual in zip(detected, alternating, strict=True):
        assert expected.tracks.seen.any() and not actual.tracks.missed.all()
    assert compute_iou(detected[-1].tracks.xyxy, alternating[-1].tracks.xyxy).diagonal().min() > 0.8


def test_ids_survive_a_shutter_freeze_in_the_dark_while_turning(settings):
    scene = replace(SCENE, dark_s=(0.5, 99), shutter_s=(2, 3.5), turn_rad=-0.15, ranges_m=(5, 7))
    results = run_pipeline(settings, render_frames(scene))
    assert {(r.camera, r.status) for r in select_results(results, 2.5, 3.4)} == {("none", "blind")}
    assert collect_ids(results[-1:]) == collect_ids(results) == {1, 2}


def test_dead_thermal_in_the_dark_is_blind(settings):
    dark_frames = list(corrupt_frames("rgb", 0.5, 9, RGB_FAILURES["covered"], render_frames()[:80]))
    results = run_pipeline(settings, corrupt_frames("thermal", 1, 9, np.zeros_like, dark_frames))
    assert {(r.status, r.faults["thermal"]) for r in select_results(results, 1.1, 9)} == {
        ("blind", CameraFault.NO_SIGNAL)
    }


def test_without_a_rig_boxes_stay_in_their_own_image(settings):
    results = run_pipeline(settings, corrupt_frames("rgb", 1, 9, RGB_FAILURES["dark"]), False)
    first, last = results[0], results[-1]
    assert (first.reference, first.size) == ("rgb", (640, 480))
    assert (last.reference, last.size) == ("thermal", (160, 120))
    assert len(last.tracks) and not collect_ids([first]) & collect_ids([last])


def test_dark_stills_give_the_same_boxes_as_thermal_mode(settings):
    def track_stills(mode):
        overrides = {"stills": True, "aligned": True, "mode": mode}
        pipeline = Pipeline(settings.with_overrides(**overrides), simulated.sizes)
        results = filter(None, map(pipeline.step, frames))
        return [(result.camera, result.status, result.tracks.xyxy.tolist()) for result in results]

    simulated = SimulatedRig(replace(SCENE, dark_s=(0, 99)))
    frames = [Frame.of(c, t, simulated.render_image(c, t)) for t in (4, 5) for c in simulated.sizes]
    expected = track_stills("thermal")
    assert track_stills("auto") == expected
    assert len(expected) == 2 and all(xyxy for _, _, xyxy in expected)


@pytest.mark.parametrize("mode", ["rgb", "thermal", "fused"])
def test_boxes_match_ground_truth_in_each_mode(settings, mode):
    result = run_pipeline(settings.with_overrides(mode=mode))[-1]
    expected_xyxy = SimulatedRig(SCENE).get_ground_truth(result.time_s - START_S).xyxy
    assert result.camera == mode
    assert compute_iou(expected_xyxy, result.tracks.xyxy).max(axis=1).min() > 0.6


@pytest.mark.parametrize(("is_inverted", "quarter_turns"), [(True, 0), (False, 2), (True, 2)])
def test_black_hot_or_upside_down_thermal_is_corrected(coco, is_inverted, quarter_turns):
    def corrupt(image):
        return np.rot90(~image if is_inverted else image, quarter_turns).copy()

    settings = coco.with_overrides(mode="thermal")
    result = run_pipeline(settings, corrupt_frames("thermal", 0, 9, corrupt), False)[-1]
    expected = run_pipeline(settings, has_rig=False)[-1]
    upright_xyxy = rotate_boxes(result.tracks.xyxy, result.size, result.quarter_turns)
    assert result.quarter_turns == quarter_turns and len(result.tracks) == len(expected.tracks) == 2
    assert compute_iou(expected.tracks.xyxy, upright_xyxy).max(axis=1).min() > 0.9


def test_python_api_applies_the_thermal_settings(settings):
    def create_frames(convert):
        thermal_frames = [frame for frame in render_frames() if frame.camera == "thermal"][-2:]
        return [
            Frame.of("thermal", frame.stamp_s, convert(frame.image)) for frame in thermal_frames
        ]

    expected = run_pipeline(settings, create_frames(np.copy), False)[-1]
    actual = run_pipeline(
        settings.with_overrides(preset="lepton", polarity="black_hot"),
        create_frames(lambda image: np.pad(~image, ((0, 2), (0, 0)))),
        False,
    )[-1]
    assert actual.size == (160, 120) and len(actual.tracks) == 2
    assert actual.tracks.xyxy == pytest.approx(expected.tracks.xyxy)


def test_looping_playback_ends_tracks_and_reuses_no_id(settings):
    results = run_pipeline(settings.with_overrides(mode="thermal"), render_frames() * 2, False)
    first_pass, second_pass = results[: len(results) // 2], results[len(results) // 2 :]
    assert [r.stamp_ns for r in first_pass] == [r.stamp_ns for r in second_pass]
    assert min(collect_ids(second_pass)) > max(collect_ids(first_pass))
