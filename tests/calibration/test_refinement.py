import cv2
import numpy as np
import pytest

from rgbt_mpt.calibration.refinement import refine_rig
from rgbt_mpt.calibration.stereo_import import measure_rig_offset_px
from rgbt_mpt.geometry.boxes import Detections, cxcywh_to_xyxy
from rgbt_mpt.geometry.rotation import get_rotation_matrix
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.rig.rig import Rig

UPRIGHT_RIG = Rig.aligned((640, 480), (160, 120)).with_overrides(thermal_delay=0.1)
ROTATED_RIG = UPRIGHT_RIG.with_overrides(
    thermal_size=(120, 160),
    rgb_to_thermal=get_rotation_matrix((160, 120), 1) @ UPRIGHT_RIG.homography,
    thermal_lens=CameraModel(fx=150, fy=150, cx=60, cy=80, distortion=(-0.2, 0, 0, 0)),
)


def make_detection_pairs(rig, frame_count, seed=0):
    """Return noisy detections of two people, with a false detection in each thermal frame."""
    random, pairs = np.random.default_rng(seed), []
    for _ in range(frame_count):
        centers, heights = (
            random.uniform((60, 140), (580, 340), (3, 2)),
            random.uniform(80, 220, (3, 1)),
        )
        xyxy = cxcywh_to_xyxy(np.hstack([centers, heights / 3, heights]))
        thermal_xyxy = rig.boxes_to_thermal(xyxy) + random.normal(0, 0.7, (3, 4))
        pairs.append(
            (Detections(xyxy[:2], np.full(2, 0.9)), Detections(thermal_xyxy, np.full(3, 0.6)))
        )
    return pairs


def perturb_rig(rig, shift_px, roll_deg=0, scale=1):
    error = np.vstack([cv2.getRotationMatrix2D((70, 70), roll_deg, scale), [0, 0, 1]])
    error[:2, 2] += shift_px
    return rig.with_overrides(rgb_to_thermal=error @ rig.homography)


@pytest.mark.parametrize("true_rig", [UPRIGHT_RIG, ROTATED_RIG])
@pytest.mark.parametrize("error", [((6, 0),), ((-8, 9),), ((3, 3), 4, 1.08)])
def test_offset_rig_is_corrected(true_rig, error):
    refined = refine_rig(perturb_rig(true_rig, *error), make_detection_pairs(true_rig, 40))
    assert measure_rig_offset_px(refined, true_rig) < 0.5
    assert (refined.thermal_delay, refined.thermal_lens) == (0.1, true_rig.thermal_lens)


def test_correct_rig_is_returned_unchanged():
    assert refine_rig(UPRIGHT_RIG, make_detection_pairs(UPRIGHT_RIG, 40)) is UPRIGHT_RIG


@pytest.mark.parametrize("frame_count", [0, 5])
def test_too_few_boxes_change_nothing(frame_count):
    rig = perturb_rig(UPRIGHT_RIG, (6, 0))
    assert refine_rig(rig, make_detection_pairs(UPRIGHT_RIG, frame_count)) is rig


def test_unrelated_boxes_change_nothing():
    first, second = (make_detection_pairs(UPRIGHT_RIG, 300, seed) for seed in (0, 1))
    pairs = [(rgb, thermal) for (rgb, _), (_, thermal) in zip(first, second, strict=True)]
    assert refine_rig(UPRIGHT_RIG, pairs) is UPRIGHT_RIG
