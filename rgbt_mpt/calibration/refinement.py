"""Refinement of a rig from the person boxes of one recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rgbt_mpt.calibration.box_correspondences import BoxCorrespondences, Hypothesis
from rgbt_mpt.calibration.homography_fit import (
    REFERENCE_SIDE_PX,
    HomographyFitter,
    Matches,
    TransformModel,
    create_point_grid,
)
from rgbt_mpt.calibration.sequences import STILL_INTERVAL_S, BoxSequence, spread_indices
from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.homography import map_boxes, transform_points
from rgbt_mpt.geometry.rotation import get_rotation_matrix, rotate_size
from rgbt_mpt.rig.rig import Rig

MIN_SCORE = 0.3
MAX_FRAME_COUNT = 300
MIN_POINT_COUNT = 40
MIN_EXPLAINED_FRACTION = 0.3
MIN_CORRECTION_PX = 1.0
"""Detectors of the two cameras disagree by about this much under a correct rig."""
MAX_CORRECTION_PX = 20.0
MAX_UNCERTAINTY_PX = 3.0
MAX_ERROR_RATIO = 0.8
"""A correction must reduce the cross-validated error of the next simpler one to this fraction."""


def refine_rig(rig: Rig, detection_pairs: Sequence[tuple[Detections, Detections]]) -> Rig:
    """Correct the homography of `rig`, or return `rig` itself if no correction is significant.

    Each of `detection_pairs` holds the unmatched (RGB, thermal) detections of one instant, each in
    its camera's unrotated pixels.
    """
    usable = [pair for pair in detection_pairs if len(pair[0]) and len(pair[1])]
    if not usable:
        return rig
    usable = [usable[index] for index in spread_indices(len(usable), MAX_FRAME_COUNT)]
    quarter_turns, lens = rig.quarter_turns["thermal"], rig.thermal_lens
    rotation = get_rotation_matrix(rig.thermal_size, quarter_turns)
    size = rotate_size(rig.thermal_size, quarter_turns)

    def to_upright(points: Array) -> Array:
        return transform_points(rotation, lens.undistort_points(points) if lens else points)

    mapped_rgb = [replace(rgb, xyxy=rig.boxes_to_thermal(rgb.xyxy)) for rgb, _ in usable]
    create_sequence = partial(_create_box_sequence, map_points=to_upright, size=size)
    correspondences = BoxCorrespondences(
        create_sequence(mapped_rgb), create_sequence([thermal for _, thermal in usable])
    )
    correction = _fit_correction(correspondences, size)
    if correction is None:
        return rig
    homography = np.linalg.inv(rotation) @ correction @ rotation @ rig.homography
    return rig.with_overrides(
        rgb_to_thermal=homography / homography[2, 2], error_px=None, covered=None
    )


def _create_box_sequence(
    detections: list[Detections], map_points: Callable[[Array], Array], size: Size
) -> BoxSequence:
    mapped = [
        replace(d, xyxy=map_boxes(d.xyxy, map_points)).filter_by_score(MIN_SCORE)
        for d in detections
    ]
    return BoxSequence(np.arange(len(mapped)) * STILL_INTERVAL_S, mapped, size)


def _fit_correction(correspondences: BoxCorrespondences, size: Size) -> Array | None:
    """Return the homography from mapped RGB boxes to thermal boxes, if it is significant."""
    px_scale, grid = max(size) / REFERENCE_SIDE_PX, create_point_grid(size)

    def measure_shift_px(homography: Array, points: Array) -> float:
        shifts = transform_points(homography, points) - points
        return float(np.linalg.norm(shifts, axis=1).mean()) / px_scale

    identity = Hypothesis(np.eye(3), 0.0)
    candidates = correspondences.search_hypotheses([0.0])
    hypothesis = next(
        (c for c in candidates if measure_shift_px(c.homography, grid) < MAX_CORRECTION_PX),
        identity,
    )
    matches = Matches()
    for _ in range(3):
        matches = correspondences.match_points(hypothesis)
        if len(matches) < MIN_POINT_COUNT:
            return None
        fitter = HomographyFitter(size, hypothesis.homography)
        fit = fitter.fit(matches, TransformModel.SIMILARITY)
        hypothesis = Hypothesis(fit.homography, 0.0)
    error_px = np.median(fitter.cross_validate(matches, fit.model))
    translation = np.eye(3)
    translation[:2, 2] = np.median(matches.thermal - matches.rgb, axis=0)
    translation_fitter = HomographyFitter(size, translation)
    translation_error_px = np.median(
        translation_fitter.cross_validate(matches, TransformModel.TRANSLATION)
    )
    # People in one image region determine no scale or roll.
    is_uncertain = (
        fitter.estimate_uncertainty(matches, fit, grid).mean() > MAX_UNCERTAINTY_PX * px_scale
    )
    if is_uncertain or error_px > MAX_ERROR_RATIO * translation_error_px:
        fit, error_px = (
            translation_fitter.fit(matches, TransformModel.TRANSLATION),
            translation_error_px,
        )
    is_significant = (
        measure_shift_px(fit.homography, matches.rgb) >= MIN_CORRECTION_PX
        and correspondences.compute_explained_fraction(hypothesis) >= MIN_EXPLAINED_FRACTION
        and error_px
        < MAX_ERROR_RATIO * np.median(np.linalg.norm(matches.thermal - matches.rgb, axis=1))
    )
    return fit.homography if is_significant else None
