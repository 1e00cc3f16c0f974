"""A TF tree without ROS, so that bags and live topics give the same transforms."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

HISTORY_NS = 10 * 10**9
MAX_SAMPLE_COUNT = 4000
MAX_EXTRAPOLATION_NS = 300_000_000
"""Odometry usually lags the newest image, and waiting for it would add latency."""
MIN_EXTRAPOLATION_BASELINE_NS = 100_000_000
CLOCK_RESTART_NS = 2 * 10**9


class TransformError(Exception):
    """The frames are not connected, or a transform between them is too old."""


@dataclass(eq=False)
class _Edge:
    """The poses of a child frame in `parent`, each as x, y, z, qx, qy, qz, qw."""

    parent: str
    is_static: bool
    stamps_ns: list[int] = field(default_factory=list)
    poses: list[tuple[float, ...]] = field(default_factory=list)

    def add_pose(self, stamp_ns: int, pose: tuple[float, ...]) -> None:
        stamps = self.stamps_ns
        if self.is_static or (stamps and stamp_ns < stamps[-1] - CLOCK_RESTART_NS):
            del stamps[:], self.poses[:]
        index = bisect_left(stamps, stamp_ns)
        if index < len(stamps) and stamps[index] == stamp_ns:
            return
        stamps.insert(index, stamp_ns)
        self.poses.insert(index, pose)
        while len(stamps) > MAX_SAMPLE_COUNT or stamps[0] < stamps[-1] - HISTORY_NS:
            del stamps[0], self.poses[0]

    def get_pose(self, stamp_ns: int, child: str) -> Array:
        stamps = self.stamps_ns
        gap_ns = max(stamp_ns - stamps[-1], stamps[0] - stamp_ns)
        if not self.is_static and gap_ns > MAX_EXTRAPOLATION_NS:
            raise TransformError(
                f"the transform from {child} to {self.parent} is {gap_ns / 1e9:.2f} s from the "
                f"image, above the limit of {MAX_EXTRAPOLATION_NS / 1e9} s"
            )
        if len(stamps) == 1 or stamp_ns <= stamps[0]:
            return np.array(self.poses[0])
        if stamp_ns > stamps[-1]:
            end = len(stamps) - 1
            start = max(bisect_left(stamps, stamps[-1] - MIN_EXTRAPOLATION_BASELINE_NS) - 1, 0)
        else:
            end = bisect_left(stamps, stamp_ns)
            start = end - 1
        first, second = np.array(self.poses[start]), np.array(self.poses[end])
        if first[3:] @ second[3:] < 0:
            second[3:] *= -1  # q and -q are the same rotation
        fraction = (stamp_ns - stamps[start]) / (stamps[end] - stamps[start])
        return first + fraction * (second - first)


class TransformBuffer:
    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}
        self.latest_stamp_ns: int | None = None
        """The stamp of the last transform received that is not static."""

    def add_transforms(self, message: Any, is_static: bool) -> None:
        """Store a `tf2_msgs/TFMessage`. As in tf2, invalid transforms are ignored."""
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            offset, rotation = stamped.transform.translation, stamped.transform.rotation
            pose = (offset.x, offset.y, offset.z, rotation.x, rotation.y, rotation.z, rotation.w)
            is_valid = math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < 0.05
            if not is_valid or not parent or not child or parent == child:
                continue
            stamp_ns = get_header_stamp_ns(stamped)
            is_constant = is_static or not stamp_ns
            edge = self._edges.get(child)
            if edge is None or (edge.parent, edge.is_static) != (parent, is_constant):
                edge = self._edges[child] = _Edge(parent, is_constant)
            edge.add_pose(stamp_ns, pose)
            if not is_constant:
                self.latest_stamp_ns = stamp_ns

    def list_ancestors(self, frame_id: str) -> list[str]:
        """Return `frame_id`, its parent and so on up to the root."""
        chain = [frame_id.lstrip("/")]
        while (edge := self._edges.get(chain[-1])) and edge.parent not in chain:
            chain.append(edge.parent)
        return chain

    def list_connected_frames(self, frame_id: str) -> list[str]:
        """Return the ancestors of `frame_id`, followed by the other frames of its tree."""
        ancestors = self.list_ancestors(frame_id)
        others = (child for child in self._edges if child not in ancestors)
        return ancestors + [c for c in others if self.list_ancestors(c)[-1] == ancestors[-1]]

    def is_dynamic(self, child: str) -> bool:
        """Return True if the transform from `child` to its parent changes over time."""
        return child in self._edges and not self._edges[child].is_static

    def lookup_transform(self, target: str, source: str, stamp_ns: int) -> Array:
        """Return the 4 x 4 matrix that maps points in `source` to `target` at `stamp_ns`."""
        source_chain, target_chain = self.list_ancestors(source), self.list_ancestors(target)
        common = next((frame for frame in source_chain if frame in target_chain), None)
        if common is None:
            raise TransformError(f"no transform from {source} to {target}")
        common_from_source = self._compose(source_chain[: source_chain.index(common)], stamp_ns)
        if common == target_chain[0]:
            return common_from_source
        common_from_target = self._compose(target_chain[: target_chain.index(common)], stamp_ns)
        return np.linalg.inv(common_from_target) @ common_from_source

    def _compose(self, children: list[str], stamp_ns: int) -> Array:
        matrix: Array = np.eye(4)
        for child in children:
            matrix = _convert_pose_to_matrix(self._edges[child].get_pose(stamp_ns, child)) @ matrix
        return matrix


def _convert_pose_to_matrix(pose: Array) -> Array:
    # Importing scipy.spatial for this would add a noticeable delay to every start.
    x, y, z, w = (pose[3:] / np.linalg.norm(pose[3:])).tolist()
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), pose[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), pose[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), pose[2]],
            [0, 0, 0, 1],
        ]
    )
