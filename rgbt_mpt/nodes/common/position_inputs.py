"""Subscribes to `camera_info`, depth, lidar and TF, and forwards them to the position stage."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import LaserScan, PointCloud2

from rgbt_mpt.frames import Camera
from rgbt_mpt.nodes.common.base_node import OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.camera_subscriber import CameraSubscriber, subscribe_camera_info
from rgbt_mpt.nodes.common.image_subscriber import ImageSubscriber
from rgbt_mpt.position.estimator import SENSOR_NAMES, PositionEstimator
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.sensor_buffer import TOPIC_SETTINGS
from rgbt_mpt.position.transform_buffer import TransformBuffer
from rgbt_mpt.settings.position import DISABLED_TOPIC

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # It is part of every ROS install, but not of the ROS wheels on PyPI.
    TFMessage = None

DEFAULT_TOPICS = {
    PositionSource.DEPTH_IMAGE: "depth/image",
    PositionSource.LASER_SCAN: "scan",
    PositionSource.POINT_CLOUD: "points",
}
TF_QUEUE_DEPTH = 100
TF_QOS = {
    "tf": QoSProfile(depth=TF_QUEUE_DEPTH),
    "tf_static": QoSProfile(depth=TF_QUEUE_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class PositionInputs:
    def __init__(
        self,
        node: BaseNode,
        estimator: PositionEstimator,
        cameras: Mapping[Camera, CameraSubscriber],
    ) -> None:
        self._node, self._estimator, self._sensors = node, estimator, estimator.sensors
        self._named_topics: dict[PositionSource, str] = {}
        self._uses_namespaced_tf = False
        for camera, subscriber in cameras.items():
            self._subscribe_camera_info(camera, subscriber.images.topic)
        for source in DEFAULT_TOPICS:
            self._subscribe_range_sensor(source)
        for name in TF_QOS if TFMessage else ():
            self._subscribe_transforms(f"/{name}", is_namespaced=False)
            if node.resolve_topic_name(name) != node.resolve_topic_name(f"/{name}"):
                self._subscribe_transforms(name, is_namespaced=True)
        node.add_diagnostic("positions", self._get_health)

    def _subscribe_camera_info(self, camera: Camera | Literal["depth"], image_topic: str) -> None:
        def forward(message: Any) -> None:
            self._sensors.add_camera_info(camera, message, image_topic)

        subscribe_camera_info(self._node, camera, image_topic, forward)

    def _subscribe_range_sensor(self, source: PositionSource) -> None:
        name = getattr(self._node.settings, TOPIC_SETTINGS[source])
        if name == DISABLED_TOPIC:
            return
        if name:
            self._named_topics[source] = name
        topic, forward = name or DEFAULT_TOPICS[source], partial(self._forward_range, source)
        if source is PositionSource.DEPTH_IMAGE:
            self._subscribe_camera_info("depth", ImageSubscriber(self._node, topic, forward).topic)
        else:
            message_type = LaserScan if source is PositionSource.LASER_SCAN else PointCloud2
            qos = QoSProfile(depth=1, reliability=qos_profile_sensor_data.reliability)
            self._node.create_subscription(message_type, topic, forward, qos)

    def _forward_range(self, source: PositionSource, message: Any) -> None:
        self._sensors.add_range_message(source, message, self._node.get_clock().now().nanoseconds)

    def _subscribe_transforms(self, topic: str, is_namespaced: bool) -> None:
        """A namespaced robot has either its own `tf`, as with Nav2, or the global one."""

        def forward(message: Any) -> None:
            if is_namespaced and not self._uses_namespaced_tf:
                self._uses_namespaced_tf, self._sensors.transforms = True, TransformBuffer()
            # The executor delivers one message for each image, and TF is much faster than that.
            messages = [message]
            with subscription.handle:
                while len(messages) < TF_QUEUE_DEPTH and (
                    taken := subscription.handle.take_message(TFMessage, False)
                ):
                    messages.append(taken[0])
            if is_namespaced == self._uses_namespaced_tf:
                for queued in messages:
                    self._sensors.transforms.add_transforms(queued, topic.endswith("_static"))

        qos = TF_QOS[topic.lstrip("/")]
        subscription = self._node.create_subscription(TFMessage, topic, forward, qos)

    def _get_health(self) -> Health:
        errors = self._estimator.error_messages + [
            f"no {SENSOR_NAMES[source]} has arrived on {topic}"
            for source, topic in self._named_topics.items()
            if source not in self._sensors.range_streams
        ]
        if errors:
            return WARN, "; ".join(errors + ([] if TFMessage else ["TF needs tf2_msgs"]))
        if self._estimator.frame_id:
            return OK, f"in {self._estimator.frame_id}"
        return OK, "unknown without camera_info, and camera_height_m, TF, a depth image or a lidar"
