"""Estimation of thermal_delay from motion that both cameras observe."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rgbt_mpt.calibration.box_correspondences import BoxCorrespondences, Hypothesis
from rgbt_mpt.calibration.edge_alignment import compute_edge_field, warp_image
from rgbt_mpt.calibration.sequences import (
    LOW_RATE_PERIOD_S,
    MAX_INTERPOLATION_GAP_S,
    ImageSequence,
    find_nearest_indices,
    is_rgb_sparser,
    spread_indices,
)
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.homography import transform_points

MAX_DELAY_S = 1.2
MAX_CORRELATION_PERIOD_S = 0.35
"""With a longer frame period, the correlation over time cannot be interpolated."""
PEAK_BIAS_PERIODS = 0.15
BOX_BIAS_S = 0.025
"""The two detectors may center a walking person differently, by about this much walking time."""
MAX_FRAME_COUNT = 200
MOVING_PIXEL_COUNT = 4000
DELAY_STEP_S = 0.005
JACKKNIFE_BLOCK_COUNT = 6
MIN_SAMPLE_COUNT = 12


@dataclass(frozen=True)
class DelayEstimate:
    delay_s: float
    standard_error_s: float
    significance: float
    """How far the correlation at `delay_s` exceeds that at other delays, in standard errors."""


class DelayEstimator:
    """Estimates the delay within MAX_DELAY_S of `clock_offset_s`, at any frame rate."""

    def __init__(
        self,
        rgb: ImageSequence,
        thermal: ImageSequence,
        correspondences: BoxCorrespondences,
        clock_offset_s: float,
    ) -> None:
        self._rgb, self._thermal, self._correspondences = rgb, thermal, correspondences
        self._clock_offset_s = clock_offset_s
        self._is_rgb_sparser = is_rgb_sparser(rgb.times_s, thermal.times_s)
        self.period_s = (thermal if self._is_rgb_sparser else rgb).period_s
        """The frame period of the camera that is interpolated."""

    def list_candidate_delays(self) -> list[float]:
        """Return the delays at which a coarse search compares the cameras."""
        if self.period_s <= MAX_INTERPOLATION_GAP_S:
            return list(self._clock_offset_s + np.arange(-MAX_DELAY_S, MAX_DELAY_S + 0.01, 0.15))
        # Without interpolation only simultaneous frames match, so the stamps give the delay.
        centers_s = [0.0]
        if self._clock_offset_s:  # the arrival order gives it only to within a period
            centers_s += [self._clock_offset_s + self.period_s * step for step in (-1, 0, 1)]
        delays_s = [
            center_s + np.median(self._rgb.compute_time_offsets(self._thermal.times_s - center_s))
            for center_s in centers_s
        ]
        return list(dict.fromkeys(round(float(delay_s), 4) for delay_s in delays_s))

    def estimate_delay(self, hypothesis: Hypothesis) -> DelayEstimate:
        """Correlate edges over time. At a low frame rate, boxes give the subframe part."""
        if self.period_s > MAX_CORRELATION_PERIOD_S:
            delay_s, standard_error_s = hypothesis.delay_s, 0.0
            if self.period_s <= MAX_INTERPOLATION_GAP_S:
                delay_s, standard_error_s = self._fit_delay_to_boxes(hypothesis)
            significance = self._compare_with_adjacent_frames(hypothesis.homography, delay_s)
            return DelayEstimate(delay_s, standard_error_s, significance)
        estimate = self._search_correlation_peak(hypothesis.homography)
        if self.period_s <= LOW_RATE_PERIOD_S:
            return estimate
        delay_s, standard_error_s = self._fit_delay_to_boxes(
            replace(hypothesis, delay_s=estimate.delay_s)
        )
        # The correlation peak is biased toward a whole number of frames.
        peak_error_s = float(np.hypot(estimate.standard_error_s, PEAK_BIAS_PERIODS * self.period_s))
        if max(standard_error_s, BOX_BIAS_S) < peak_error_s:
            return replace(estimate, delay_s=delay_s, standard_error_s=standard_error_s)
        return replace(estimate, standard_error_s=peak_error_s)

    def _correlate_frames(self, homography: Array) -> tuple[Array, Array, Array]:
        """Return the slower camera's times, the faster camera's times, and their correlations.

        Both time arrays are negated if RGB is slower, so that fast = slow - delay either way.
        """
        rgb, thermal = self._rgb, self._thermal
        slow = rgb if self._is_rgb_sparser else thermal
        selected = spread_indices(len(slow.images), MAX_FRAME_COUNT)
        pixels = self._select_moving_pixels(homography)
        rgb_images, thermal_images = (
            [camera.images[index] for index in selected] if camera is slow else camera.images
            for camera in (rgb, thermal)
        )
        warped = (warp_image(image, homography, thermal.size) for image in rgb_images)
        rgb_fields = np.array([compute_edge_field(*pair).ravel()[pixels] for pair in warped])
        thermal_fields = np.array(
            [compute_edge_field(image).ravel()[pixels] for image in thermal_images]
        )
        rgb_fields -= rgb_fields.mean(axis=0)
        thermal_fields -= thermal_fields.mean(axis=0)
        correlations = thermal_fields.view(np.float32) @ rgb_fields.view(np.float32).T
        if slow is rgb:
            return -rgb.times_s[selected], -thermal.times_s[::-1], correlations.T[:, ::-1]
        return thermal.times_s[selected], rgb.times_s, correlations

    def _select_moving_pixels(self, homography: Array) -> Array:
        """Return the flat indices of the shared thermal pixels whose edges change the most."""
        thermal = self._thermal
        indices = spread_indices(len(thermal.images), MAX_FRAME_COUNT)
        fields = np.array([compute_edge_field(thermal.images[index]).ravel() for index in indices])
        fields -= fields.mean(axis=0)
        # Noise is independent between frames, whereas a moving object lasts for a few.
        lagged = fields[:-1] if thermal.period_s <= MAX_CORRELATION_PERIOD_S else fields[1:]
        motion = (fields[1:] * lagged.conj()).real.mean(axis=0)
        motion *= warp_image(self._rgb.images[0], homography, thermal.size)[1].ravel()
        return np.argsort(-motion)[:MOVING_PIXEL_COUNT]

    def _search_correlation_peak(self, homography: Array) -> DelayEstimate:
        slow_times_s, fast_times_s, correlations = self._correlate_frames(homography)
        delays_s = self._clock_offset_s + np.arange(
            -MAX_DELAY_S - 0.5, MAX_DELAY_S + 0.5, DELAY_STEP_S
        )
        curves = np.array(
            [
                _interpolate_without_gaps(time_s - delays_s, fast_times_s, row)
                for time_s, row in zip(slow_times_s, correlations, strict=True)
            ]
        )
        curves = curves[np.isfinite(curves).any(axis=1)]
        if len(curves) < MIN_SAMPLE_COUNT:
            return DelayEstimate(self._clock_offset_s, np.inf, 0.0)
        curves = np.nan_to_num(curves - np.nanmedian(curves, axis=1, keepdims=True))
        blocks = [block.sum(axis=0) for block in np.array_split(curves, JACKKNIFE_BLOCK_COUNT)]
        total = curves.sum(axis=0)
        delay_s = _find_peak(delays_s, total)
        jackknife_delays_s = [_find_peak(delays_s, total - block) for block in blocks]
        distances_s = np.abs(delays_s - delay_s)
        at_peak, beside_peak = distances_s < 0.02, np.abs(distances_s - 0.4) < 0.15
        gains = curves[:, at_peak].mean(axis=1) - curves[:, beside_peak].mean(axis=1)
        is_in_range = abs(delay_s - self._clock_offset_s) <= MAX_DELAY_S + 0.1
        return DelayEstimate(
            delay_s=delay_s,
            standard_error_s=float(np.std(jackknife_delays_s) * np.sqrt(JACKKNIFE_BLOCK_COUNT - 1)),
            significance=_compute_significance(gains) if is_in_range else 0.0,
        )

    def _compare_with_adjacent_frames(self, homography: Array, delay_s: float) -> float:
        """Return how significantly simultaneous frames correlate better than adjacent ones."""
        slow_times_s, fast_times_s, correlations = self._correlate_frames(homography)
        indices = find_nearest_indices(fast_times_s, slow_times_s - delay_s)
        rows = np.flatnonzero((indices > 0) & (indices < len(fast_times_s) - 1))
        before, at, after = (correlations[rows, indices[rows] + shift] for shift in (-1, 0, 1))
        return _compute_significance(at - (before + after) / 2)

    def _fit_delay_to_boxes(self, hypothesis: Hypothesis) -> tuple[float, float]:
        """Return the delay near that of `hypothesis` that aligns moving boxes, and its error."""
        delay_s, standard_error_s = hypothesis.delay_s, np.inf
        for _ in range(3):
            step_s, standard_error_s = self._regress_delay(replace(hypothesis, delay_s=delay_s))
            delay_s += step_s
        return delay_s, standard_error_s

    def _regress_delay(self, hypothesis: Hypothesis) -> tuple[float, float]:
        """Regress the boxes' x errors on their velocities; return a delay step and its error."""
        pairs = self._correspondences.match_boxes(hypothesis)
        rgb_centers = boxes.get_box_centers(pairs.rgb_xyxy)
        mapped_x = transform_points(hypothesis.homography, rgb_centers)[:, 0]
        velocities = boxes.get_box_centers(pairs.thermal_velocities)[:, 0]
        if not self._is_rgb_sparser:
            one_second_later = rgb_centers + boxes.get_box_centers(pairs.rgb_velocities)
            velocities = transform_points(hypothesis.homography, one_second_later)[:, 0] - mapped_x
        is_truncated = self._correspondences.find_truncated_edges(pairs)[:, ::2].any(axis=1)
        is_usable = np.isfinite(velocities) & ~is_truncated
        errors = (mapped_x - boxes.get_box_centers(pairs.thermal_xyxy)[:, 0])[is_usable]
        if len(errors) < MIN_SAMPLE_COUNT:
            return 0.0, np.inf
        # With the intercept, motion in one direction cannot trade the delay for a translation.
        design = np.column_stack([velocities[is_usable], np.ones(len(errors))])
        weights = np.ones(len(errors))
        for _ in range(5):
            covariance = np.linalg.inv(design.T @ (design * weights[:, None]) + 1e-9 * np.eye(2))
            coefficients = covariance @ design.T @ (weights * errors)
            residuals = errors - design @ coefficients
            deviation_px = max(1.48 * float(np.median(np.abs(residuals))), 0.1)
            weights = 1 / (1 + (residuals / (2 * deviation_px)) ** 2)
        variance = covariance[0, 0] * self._correspondences.samples_per_observation
        step_s = np.clip(coefficients[0], -self.period_s, self.period_s)
        return float(step_s), deviation_px * float(np.sqrt(variance))


def _compute_significance(gains: Array) -> float:
    return float(gains.sum() / np.sqrt((gains**2).sum() + 1e-9))


def _interpolate_without_gaps(query_times_s: Array, times_s: Array, values: Array) -> Array:
    """Interpolate `values`; return NaN outside `times_s` and in gaps of 0.5 s or more."""
    gaps_s = np.diff(times_s, prepend=-np.inf, append=np.inf)[
        np.searchsorted(times_s, query_times_s)
    ]
    return np.where(gaps_s < 0.5, np.interp(query_times_s, times_s, values), np.nan)


def _find_peak(delays_s: Array, curve: Array) -> float:
    """Return the centroid of the top quarter of the highest peak, which may lie between frames."""
    peak_index = int(curve.argmax())
    is_near = np.abs(delays_s - delays_s[peak_index]) < 0.15
    weights = np.maximum(curve - 0.75 * curve[peak_index], 0) * is_near
    return float(np.average(delays_s, weights=weights) if weights.any() else delays_s[peak_index])
