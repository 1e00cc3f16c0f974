"""The position state of one tracked person."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.position.camera_pose import CameraPose
from rgbt_mpt.position.kalman import PositionEstimate
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.range_measurements import (
    LEFT,
    RIGHT,
    BodySize,
    PersonObservation,
    RangeMeasurement,
)

MAX_SIZE_SAMPLE_RELATIVE_STD = 0.08
OUTLIER_GATE_STDS = 4.0
MIN_OUTLIER_GATE_M = 0.5
MAX_OUTLIER_COUNT = 2
"""After this many consecutive range outliers, the filter is wrong and not the measurements."""


@dataclass(eq=False)
class PersonFilter:
    time_s: float
    estimate: PositionEstimate | None = None
    source: PositionSource = PositionSource(0)  # noqa: RUF009
    body_size: BodySize = field(default_factory=BodySize)
    _measured_time_s: float = 0.0
    _outlier_count: int = 0

    def predict(self, time_s: float, timeout_s: float) -> None:
        """Advance to `time_s`. The estimate expires `timeout_s` after its last measurement."""
        if self.estimate and abs(time_s - self._measured_time_s) > timeout_s:
            self.estimate = None
        if self.estimate:
            self.estimate = self.estimate.predict(max(time_s - self.time_s, 0))
        self.time_s = time_s

    def get_range_m(self, output_from_level: Array) -> float | None:
        if self.estimate is None:
            return None
        return float(output_from_level[:, 2] @ (self.estimate.state[:3] - output_from_level[:, 3]))

    def update(
        self,
        measurement: RangeMeasurement,
        observation: PersonObservation,
        pose: CameraPose,
        output_from_level: Array,
    ) -> None:
        """Correct the estimate, which is in the frame that `output_from_level` (3 x 4) maps to."""
        range_m, range_std_m = measurement.range_m, measurement.relative_std * measurement.range_m
        if self._is_outlier(range_m, range_std_m, output_from_level):
            self._outlier_count += 1
            if self._outlier_count <= MAX_OUTLIER_COUNT:
                return
            self.estimate, self.body_size = None, BodySize()
        self._outlier_count = 0

        ray = np.array([observation.edges[[LEFT, RIGHT]].mean(), 0, 1])
        lateral_std_m = 0.03 + 0.005 * range_m if observation.is_complete[0] else 0.2
        vertical_std_m = 2 * pose.height_std_m if pose.height_m else 1.0
        noise = np.outer(ray, ray) * range_std_m**2
        noise += np.diag([lateral_std_m, vertical_std_m, 0.02]) ** 2
        rotation = output_from_level[:, :3]
        point = rotation @ (ray * range_m + (0, pose.height_m, 0)) + output_from_level[:, 3]
        noise = rotation @ noise @ rotation.T
        self.estimate = (
            self.estimate.update(point, noise)
            if self.estimate
            else PositionEstimate.from_measurement(point, noise)
        )
        self.source, self._measured_time_s = measurement.source, self.time_s

        if measurement.relative_std < MAX_SIZE_SAMPLE_RELATIVE_STD or range_std_m < 0.15:
            # A range from the height alone would only confirm the assumed height.
            is_independent = np.array([True, measurement.source != PositionSource.BODY_SIZE])
            valid_mask = observation.is_complete & is_independent
            self.body_size.add_sample(range_m * observation.extent, valid_mask)

    def _is_outlier(self, range_m: float, range_std_m: float, output_from_level: Array) -> bool:
        predicted_m, forward = self.get_range_m(output_from_level), output_from_level[:, 2]
        if self.estimate is None or predicted_m is None:
            return False
        variance = forward @ self.estimate.covariance[:3, :3] @ forward + range_std_m**2
        # The variance grows while outliers are skipped, and a jump must not pass as velocity.
        gate_m = 0 if self._outlier_count else OUTLIER_GATE_STDS * variance**0.5
        return bool(abs(range_m - predicted_m) > max(gate_m, MIN_OUTLIER_GATE_M))
