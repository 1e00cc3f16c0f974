"""Range measurements from a person's box, and their fusion with those of range sensors.

A range is the distance along z in the level axes of `camera_pose`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.position.camera_pose import CameraPose
from rgbt_mpt.position.person_positions import PositionSource

LEFT, TOP, RIGHT, BOTTOM = range(4)

ADULT_SIZE_M = np.array([0.55, 1.72])
ADULT_SIZE_RELATIVE_STD = np.array([0.25, 0.06])
MEASURED_SIZE_RELATIVE_STD = np.array([0.1, 0.04])
"""The variation of one person's box width and height."""
MIN_SIZE_SAMPLE_COUNT = 6
SIZE_WINDOW_LENGTH = 20
BOX_EDGE_STD_RAD = 0.008
FOOT_OFFSET_STD_M = 0.08
"""The bottom of a box is the nearer foot, which is not under the torso during a stride."""
FUSION_GATE_STDS = 2.0


@dataclass(frozen=True)
class RangeMeasurement:
    range_m: float
    relative_std: float
    source: PositionSource


@dataclass(eq=False)
class BodySize:
    """The width and height of one person's box: an adult's, until they have been measured."""

    size_m: Array = field(default_factory=ADULT_SIZE_M.copy)
    sample_counts: Array = field(default_factory=lambda: np.zeros(2, int))

    @property
    def is_measured(self) -> Array:
        return self.sample_counts >= MIN_SIZE_SAMPLE_COUNT

    @property
    def relative_std(self) -> Array:
        return np.where(self.is_measured, MEASURED_SIZE_RELATIVE_STD, ADULT_SIZE_RELATIVE_STD)

    def add_sample(self, size_m: Array, valid_mask: Array) -> None:
        self.sample_counts = self.sample_counts + valid_mask
        gain = valid_mask / np.clip(self.sample_counts, 1, SIZE_WINDOW_LENGTH)
        self.size_m = self.size_m + gain * (size_m - self.size_m)


@dataclass(frozen=True, eq=False)
class PersonObservation:
    """One person's box in level axes, with what earlier frames tell about them."""

    edges: Array
    """Left, top, right and bottom, as x/z and y/z."""
    is_truncated: Array
    """For each edge, True if it is the image border and not the person's outline."""
    body_size: BodySize
    predicted_range_m: float | None = None

    @property
    def extent(self) -> Array:
        """The width and height of the box in meters, for each meter of range."""
        return np.maximum(self.edges[2:] - self.edges[:2], 1e-6)

    @property
    def is_complete(self) -> Array:
        """For the width and the height, True if neither edge is truncated."""
        return ~(self.is_truncated[:2] | self.is_truncated[2:])


class RangeSource(Protocol):
    def measure_ranges(
        self, observations: Sequence[PersonObservation]
    ) -> list[RangeMeasurement | None]:
        """Return a measurement for each observation, or None where this source has none."""


@dataclass(frozen=True)
class FloorRangeSource:
    """Intersects the ray through the feet with a level floor."""

    pose: CameraPose

    def measure_ranges(
        self, observations: Sequence[PersonObservation]
    ) -> list[RangeMeasurement | None]:
        return [self._measure_range(observation) for observation in observations]

    def _measure_range(self, observation: PersonObservation) -> RangeMeasurement | None:
        bottom = observation.edges[BOTTOM]
        if observation.is_truncated[BOTTOM] or bottom <= BOX_EDGE_STD_RAD:
            return None
        range_m = self.pose.height_m / bottom
        relative_stds = (
            (BOX_EDGE_STD_RAD + 0.015 * observation.extent[1]) / bottom,
            self.pose.height_std_m / self.pose.height_m,
            FOOT_OFFSET_STD_M / range_m,
        )
        return RangeMeasurement(range_m, float(np.linalg.norm(relative_stds)), PositionSource.FLOOR)


def measure_ranges_by_size(
    observation: PersonObservation, camera_height_m: float
) -> list[RangeMeasurement]:
    """Return the ranges at which the box matches `body_size`, the most precise first."""
    size_m, relative_std = observation.body_size.size_m, observation.body_size.relative_std
    ranges = [
        (size_m[axis] / observation.extent[axis], relative_std[axis])
        for axis in np.flatnonzero(observation.is_complete)
    ]
    top, head_above_camera_m = observation.edges[TOP], size_m[1] - camera_height_m
    has_only_head = observation.is_truncated[BOTTOM] and not observation.is_truncated[TOP]
    if has_only_head and head_above_camera_m * -top > 0 and abs(top) > 0.03:
        head_std = relative_std[1] * size_m[1] / abs(head_above_camera_m) + 0.01 / abs(top)
        ranges.append((head_above_camera_m / -top, head_std))
    if not ranges:  # The person overflows the image, which only limits their range.
        ranges = [(0.7 * (size_m / observation.extent).min(), 0.5)]
    ranges.sort(key=lambda entry: entry[1])
    return [RangeMeasurement(*entry, PositionSource.BODY_SIZE) for entry in ranges]


def fuse_ranges(measurements: Sequence[RangeMeasurement]) -> RangeMeasurement:
    """Average by inverse variance, after rejecting those that contradict `measurements[0]`."""
    anchor = measurements[0]
    inliers = [
        measurement
        for measurement in measurements
        if abs(np.log(measurement.range_m / anchor.range_m))
        <= FUSION_GATE_STDS * np.hypot(measurement.relative_std, anchor.relative_std)
    ]
    weights = np.array([inlier.relative_std**-2 for inlier in inliers])
    log_range = weights @ np.log([inlier.range_m for inlier in inliers]) / weights.sum()
    return RangeMeasurement(
        float(np.exp(log_range)),
        float(weights.sum() ** -0.5),
        PositionSource(sum({inlier.source for inlier in inliers})),
    )
