"""Correspondences between the person boxes of the two cameras."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rgbt_mpt.calibration.homography_fit import Matches
from rgbt_mpt.calibration.sequences import (
    BoxSequence,
    get_median_period_s,
    select_common_times,
    spread_indices,
)
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.columns import Columns
from rgbt_mpt.geometry.homography import map_boxes, transform_points

SEED_COUNT = 48
MAX_SEARCH_PAIRS = 1200
MAX_ROLL_RAD = 0.5
SCALE_LIMITS = (0.05, 3.0)
MIN_SIMILARITY = 0.2
MIN_TOTAL_SCORE = 15.0
"""A floor on the denominator of the explained fraction, so that a few boxes prove nothing."""
CORRELATION_TIME_S = 0.7
"""A detector's errors on one person stay correlated for about this long."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    homography: Array
    delay_s: float


@dataclass(frozen=True, eq=False)
class BoxPairs(Columns):
    """An RGB and a thermal box of the same instant in each row."""

    rgb_xyxy: Array
    thermal_xyxy: Array
    rgb_velocities: Array
    thermal_velocities: Array
    rgb_scores: Array
    thermal_scores: Array
    thermal_indices: Array
    """Rows with the same thermal box have the same index."""
    times_s: Array


class BoxCorrespondences:
    """Works without tracks, so stills and any frame rate serve. Images must be upright."""

    def __init__(self, rgb: BoxSequence, thermal: BoxSequence) -> None:
        self._rgb, self._thermal = rgb, thermal
        self.rgb_bounds = boxes.get_image_bounds(rgb.size)
        self.thermal_bounds = boxes.get_image_bounds(thermal.size)
        period_s = get_median_period_s(select_common_times(rgb.times_s, thermal.times_s, 0))
        self.samples_per_observation = max(CORRELATION_TIME_S / period_s, 1.0)
        """How many consecutive samples make one independent observation."""

    def search_hypotheses(self, delays_s: Iterable[float]) -> list[Hypothesis]:
        """Return similarity transforms, mirrored or not, by descending support."""
        scored = []
        for delay_s in delays_s:
            pairs = self._list_pairs(delay_s)
            sample = pairs[spread_indices(len(pairs), MAX_SEARCH_PAIRS)]
            for is_mirrored in (False, True) if len(sample) else ():
                scored += [
                    (support * len(pairs) / len(sample), Hypothesis(homography, delay_s))
                    for support, homography in _search_similarities(sample, is_mirrored)
                ]
        return [hypothesis for _, hypothesis in sorted(scored, key=lambda entry: -entry[0])]

    def match_boxes(self, hypothesis: Hypothesis) -> BoxPairs:
        """Return each thermal box with the RGB box that `hypothesis` maps onto it, if any."""
        pairs, similarities = self._select_best_pairs(hypothesis)
        return pairs[similarities > MIN_SIMILARITY]

    def compute_explained_fraction(self, hypothesis: Hypothesis) -> float:
        """Return the mean similarity of the thermal boxes to RGB boxes, weighted by score."""
        pairs, similarities = self._select_best_pairs(hypothesis)
        times_s = select_common_times(self._rgb.times_s, self._thermal.times_s, hypothesis.delay_s)
        total_score = np.nansum(self._thermal.sample_boxes(times_s).scores)
        return float(similarities @ pairs.thermal_scores / max(total_score, MIN_TOTAL_SCORE))

    def match_points(self, hypothesis: Hypothesis) -> Matches:
        """Return the heads and feet of the matched boxes that neither image border truncates."""
        pairs = self.match_boxes(hypothesis)
        is_truncated = self.find_truncated_edges(pairs)
        heights = boxes.get_box_sizes(pairs.thermal_xyxy)[:, 1]
        deviations_px = (0.03 * heights + 0.4) * np.sqrt(self.samples_per_observation)
        whitening = np.eye(2) / deviations_px[:, None, None]
        segment_ids = (
            (pairs.times_s - self._thermal.times_s[0]) // (2 * CORRELATION_TIME_S)
        ).astype(int)
        groups = np.unique(segment_ids, return_inverse=True)[1]
        mapped_centers = transform_points(
            hypothesis.homography, boxes.get_box_centers(pairs.rgb_xyxy)
        )
        matches = []
        for edge in (1, 3):
            rgb, thermal = (
                _get_edge_midpoints(b, edge) for b in (pairs.rgb_xyxy, pairs.thermal_xyxy)
            )
            # Boxes are axis-aligned in both images, which would bias the roll toward zero.
            thermal[:, 0] += (transform_points(hypothesis.homography, rgb) - mapped_centers)[:, 0]
            edge_matches = Matches(rgb=rgb, thermal=thermal, whitening=whitening, groups=groups)
            matches.append(edge_matches[~is_truncated[:, [0, 2, edge]].any(axis=1)])
        return Matches.concatenate(*matches)

    def find_truncated_edges(self, pairs: BoxPairs) -> Array:
        """Return an N x 4 mask of the box edges that are truncated in either image."""
        in_rgb = boxes.find_truncated_edges(pairs.rgb_xyxy, self.rgb_bounds)
        return in_rgb | boxes.find_truncated_edges(pairs.thermal_xyxy, self.thermal_bounds)

    def _list_pairs(self, delay_s: float) -> BoxPairs:
        """Return every combination of simultaneous boxes."""
        times_s = select_common_times(self._rgb.times_s, self._thermal.times_s, delay_s)
        rgb, thermal = (
            self._rgb.sample_boxes(times_s - delay_s),
            self._thermal.sample_boxes(times_s),
        )
        instants, thermal_slots, rgb_slots = np.nonzero(
            np.isfinite(thermal.scores[:, :, None] + rgb.scores[:, None])
        )
        thermal_indices = np.ravel_multi_index((instants, thermal_slots), thermal.scores.shape)
        rgb, thermal = rgb[instants, rgb_slots], thermal[instants, thermal_slots]
        return BoxPairs(
            rgb_xyxy=rgb.xyxy,
            thermal_xyxy=thermal.xyxy,
            rgb_velocities=rgb.velocities,
            thermal_velocities=thermal.velocities,
            rgb_scores=rgb.scores,
            thermal_scores=thermal.scores,
            thermal_indices=thermal_indices,
            times_s=times_s[instants],
        )

    def _select_best_pairs(self, hypothesis: Hypothesis) -> tuple[BoxPairs, Array]:
        """Return the most similar pair for each thermal box, and its similarity in [0, 1]."""
        pairs = self._list_pairs(hypothesis.delay_s)
        mapped = map_boxes(pairs.rgb_xyxy, partial(transform_points, hypothesis.homography))
        errors = boxes.xyxy_to_cxcywh(
            boxes.clip_boxes(mapped, self.thermal_bounds) - pairs.thermal_xyxy
        )
        squared_errors = ((errors * (1, 1, 0.3, 0.6)) ** 2).sum(axis=1)
        similarities = np.exp(-squared_errors / _get_tolerances_px(pairs) ** 2)
        order = np.argsort(-similarities)
        best = order[np.unique(pairs.thermal_indices[order], return_index=True)[1]]
        return pairs[best], similarities[best]


