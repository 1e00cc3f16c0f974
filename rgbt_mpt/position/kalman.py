"""A constant-velocity Kalman filter in three dimensions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import Array

ACCELERATION_STD_M_S2 = 1.5
INITIAL_VELOCITY_STD_M_S = 1.0

_POSITION_BLOCK = np.diag([1.0, 1, 1, 0, 0, 0])
_VELOCITY_BLOCK = np.eye(6) - _POSITION_BLOCK
_COUPLING_BLOCK = np.eye(6, k=3)


@dataclass(frozen=True, eq=False)
class PositionEstimate:
    state: Array
    """Position in m and velocity in m/s (6)."""
    covariance: Array

    @classmethod
    def from_measurement(cls, point: Array, noise: Array) -> PositionEstimate:
        """Start at `point` (3), whose covariance is `noise` (3 x 3), with an unknown velocity."""
        covariance = INITIAL_VELOCITY_STD_M_S**2 * _VELOCITY_BLOCK
        covariance[:3, :3] = noise
        return cls(np.concatenate([point, np.zeros(3)]), covariance)

    def predict(self, dt_s: float) -> PositionEstimate:
        transition = np.eye(6) + dt_s * _COUPLING_BLOCK
        process_noise = ACCELERATION_STD_M_S2**2 * (
            dt_s**3 / 3 * _POSITION_BLOCK
            + dt_s**2 / 2 * (_COUPLING_BLOCK + _COUPLING_BLOCK.T)
            + dt_s * _VELOCITY_BLOCK
        )
        return PositionEstimate(
            transition @ self.state, transition @ self.covariance @ transition.T + process_noise
        )

    def update(self, point: Array, noise: Array) -> PositionEstimate:
        """Correct with a measured `point` (3) whose covariance is `noise` (3 x 3)."""
        gain = self.covariance[:, :3] @ np.linalg.inv(self.covariance[:3, :3] + noise)
        covariance = self.covariance - gain @ self.covariance[:3]
        return PositionEstimate(
            self.state + gain @ (point - self.state[:3]), (covariance + covariance.T) / 2
        )
