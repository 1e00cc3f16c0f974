"""Selects a person's returns among the points of a range sensor.

Each cluster of ranges inside the box is a candidate. A candidate scores by its fraction of the
returns and by the size that the person would have at that range. It loses by continuing on both
sides of the box, as a wall or a table does.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.position.camera_pose import CameraPose
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.range_decoding import NO_RETURN_RANGE_M
from rgbt_mpt.position.range_measurements import (
    BOTTOM,
    LEFT,
    RIGHT,
    TOP,
    PersonObservation,
    RangeMeasurement,
)

MIN_RANGE_M = 0.15
MAX_RANGE_M = NO_RETURN_RANGE_M / 10
CANDIDATE_COUNT = 24
MAX_POINTS_PER_PERSON = 600
CLUSTER_RADIUS_M = 0.3
STRIDE_RADIUS_M = 0.45
"""The cluster radius in a laser scan, which must span both legs of a walking person."""
FLANK_WIDTH = 0.6
"""The width of the strip on each side of a box, as a fraction of the box width."""
MIN_SCORE = 0.02
SURFACE_STD_M = 0.05
WALKING_SPEED_M_S = 1.0
DEPTH_STD_PER_M2 = 0.005
"""The error of stereo depth grows with the square of the range."""
OCCLUDED_POINT_WEIGHT = 0.3
BOTH_FLANKS_PENALTY = 0.95
ONE_FLANK_PENALTY = 0.3
HIDDEN_FEET_LIKELIHOOD = 0.5
SHORT_BOX_LIKELIHOOD = 0.5
"""Children and people who sit or are partly hidden have any height up to an adult's."""