def _get_tolerances_px(pairs: BoxPairs) -> Array:
    return 0.15 * boxes.get_box_sizes(pairs.thermal_xyxy)[:, 1] + 1


def _get_edge_midpoints(xyxy: Array, edge: int) -> Array:
    """Return the midpoints (N x 2) of the top (`edge` 1) or bottom (`edge` 3) edges."""
    return np.column_stack([boxes.get_box_centers(xyxy)[:, 0], xyxy[:, edge]])


def _search_similarities(pairs: BoxPairs, is_mirrored: bool) -> list[tuple[float, Array]]:
    """Return (support, homography) from RANSAC with one box pair per sample, and reweighted fits.

    Points are complex numbers, so a similarity is `factor * point + shift`.
    """
    sign = -1 if is_mirrored else 1
    rgb = np.array([_get_edge_midpoints(pairs.rgb_xyxy, edge) @ (sign, 1j) for edge in (1, 3)])
    thermal = np.array([_get_edge_midpoints(pairs.thermal_xyxy, edge) @ (1, 1j) for edge in (1, 3)])
    scores, tolerances_px = pairs.rgb_scores * pairs.thermal_scores, _get_tolerances_px(pairs)
    seeds = np.random.default_rng(0).choice(
        len(pairs), min(SEED_COUNT, len(pairs)), replace=False, p=scores / scores.sum()
    )
    weights = (np.arange(len(pairs)) == seeds[:, None]).astype(float)  # seeds x pairs
    for tolerance_gain in (2.0, 1.5, 1.0, 1.0):
        weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
        rgb_mean, thermal_mean = weights @ rgb.mean(axis=0), weights @ thermal.mean(axis=0)
        covariance = weights @ (rgb.conj() * thermal).mean(axis=0) - rgb_mean.conj() * thermal_mean
        variance = weights @ (np.abs(rgb) ** 2).mean(axis=0) - np.abs(rgb_mean) ** 2
        factors = covariance / np.maximum(variance, 1e-6)
        shifts = thermal_mean - factors * rgb_mean
        errors = np.abs(factors[:, None, None] * rgb + shifts[:, None, None] - thermal)
        weights = scores * np.exp(-(errors**2).mean(axis=1) / (tolerance_gain * tolerances_px) ** 2)
    return [
        (
            support,
            np.array(
                [[sign * f.real, -f.imag, s.real], [sign * f.imag, f.real, s.imag], [0, 0, 1]]
            ),
        )
        for support, f, s in zip(weights.sum(axis=1), factors, shifts, strict=True)
        if abs(np.angle(f)) <= MAX_ROLL_RAD and SCALE_LIMITS[0] < abs(f) < SCALE_LIMITS[1]
    ]
