"""Estimation of the parallax of people, which is proportional to their height in the image."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.calibration.box_correspondences import BoxCorrespondences, Hypothesis
from rgbt_mpt.calibration.homography_fit import REFERENCE_SIDE_PX
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.boxes import get_box_centers
from rgbt_mpt.geometry.homography import transform_points
from rgbt_mpt.rig.rig import estimate_person_heights

MIN_BOX_COUNT = 30
MIN_HEIGHT_RATIO = 1.5
MIN_STANDARD_ERRORS = 3.0
MIN_SHIFTS_PX = (1.5, 3.0)
"""In x and y. Detectors disagree on heads and feet in proportion to the height, like parallax."""


def estimate_parallax(
    correspondences: BoxCorrespondences, hypothesis: Hypothesis
) -> tuple[Array, Array]:
    """Return the homography of distant points, and the shift (x, y) per pixel of RGB height.

    An axis gets a parallax only if the smallest and the largest quartile of the boxes differ on it.
    """
    pairs = correspondences.match_boxes(hypothesis)
    is_truncated = correspondences.find_truncated_edges(pairs)
    homography, parallax = hypothesis.homography.copy(), np.zeros(2)
    mapped_centers = transform_points(homography, get_box_centers(pairs.rgb_xyxy))
    shifts = get_box_centers(pairs.thermal_xyxy) - mapped_centers
    heights = estimate_person_heights(pairs.rgb_xyxy, correspondences.rgb_bounds)
    px_scale = correspondences.thermal_bounds.max() / REFERENCE_SIDE_PX
    for axis, min_shift_px in enumerate(MIN_SHIFTS_PX):
        rows = np.flatnonzero(~is_truncated[:, axis::2].any(axis=1))
        if len(rows) < MIN_BOX_COUNT:
            continue
        far, _, _, near = np.array_split(rows[np.argsort(heights[rows])], 4)
        far_height, near_height = np.median(heights[far]), np.median(heights[near])
        far_shift, near_shift = np.median(shifts[far, axis]), np.median(shifts[near, axis])
        if near_height <= MIN_HEIGHT_RATIO * far_height:
            continue
        slope = (near_shift - far_shift) / (near_height - far_height)
        intercept = far_shift - slope * far_height
        residuals = shifts[rows, axis] - intercept - slope * heights[rows]
        observation_count = len(near) / correspondences.samples_per_observation
        # Of a difference between two medians, from the mean absolute deviation.
        standard_error_px = 2.2 * np.abs(residuals).mean() / np.sqrt(observation_count)
        limit_px = max(min_shift_px * px_scale, MIN_STANDARD_ERRORS * standard_error_px)
        if abs(near_shift - far_shift) > limit_px:
            parallax[axis] = slope
            homography[axis] += intercept * homography[2]
    return homography, parallax
