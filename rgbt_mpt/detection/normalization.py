"""Normalization of thermal pixels in any unit to the 8-bit image that detectors receive."""

from __future__ import annotations

import math

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rgbt_mpt.frames import Array

_SAMPLE_PIXEL_COUNT = 5000
_QUANTIZATION_NOISE = 1 / 3

# A large region is excluded from the window only if all of the following limits hold.
MIN_EXTREME_SPAN_NOISES = 800.0
"""About 40 K, so that a close person in front of a uniform wall is never such a region."""
MIN_HOT_SPAN_RATIO = 3.0
MIN_COLD_SPAN_RATIO = 8.0
"""Higher than for a hot region, because a clear sky is an ordinary part of a scene."""
MAX_EXTREME_FRACTION = 0.45


class NormalizationConfig(BaseModel):
    """Saved with each data set and model, so that training and tracking use the same images."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low_percentile: float = Field(default=0.5, ge=0, lt=50)
    high_percentile: float = Field(default=99.9, gt=50, le=100)
    max_spreads: float = Field(default=8.0, gt=0)
    """The outlier threshold around the median, in ranges from the 5th to the 90th percentile."""
    min_span_noises: float = Field(default=60.0, gt=0)
    """The minimum window span in noise standard deviations, so that a uniform wall stays flat."""
    smoothing_s: float = Field(default=0.5, ge=0)
    """The time constant of the window's exponential smoothing."""


class ThermalNormalizer:
    def __init__(self, config: NormalizationConfig) -> None:
        self._config = config
        self._previous_window: tuple[float, float, float] | None = None

    def __call__(self, raw: Array, stamp_s: float | None = None) -> Array:
        """Return the white-hot `raw` as a black-hot uint8 image. No `stamp_s`, no smoothing."""
        pixels = raw.astype(np.float32) if raw.ndim == 2 else raw.mean(axis=2, dtype=np.float32)
        if raw.dtype.kind == "f" and not (is_finite := np.isfinite(pixels)).all():
            pixels[~is_finite] = np.median(pixels[is_finite]) if is_finite.any() else 0
        low, span = self._smooth_window(*self._compute_window(pixels), stamp_s)
        pixels -= low
        np.clip(pixels, 0, span, out=pixels)
        # A detector trained on photographs performs best on dark people and a light background.
        return cv2.convertScaleAbs(pixels, alpha=-255 / span, beta=255)

    def _smooth_window(self, low: float, span: float, stamp_s: float | None) -> tuple[float, float]:
        if stamp_s is not None and self._previous_window is not None:
            previous_stamp_s, previous_low, previous_span = self._previous_window
            # A change of units or of the camera's gain must take effect immediately.
            is_steady = abs(low - previous_low) < 0.25 * span and 0.5 < span / previous_span < 2
            if is_steady and stamp_s >= previous_stamp_s and self._config.smoothing_s:
                weight = math.exp((previous_stamp_s - stamp_s) / self._config.smoothing_s)
                low += weight * (previous_low - low)
                span += weight * (previous_span - span)
        self._previous_window = None if stamp_s is None else (stamp_s, low, span)
        return low, span

    def _compute_window(self, pixels: Array) -> tuple[float, float]:
        """Return the lower bound and the span of the values that map to 8 bits."""
        stride = max(1, round(math.sqrt(pixels.size / _SAMPLE_PIXEL_COUNT)))
        values = np.sort(pixels[:-1:stride, :-1:stride], axis=None)
        noise = _estimate_noise(pixels, stride)
        min_span = self._config.min_span_noises * noise
        low, span = self._fit_window(self._select_inliers(values, values, min_span), min_span)
        if noise < _QUANTIZATION_NOISE and (values == values.round()).all():
            noise = _QUANTIZATION_NOISE
        if span > MIN_EXTREME_SPAN_NOISES * noise:
            low, span = self._exclude_extreme_region(values, low, span, min_span)
        return low, span or max(float(values[-1]) - low, 1.0)

    def _exclude_extreme_region(
        self, values: Array, low: float, span: float, min_span: float
    ) -> tuple[float, float]:
        """Return the window without a region that is large enough to distort the percentiles.

        Examples are a furnace and zero padding. The inliers grow outward from the median.
        """
        inliers = values[len(values) * 46 // 100 : len(values) * 54 // 100 + 1]
        while len(grown := self._select_inliers(values, inliers, min_span)) > len(inliers):
            inliers = grown
        scene_low, scene_span = self._fit_window(inliers, min_span)
        cold_excess, hot_excess = scene_low - low, low + span - scene_low
        is_extreme = (
            hot_excess > MIN_HOT_SPAN_RATIO * scene_span
            or cold_excess > MIN_COLD_SPAN_RATIO * scene_span
        )
        if is_extreme and scene_span and len(inliers) >= (1 - MAX_EXTREME_FRACTION) * len(values):
            return scene_low, scene_span
        return low, span

    def _select_inliers(self, values: Array, reference: Array, min_span: float) -> Array:
        """Return the sorted `values` that are not outliers relative to the sorted `reference`."""
        cool, median, warm = _get_percentiles(reference, 5, 50, 90)
        radius = max(self._config.max_spreads * (warm - cool), min_span)
        start, stop = np.searchsorted(values, [median - radius, median + radius], "right")
        return values[start:stop] if stop > start else values

    def _fit_window(self, inliers: Array, min_span: float) -> tuple[float, float]:
        config = self._config
        low, high = _get_percentiles(inliers, config.low_percentile, config.high_percentile)
        return low, max(high - low, min_span)


def _get_percentiles(sorted_values: Array, *percents: float) -> list[float]:
    last_index = sorted_values.size - 1
    return [float(sorted_values[int(percent / 100 * last_index)]) for percent in percents]


def _estimate_noise(pixels: Array, stride: int) -> float:
    """Estimate the noise's standard deviation from the smaller half of the neighbor differences."""
    differences = np.abs(pixels[::stride, 1::stride] - pixels[::stride, :-1:stride]).ravel()
    half_count = differences.size // 2
    # For Gaussian noise, the mean of that half is 0.46 standard deviations.
    return float(np.partition(differences, half_count)[:half_count].mean()) / 0.46
