"""The motion model: constant-velocity Kalman filters for many boxes at once."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.frames import Array, RowSelector

# Standard deviations of (center x, center y, width, height), in box heights and seconds.
MEASUREMENT_NOISE = np.array([0.015, 0.025, 0.015, 0.015])
POSITION_NOISE = np.array([0.05, 0.08, 0.05, 0.06])
ACCELERATION_NOISE = np.array([0.15, 0.08, 0.02, 0.05])
INITIAL_VELOCITY_DEVIATION = np.array([0.8, 0.25, 0.05, 0.1])
VELOCITY_DECAY_PER_S = np.array([0.0, 0.3, 2.0, 1.0])
ADAPTATION_RATE = 0.3
EXPECTED_AUTOCORRELATION = 0.3
"""Of a well-tuned filter's innovations: a detector's errors persist over several frames."""
MAX_LOG_NOISE_SCALE = 7.0
SHARED_MOTION_GAIN = 0.8
SHARED_MOTION_TIME_CONSTANT_S = 0.13
MIN_SHARED_MOTION_TRACK_COUNT = 3

_FIELD_COUNT = 7
_BOX, _VELOCITY, _BOX_VARIANCE, _COVARIANCE, _VELOCITY_VARIANCE, _LOG_NOISE_SCALE, _INNOVATION = (
    range(_FIELD_COUNT)
)


class BoxFilters:
    """The four coordinates are independent, so each has a few scalars and needs no matrix.

    The process noise adapts: consecutive innovations of one sign show that a filter lags.
    """

    def __init__(self) -> None:
        self._state = np.zeros((_FIELD_COUNT, 0, 4))
        self._initial_log_noise_scale = np.zeros(4)

    @property
    def cxcywh(self) -> Array:
        return self._state[_BOX]

    @property
    def velocities(self) -> Array:
        return self._state[_VELOCITY]

    @property
    def variances(self) -> Array:
        return self._state[_BOX_VARIANCE]

    def add_boxes(self, cxcywh: Array) -> None:
        state = np.zeros((_FIELD_COUNT, len(cxcywh), 4))
        state[_BOX] = cxcywh
        state[_BOX_VARIANCE] = (2 * MEASUREMENT_NOISE * cxcywh[:, 3:]) ** 2
        state[_VELOCITY_VARIANCE] = (INITIAL_VELOCITY_DEVIATION * cxcywh[:, 3:]) ** 2
        state[_LOG_NOISE_SCALE] = self._initial_log_noise_scale
        self._state = np.concatenate([self._state, state], axis=1)

    def keep_rows(self, rows: RowSelector) -> None:
        self._state = self._state[:, rows]

    def predict(self, dt_s: float) -> None:
        """Advance by `dt_s`, which is negative for a frame older than the other camera's last."""
        box, velocity, box_variance, covariance, velocity_variance, log_scale, _ = self._state
        scale = box[:, 3:] ** 2 * abs(dt_s)
        process_variance = scale * ACCELERATION_NOISE**2 * np.exp(log_scale)
        box += velocity * dt_s
        np.maximum(box[:, 2:], 1.0, out=box[:, 2:])
        box_variance += dt_s * (2 * covariance + dt_s * (velocity_variance + process_variance / 3))
        box_variance += scale * POSITION_NOISE**2
        covariance += dt_s * (velocity_variance + process_variance / 2)
        velocity_variance += process_variance
        velocity *= np.exp(-VELOCITY_DECAY_PER_S * abs(dt_s))

    def correct(self, rows: Array, cxcywh: Array, noise_factors: Array) -> None:
        """Update `rows` with measured boxes; `noise_factors` (N x 1) scale their noise."""
        state = self._state[:, rows]
        box, velocity, box_variance, covariance, velocity_variance, log_scale, previous = state
        innovation_variance = box_variance + (MEASUREMENT_NOISE * box[:, 3:] * noise_factors) ** 2
        box_gain = box_variance / innovation_variance
        velocity_gain = covariance / innovation_variance
        innovation = cxcywh - box
        box += box_gain * innovation
        velocity += velocity_gain * innovation
        velocity_variance -= velocity_gain * covariance
        covariance *= 1 - box_gain
        box_variance *= 1 - box_gain
        normalized = np.clip(innovation / np.sqrt(innovation_variance), -2, 2)
        log_scale[:, :2] += (
            ADAPTATION_RATE * (normalized * previous - EXPECTED_AUTOCORRELATION)[:, :2]
        )
        np.clip(log_scale, 0, MAX_LOG_NOISE_SCALE, out=log_scale)
        previous[:] = normalized
        self._state[:, rows] = state
        if len(rows):
            self._initial_log_noise_scale = _compute_median(log_scale)

    def apply_shared_motion(self, rows: Array, centers: Array, dt_s: float) -> bool:
        """Move all filters by the innovation that `rows` share, given their measured `centers`.

        It is camera motion that was not compensated. Return whether there were enough rows.
        """
        if len(rows) < MIN_SHARED_MOTION_TRACK_COUNT:
            return False
        shift = SHARED_MOTION_GAIN * _compute_median(centers - self.cxcywh[rows, :2])
        self.cxcywh[:, :2] += shift
        self.velocities[:, :2] += shift / (abs(dt_s) + SHARED_MOTION_TIME_CONSTANT_S)
        return True

    def inflate_covariance(self, deviation_heights: float) -> None:
        """Add position uncertainty, so that a jump of the boxes is not taken for a velocity."""
        self._state[_BOX_VARIANCE] += (deviation_heights * self.cxcywh[:, 3:]) ** 2

    def replace_boxes(self, cxcywh: Array) -> None:
        """Set the boxes after a change of the image coordinates, and rescale the other states."""
        scale = cxcywh[:, 3:] / self.cxcywh[:, 3:]
        self._state[_BOX] = cxcywh
        self._state[_VELOCITY] *= scale
        self._state[_BOX_VARIANCE:_LOG_NOISE_SCALE] *= scale**2


def _compute_median(values: Array) -> Array:
    """Return the median of each column; `np.median` takes ten times as long on a few rows."""
    ordered = np.sort(values, axis=0)
    return np.asarray((ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2)
