"""Detection of a camera that has moved, or of a delay that has changed."""

from __future__ import annotations

from collections import deque
from enum import Enum

import numpy as np

from rgbt_mpt.calibration.homography_fit import REFERENCE_SIDE_PX
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.rig.rig import Rig

HIGH_SCORE_THRESHOLD = 0.5
MAX_HEIGHT_FRACTION = 0.65
"""Of the image's shorter side. Parallax shifts a nearer person even under a correct rig."""
MIN_SAMPLE_COUNT = 20
MAX_SHIFT_PX = 2.0
MAX_SHIFT_HEIGHTS = 0.03
MAX_SCATTER_HEIGHTS = 0.3
MAX_DELAY_ERROR_S = 0.1
MIN_SPEED_PX_PER_S = 6.4


class DriftFault(str, Enum):
    MISALIGNED = "the RGB and thermal detections are misaligned under the rig"
    DELAY_CHANGED = "the delay between the cameras differs from thermal_delay"

    def __str__(self) -> str:
        return self.value


class CalibrationDriftMonitor:
    """Compares mapped RGB detections with thermal detections, over a sliding window."""

    def __init__(self) -> None:
        self._samples: deque[Array] = deque(maxlen=2 * MIN_SAMPLE_COUNT)
        """Shift (2), velocity (2) and height of a matched box, at REFERENCE_SIDE_PX."""
        self._previous: tuple[float, Array] | None = None
        self.fault: DriftFault | None = None

    def add(self, time_s: float | None, rgb: Detections, thermal: Detections, rig: Rig) -> None:
        """Add simultaneous detections, each in its camera's pixels. `time_s` is None for stills."""
        bounds = boxes.get_image_bounds(rig.thermal_size)
        expected = rig.boxes_to_thermal(rgb.filter_by_score(HIGH_SCORE_THRESHOLD).xyxy)
        observed = thermal.filter_by_score(HIGH_SCORE_THRESHOLD).xyxy
        velocities = self._update_velocities(time_s, expected)
        heights, observed_heights = (
            boxes.get_box_sizes(b).max(axis=1) for b in (expected, observed)
        )
        is_usable = ~boxes.find_truncated_edges(expected, bounds).any(axis=1)
        is_usable &= heights < MAX_HEIGHT_FRACTION * min(rig.thermal_size)
        shifts = boxes.get_box_centers(observed) - boxes.get_box_centers(expected)[:, None]
        is_compatible = np.abs(np.log(observed_heights / heights[:, None])) < 0.25
        is_compatible &= ~boxes.find_truncated_edges(observed, bounds).any(axis=1)
        similarity = is_compatible / (1 + np.linalg.norm(shifts, axis=2) / heights[:, None] * 5)
        for row, column in zip(*boxes.solve_assignment(similarity, 0), strict=True):
            if is_usable[row]:
                sample = np.array([*shifts[row, column], *velocities[row], heights[row]])
                self._samples.append(sample * REFERENCE_SIDE_PX / max(rig.thermal_size))
        if len(self._samples) >= MIN_SAMPLE_COUNT:
            samples = np.array(self._samples)
            self.fault = _classify_drift(samples[:, :2], samples[:, 2:4], samples[:, 4])

    def _update_velocities(self, time_s: float | None, xyxy: Array) -> Array:
        """Return the box velocities (N x 2) in pixels per second; 0 where they are unknown."""
        velocities, previous = np.zeros((len(xyxy), 2)), self._previous
        self._previous = None if time_s is None else (time_s, xyxy)
        if time_s is not None and previous and 0 < (elapsed_s := time_s - previous[0]) < 0.5:
            rows, columns = boxes.solve_assignment(boxes.compute_iou(xyxy, previous[1]), 0.2)
            velocities[rows] = boxes.get_box_centers(xyxy[rows] - previous[1][columns]) / elapsed_s
        return velocities


def _classify_drift(shifts: Array, velocities: Array, heights: Array) -> DriftFault | None:
    median_shift_px = float(np.linalg.norm(np.median(shifts, axis=0)))
    speeds = np.linalg.norm(velocities, axis=1)
    is_moving = speeds > MIN_SPEED_PX_PER_S
    if np.count_nonzero(is_moving) >= MIN_SAMPLE_COUNT // 2:
        # A delay error shifts each box along its velocity.
        lags_px = (shifts * velocities).sum(axis=1)[is_moving] / speeds[is_moving]
        delay_error_s = abs(np.median(lags_px / speeds[is_moving]))
        min_lag_px = max(MAX_SHIFT_PX, 1.2 * median_shift_px)
        if delay_error_s > MAX_DELAY_ERROR_S and abs(np.median(lags_px)) > min_lag_px:
            return DriftFault.DELAY_CHANGED
    scatter_heights = np.median(np.linalg.norm(shifts, axis=1) / (heights + 8))
    max_shift_px = MAX_SHIFT_PX + MAX_SHIFT_HEIGHTS * np.median(heights)
    is_misaligned = median_shift_px > max_shift_px or scatter_heights > MAX_SCATTER_HEIGHTS
    return DriftFault.MISALIGNED if is_misaligned else None
