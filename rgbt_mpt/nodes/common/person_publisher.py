"""The tracker's topics for all persons. Each but `persons` is computed only with a subscriber."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2

from rgbt_mpt.following.heading import HeadingEstimator
from rgbt_mpt.message_builder import build_persons_message, render_person_mask
from rgbt_mpt.nodes.common import standard_messages
from rgbt_mpt.nodes.common.conversions import (
    create_header,
    create_image_message,
    create_message,
    msg,
)
from rgbt_mpt.pipeline import Result
from rgbt_mpt.rig.rig import Rig


class PersonPublisher:
    def __init__(self, node: Node) -> None:
        self._persons = node.create_publisher(msg.TrackedPersons, "persons", 10)
        self._mask = node.create_publisher(Image, "mask", 1)
        self._points = node.create_publisher(PointCloud2, "persons/points", 10)
        self._poses = node.create_publisher(PoseArray, "persons/poses", 10)
        self._detections_3d: Any = None
        with suppress(ImportError):  # a stock installation can lack vision_msgs
            from vision_msgs.msg import Detection3DArray

            self._detections_3d = node.create_publisher(Detection3DArray, "detections_3d", 10)
        self._headings = HeadingEstimator()

    def publish(self, result: Result, rig: Rig | None, frame_id: str, ros_stamp_ns: int) -> None:
        """`frame_id` is that of the reference image."""
        self._persons.publish(
            build_persons_message(create_message, result, rig, frame_id, ros_stamp_ns)
        )
        if self._mask.get_subscription_count() and all(result.size):
            mask = render_person_mask(result)
            self._mask.publish(create_image_message(mask, result.stamp_ns, frame_id))

        # The standard messages have no status field, so an empty one would claim free space.
        positions = result.positions
        if result.status == "blind" or positions is None or not positions.frame_id:
            return
        header = create_header(ros_stamp_ns, positions.frame_id)
        if self._points.get_subscription_count():
            self._points.publish(standard_messages.create_point_cloud(header, positions))
        if self._poses.get_subscription_count():
            yaws_rad = self._headings.update(result.tracks.ids, positions)
            self._poses.publish(standard_messages.create_pose_array(header, positions, yaws_rad))
        if self._detections_3d and self._detections_3d.get_subscription_count():
            self._detections_3d.publish(
                standard_messages.create_detections_3d(header, result.tracks, positions)
            )
