"""The output of the position stage."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntFlag

import numpy as np

from rgbt_mpt.frames import Array


class PositionSource(IntFlag):
    """The origin of a range. The values are the SOURCE_ constants of `TrackedPerson.msg`."""

    FLOOR = 1
    BODY_SIZE = 2
    DEPTH_IMAGE = 4
    LASER_SCAN = 8
    POINT_CLOUD = 16


@dataclass(frozen=True, eq=False)
class PersonPositions:
    """Each array has one row for each track. Unknown values are NaN."""

    bearings: Array
    """Radians from the camera's heading, positive to the left (N)."""
    states: Array
    """Position in m and velocity in m/s, in `frame_id` (N x 6)."""
    covariances: Array
    """The covariances of `states` (N x 6 x 6)."""
    sources: Array
    """The `PositionSource` bit mask of the latest range measurement, or 0 (N)."""
    ros_stamp_ns: int = 0
    """The frame's stamp, corrected for the clock offset of its driver."""
    image_frame_id: str = ""
    """The frame_id of the reference camera."""
    frame_id: str = ""
    """The TF frame of `states`; empty without intrinsics, a range source or a transform."""
    camera_origin: Array = field(default_factory=lambda: np.zeros(3))
    """The camera's position in `frame_id`."""
    up: Array = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))
    """The unit vector against gravity in `frame_id`."""

    @classmethod
    def create_unknown(
        cls, track_count: int, ros_stamp_ns: int = 0, image_frame_id: str = ""
    ) -> PersonPositions:
        return cls(
            bearings=np.full(track_count, np.nan),
            states=np.full((track_count, 6), np.nan),
            covariances=np.full((track_count, 6, 6), np.nan),
            sources=np.zeros(track_count, np.uint8),
            ros_stamp_ns=ros_stamp_ns,
            image_frame_id=image_frame_id,
        )

    @property
    def has_position(self) -> Array:
        return np.isfinite(self.states[:, 0])
