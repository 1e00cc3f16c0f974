"""Person positions as standard ROS messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.nodes.common.conversions import convert_to_byte_array, create_message
from rgbt_mpt.position.person_positions import PersonPositions

PERSON_RADIUS_M = 0.25
PERSON_HEIGHT_M = 1.7
RING_HEIGHTS_M = (0.2, 0.55, 0.9, 1.25, 1.6)
RING_POINT_COUNT = 32
"""Adjacent points are under 5 cm apart, the usual cell size of a costmap."""


def create_pose(position_m: Array, yaw_rad: float) -> Pose:
    orientation = Quaternion(z=math.sin(yaw_rad / 2), w=math.cos(yaw_rad / 2))
    return Pose(position=_create_point(position_m), orientation=orientation)


def create_pose_array(header: Header, positions: PersonPositions, yaws_rad: Array) -> PoseArray:
    rows = np.flatnonzero(positions.has_position)
    poses = [create_pose(positions.states[row, :3], yaws_rad[row]) for row in rows]
    return PoseArray(header=header, poses=poses)


def create_point_cloud(header: Header, positions: PersonPositions) -> PointCloud2:
    """Sample an upright cylinder on each known position."""
    angles_rad = np.linspace(0, 2 * np.pi, RING_POINT_COUNT, endpoint=False)
    ring_m = PERSON_RADIUS_M * np.c_[np.cos(angles_rad), np.sin(angles_rad)]
    ring_m = ring_m @ np.linalg.svd(positions.up[None])[2][1:]  # a basis of the floor plane
    cylinder_m = (np.outer(RING_HEIGHTS_M, positions.up)[:, None] + ring_m).reshape(-1, 3)
    centers_m = positions.states[positions.has_position, :3]
    points_m = (centers_m[:, None] + cylinder_m).astype("<f4").ravel()
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    return PointCloud2(
        header=header,
        height=1,
        width=len(points_m) // 3,
        fields=fields,
        point_step=12,
        row_step=points_m.nbytes,
        data=convert_to_byte_array(points_m),
        is_dense=True,
    )


def create_detections_3d(header: Header, tracks: Tracks, positions: PersonPositions) -> Any:
    """Return a `vision_msgs/Detection3DArray` with an upright, nominal box for each person."""
    # The shortest rotation from the z axis to `up`; half a turn about x if they are opposite.
    xyzw = np.array([-positions.up[1], positions.up[0], 0.0, 1 + positions.up[2]])
    norm = np.linalg.norm(xyzw)
    xyzw = xyzw / norm if norm > 1e-6 else np.array([1.0, 0, 0, 0])
    orientation = Quaternion(**dict(zip("xyzw", xyzw.tolist(), strict=True)))
    detections = []
    for row in np.flatnonzero(positions.has_position):
        position_m, covariance = positions.states[row, :3], np.zeros((6, 6))
        covariance[:3, :3] = positions.covariances[row, :3, :3]
        hypothesis = create_message("vision_msgs/msg/ObjectHypothesisWithPose")
        hypothesis.hypothesis.class_id = "person"
        hypothesis.hypothesis.score = float(tracks.scores[row])
        hypothesis.pose.pose = Pose(position=_create_point(position_m), orientation=orientation)
        hypothesis.pose.covariance = covariance.ravel()
        detection = create_message(
            "vision_msgs/msg/Detection3D",
            header=header,
            id=str(tracks.ids[row]),
            results=[hypothesis],
        )
        center = _create_point(position_m + positions.up * PERSON_HEIGHT_M / 2)
        detection.bbox.center = Pose(position=center, orientation=orientation)
        diameter_m = 2 * PERSON_RADIUS_M
        detection.bbox.size = Vector3(x=diameter_m, y=diameter_m, z=PERSON_HEIGHT_M)
        detections.append(detection)
    return create_message("vision_msgs/msg/Detection3DArray", header=header, detections=detections)


def _create_point(position_m: Array) -> Point:
    x, y, z = position_m.tolist()
    return Point(x=x, y=y, z=z)