class SensorRangeSource:
    """The points of one depth image, laser scan or point cloud."""

    def __init__(self, source: PositionSource, points: Array, age_s: float, pose: CameraPose):
        """`points` (3 x N) are in level axes, and were measured `age_s` from the image."""
        self._source, self._age_s, self._pose = source, age_s, pose
        self._is_planar = source is PositionSource.LASER_SCAN
        x, y, self._ranges_m = points
        # NaN excludes the points that are behind the camera from every box.
        z = np.where(self._ranges_m > MIN_RANGE_M, self._ranges_m, np.float32("nan"))
        self._x, self._y = x / z, y / z

    def measure_ranges(
        self, observations: Sequence[PersonObservation]
    ) -> list[RangeMeasurement | None]:
        edges = np.array([observation.edges for observation in observations])
        return [
            self._measure_range(observation, np.delete(edges, index, axis=0))
            for index, observation in enumerate(observations)
        ]

    def _measure_range(
        self, observation: PersonObservation, other_edges: Array
    ) -> RangeMeasurement | None:
        ranges_m, weights, flanks = self._weight_points(observation, other_edges)
        valid_ranges_m = np.sort(ranges_m[(weights > 0) & (ranges_m < MAX_RANGE_M)])
        if not len(valid_ranges_m):
            return None
        radius_m = STRIDE_RADIUS_M if self._is_planar else CLUSTER_RADIUS_M
        candidates_m = valid_ranges_m[:: -(-len(valid_ranges_m) // CANDIDATE_COUNT)]
        if self._is_planar:  # the point between two legs has no return of its own
            candidates_m = np.concatenate([candidates_m, candidates_m + 0.7 * radius_m])
        for _ in range(2):  # mean shift
            member_weights = (np.abs(ranges_m - candidates_m[:, None]) < radius_m) * weights
            candidates_m = member_weights @ ranges_m / member_weights.sum(axis=1)
        is_member = np.abs(ranges_m - candidates_m[:, None]) < radius_m
        support = is_member @ weights / weights.sum()
        left, right = (is_member[:, flank].sum(axis=1) / max(flank.sum(), 1) for flank in flanks)
        likelihoods = compute_range_likelihoods(candidates_m, observation, self._pose)
        scores = (
            support
            * (1 - BOTH_FLANKS_PENALTY * np.minimum(left, right))
            * (1 - ONE_FLANK_PENALTY * np.maximum(left, right))
            * likelihoods
        )
        best = int(scores.argmax())
        # A surface that fills the torso is the person, even if they lean against a wall.
        if (scores if self._is_planar else support * likelihoods)[best] < MIN_SCORE:
            return None
        range_m = float(candidates_m[best])
        stds_m = (
            SURFACE_STD_M * (2 if self._is_planar else 1),
            WALKING_SPEED_M_S * self._age_s,
            DEPTH_STD_PER_M2 * range_m**2 if self._source is PositionSource.DEPTH_IMAGE else 0,
        )
        return RangeMeasurement(range_m, float(np.linalg.norm(stds_m)) / range_m, self._source)

    def _weight_points(
        self, observation: PersonObservation, other_edges: Array
    ) -> tuple[Array, Array, tuple[Array, Array]]:
        """Return the ranges around a box, their weights (0 outside it) and the two flank masks."""
        edges, (width, height) = observation.edges.tolist(), observation.extent.tolist()
        is_near = np.abs(self._x - (edges[LEFT] + width / 2)) < (0.5 + FLANK_WIDTH) * width
        if not (self._is_planar and observation.is_truncated[TOP]):
            is_near &= self._y > edges[TOP]
        if not self._is_planar:  # A scan also hits legs that are hidden or below the image.
            is_near &= self._y < edges[BOTTOM]
        indices = np.flatnonzero(is_near)
        if len(indices) > MAX_POINTS_PER_PERSON:
            indices = indices[
                np.arange(MAX_POINTS_PER_PERSON) * len(indices) // MAX_POINTS_PER_PERSON
            ]
        x, y = self._x[indices], self._y[indices]
        column, row = (x - edges[LEFT]) / width - 0.5, (y - edges[TOP]) / height
        weights = (np.abs(column) < 0.5) * _evaluate_gaussian(
            column / (0.35 if self._is_planar else 0.18)
        )
        if not self._is_planar:
            weights = weights * _evaluate_gaussian((row - 0.37) / 0.17)
        in_other_box = (x > other_edges[:, [LEFT]]) & (x < other_edges[:, [RIGHT]])
        if not self._is_planar:
            in_other_box &= (y > other_edges[:, [TOP]]) & (y < other_edges[:, [BOTTOM]])
        # Of two people on one floor, the one whose feet are lower in the image is in front.
        is_occluded = in_other_box[other_edges[:, BOTTOM] > edges[BOTTOM]].any(axis=0)
        is_free = ~in_other_box.any(axis=0)
        flanks = (is_free & (column < -0.5), is_free & (column > 0.5))
        weights = weights * np.where(is_occluded, OCCLUDED_POINT_WEIGHT, 1)
        return self._ranges_m[indices], weights, flanks


def compute_range_likelihoods(
    ranges_m: Array, observation: PersonObservation, pose: CameraPose
) -> Array:
    """Return, from 0 to 1, how well the box fits a person at each of `ranges_m`."""
    width_m, height_m = observation.extent[:, None] * ranges_m
    edges, is_truncated = observation.edges, observation.is_truncated
    body_size = observation.body_size
    likelihoods = _evaluate_upper_limit(height_m, 2.0, 0.15) * _evaluate_upper_limit(
        width_m, 1.2, 0.3
    )
    if observation.is_complete[1]:
        standing = _evaluate_gaussian(np.log(height_m / body_size.size_m[1]) / 0.1)
        short = SHORT_BOX_LIKELIHOOD * (0.1 if body_size.is_measured[1] else 1)
        likelihoods *= np.maximum(standing, short * _evaluate_upper_limit(-height_m, -0.8, 0.2))
    if pose.height_m and not is_truncated[BOTTOM]:
        feet_above_floor_m = pose.height_m - edges[BOTTOM] * ranges_m
        std_m = np.hypot(pose.height_std_m, 0.05 + 0.02 * ranges_m)
        # Feet can be hidden, but cannot be under the floor.
        minimum = np.where(feet_above_floor_m > 0, HIDDEN_FEET_LIKELIHOOD, 0.02)
        likelihoods *= np.maximum(_evaluate_gaussian(feet_above_floor_m / std_m), minimum)
    if observation.predicted_range_m is not None:
        innovation_m = ranges_m - observation.predicted_range_m
        likelihoods *= np.maximum(_evaluate_gaussian(innovation_m / (0.4 + 0.1 * ranges_m)), 0.3)
    return likelihoods


def _evaluate_gaussian(standard_scores: Array) -> Array:
    return np.exp(-0.5 * standard_scores**2)


def _evaluate_upper_limit(values: Array, limit: float, std: float) -> Array:
    """Return 1 for `values` up to `limit`, and a Gaussian decay above it."""
    return _evaluate_gaussian(np.maximum(values - limit, 0) / std)
