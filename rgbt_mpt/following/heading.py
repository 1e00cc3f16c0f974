"""Each person's walking direction."""

from __future__ import annotations

import math

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.position.person_positions import PersonPositions

MIN_DISPLACEMENT_M = 0.5
MIN_DISPLACEMENT_SIGMAS = 5.0
"""Noise is tested on every frame, and would pass 3 standard deviations within seconds."""
MIN_UP_Z = 0.9
"""A yaw is defined only in a frame whose z axis points up, which excludes optical frames."""


class HeadingEstimator:
    """The direction of the last significant displacement, and initially the line of sight.

    The direction of the velocity would be noise for a person who stands still.
    """

    def __init__(self) -> None:
        self._frame_id = ""
        self._headings: dict[int, tuple[Array, float]] = {}
        """By track ID: the xy position at the last change, and the yaw."""

    def update(self, track_ids: Array, positions: PersonPositions) -> Array:
        """Return the yaw in radians for each of `track_ids`; 0 where it is undefined."""
        previous = self._headings if positions.frame_id == self._frame_id else {}
        self._frame_id, self._headings = positions.frame_id, {}
        yaws_rad = np.zeros(len(track_ids))
        for row, track_id in enumerate(track_ids.tolist()):
            heading = previous.get(track_id)
            if positions.has_position[row] and positions.up[2] > MIN_UP_Z:
                xy_m = positions.states[row, :2].copy()
                if heading is None:
                    heading = xy_m, _compute_yaw(xy_m - positions.camera_origin[:2])
                elif _is_significant(xy_m - heading[0], positions.covariances[row, :2, :2]):
                    heading = xy_m, _compute_yaw(xy_m - heading[0])
            if heading is not None:
                self._headings[track_id], yaws_rad[row] = heading, heading[1]
        return yaws_rad


def _compute_yaw(vector: Array) -> float:
    return math.atan2(vector[1], vector[0])


def _is_significant(displacement_m: Array, covariance: Array) -> bool:
    distance_m = float(np.linalg.norm(displacement_m))
    if distance_m <= MIN_DISPLACEMENT_M:
        return False
    direction = displacement_m / distance_m
    variance = 2 * direction @ covariance @ direction  # both end points are uncertain
    return bool(distance_m**2 > MIN_DISPLACEMENT_SIGMAS**2 * variance)
