import numpy as np
import pytest

from rgbt_mpt.calibration.box_correspondences import BoxCorrespondences, Hypothesis
from rgbt_mpt.calibration.parallax import estimate_parallax
from rgbt_mpt.calibration.sequences import BoxSequence
from rgbt_mpt.geometry.boxes import Detections, cxcywh_to_xyxy

HOMOGRAPHY = np.diag([0.4, 0.4, 1])


def estimate_x_parallax(shifts_px):
    """One person approaches for 12 s, and the thermal box is shifted by `shifts_px` in x."""
    times_s, heights = np.linspace(0, 12, 100), np.linspace(80, 200, 100)
    rgb = cxcywh_to_xyxy(np.column_stack([np.full((100, 2), 150), heights / 3, heights]))
    thermal = 0.4 * rgb + np.outer(shifts_px, (1, 0, 1, 0))
    sequences = (
        BoxSequence(times_s, [Detections(box[None], np.ones(1)) for box in xyxy], size)
        for xyxy, size in ((rgb, (400, 300)), (thermal, (160, 120)))
    )
    return estimate_parallax(BoxCorrespondences(*sequences), Hypothesis(HOMOGRAPHY, 0))[1][0]


def test_shift_proportional_to_height_is_parallax():
    assert estimate_x_parallax(0.02 * np.linspace(80, 200, 100)) == pytest.approx(0.02)


def test_correlated_detector_errors_are_not_parallax():
    assert estimate_x_parallax(np.repeat([0, 2, -2, -2], 25)) == 0
