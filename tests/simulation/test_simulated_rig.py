from dataclasses import replace

import numpy as np
import pytest

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.geometry.boxes import compute_iou
from rgbt_mpt.simulation.simulated_rig import DIFFICULT_SCENE, Scene, SimulatedRig
from rgbt_mpt.simulation.textures import AMBIENT_C, SKIN_C, create_person_texture


def test_reflection_appears_below_the_feet_in_thermal_only():
    scene = Scene(people=1, furniture=False)
    matte, polished = SimulatedRig(scene), SimulatedRig(replace(scene, reflectivity=0.4))
    left, _, right, bottom = matte.get_ground_truth(0, "thermal").xyxy[0].astype(int)
    centikelvin = polished.render_image("thermal", 0).astype(int) - matte.render_image("thermal", 0)
    assert centikelvin[bottom + 2 :, left:right].max() == pytest.approx(
        0.4 * 100 * (SKIN_C - AMBIENT_C), abs=30
    )
    assert np.array_equal(polished.render_image("rgb", 0), matte.render_image("rgb", 0))


def test_distinct_clothing_separates_people_with_the_same_outline():
    first, second = (create_person_texture(index, True, 1.0).images["thermal"] for index in (0, 2))
    assert np.abs(first - second).mean() > 1.5


def test_difficult_scene_lowers_the_recall_of_the_untrained_detector(coco):
    def measure_recall(scene):
        simulated, hits = SimulatedRig(replace(scene, seed=2)), []
        for sequence_number in range(1, 170, 12):
            frame = simulated.create_frame("thermal", sequence_number)
            image = detectors.prepare_image(frame, stills=True)
            detections = detectors.detect("thermal", image, frame.size, 0.4)
            expected = simulated.get_ground_truth(
                (sequence_number - 1) / scene.thermal_hz, "thermal"
            )
            ious = compute_iou(expected.xyxy[expected.visible > 0.4], detections.xyxy)
            hits += list((ious > 0.5).any(axis=1))
        return np.mean(hits)

    detectors = CameraDetectors(coco)
    assert measure_recall(Scene()) > 0.9 and measure_recall(DIFFICULT_SCENE) < 0.7
