"""Converts a `Result` to a `TrackedPersons` message, for the tracker node and for bags."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.pipeline import Result
from rgbt_mpt.position.estimator import find_truncated_track_edges
from rgbt_mpt.position.person_positions import PersonPositions
from rgbt_mpt.rig.rig import Rig

MessageFactory = Callable[..., Any]
"""Creates a message from its type name and its fields."""

MASK_MARGIN = 0.08
"""A fraction of the box size."""
_TRUNCATION_FIELDS = ("cut_left", "cut_top", "cut_right", "cut_bottom")


def build_persons_message(
    create_message: MessageFactory,
    result: Result,
    rig: Rig | None,
    frame_id: str,
    ros_stamp_ns: int,
) -> Any:
    """`frame_id` is that of the reference camera, and `ros_stamp_ns` the stamp in ROS time."""

    def create_time(stamp_ns: int) -> Any:
        sec, nanosec = divmod(stamp_ns, 10**9)
        return create_message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)

    def create_box(xyxy: Array) -> Any:
        left, top, right, bottom = map(float, xyxy.tolist())
        return create_message(
            "rgbt_mpt_msgs/msg/Box", left=left, top=top, width=right - left, height=bottom - top
        )

    def create_vector(type_name: str, values: Array) -> Any:
        x, y, z = values.tolist()
        return create_message(f"geometry_msgs/msg/{type_name}", x=x, y=y, z=z)

    tracks, is_truncated = result.tracks, find_truncated_track_edges(result).tolist()
    positions = result.positions or PersonPositions.create_unknown(len(tracks))
    has_position = positions.has_position.tolist()
    source_xyxy = (
        rig.boxes_to_thermal(tracks.xyxy) if rig and result.source == "thermal" else tracks.xyxy
    )
    persons = [
        create_message(
            "rgbt_mpt_msgs/msg/TrackedPerson",
            id=int(tracks.ids[row]),
            box=create_box(tracks.xyxy[row]),
            source_box=create_box(source_xyxy[row]),
            score=float(tracks.scores[row]),
            age=float(tracks.ages_s[row]),
            seen=bool(tracks.seen[row]),
            missed=bool(tracks.missed[row]),
            **dict(zip(_TRUNCATION_FIELDS, is_truncated[row], strict=True)),
            has_bearing=bool(np.isfinite(positions.bearings[row])),
            bearing=float(positions.bearings[row]),
            has_position=has_position[row],
            position=create_vector("Point", positions.states[row, :3]),
            position_covariance=positions.covariances[row, :3, :3].flatten(),
            velocity=create_vector("Vector3", positions.states[row, 3:]),
            velocity_covariance=positions.covariances[row, 3:, 3:].flatten(),
            position_sources=int(positions.sources[row]),
        )
        for row in range(len(tracks))
    ]
    stamp = create_time(result.stamp_ns)
    return create_message(
        "rgbt_mpt_msgs/msg/TrackedPersons",
        header=create_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id),
        ros_stamp=create_time(ros_stamp_ns),
        source=result.source,
        reference=result.reference,
        width=int(result.size[0]),
        height=int(result.size[1]),
        camera=result.camera,
        status=result.status,
        reason=result.reason,
        position_frame=positions.frame_id if any(has_position) else "",
        persons=persons,
        bounds=create_box(_get_observed_bounds(result)),
    )


def _get_observed_bounds(result: Result) -> Array:
    return np.zeros(4) if result.status == "blind" else result.bounds


def render_person_mask(result: Result) -> Array:
    """Return a uint8 image that is 255 on each box and its margin, and 0 elsewhere."""
    mask, xyxy = np.zeros(result.size[::-1], np.uint8), result.tracks.xyxy
    expanded_xyxy = xyxy + np.tile(MASK_MARGIN * boxes.get_box_sizes(xyxy), 2) * (-1, -1, 1, 1)
    for left, top, right, bottom in np.maximum(expanded_xyxy, 0).astype(int):
        mask[top:bottom, left:right] = 255
    return mask
