"""A subscription to an image topic that adapts to its publisher's type and QoS."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image

from rgbt_mpt.nodes.common.base_node import BaseNode

IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
GRAPH_POLL_S = 0.25
_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # Humble's rclpy has none


class _Publisher(NamedTuple):
    topic: str
    type_name: str
    is_reliable: bool


class ImageSubscriber:
    """Subscribes to `topic` or its compressed transport, reliably if every publisher is reliable.

    DDS keeps the newest `depth` messages. There is no subscription while `is_enabled()` is false.
    """

    def __init__(
        self,
        node: BaseNode,
        topic: str,
        on_message: Callable[[Any], None],
        depth: int = 1,
        is_enabled: Callable[[], object] = lambda: True,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.sequence_number: int | None = None
        """The publisher's count of the last message, if the middleware reports it."""
        self._node, self._on_message = node, on_message
        self._depth, self._is_enabled = depth, is_enabled
        self._reliability_override = node.get_optional_parameter(
            f"qos_overrides.{self.topic}.subscription.reliability"
        )
        self._publisher: _Publisher | None = None
        self._subscription: Any = None
        self._last_message_s = time.monotonic()
        node.create_steady_timer(GRAPH_POLL_S, self._update_subscription)

    @property
    def silence_s(self) -> float:
        """The time since the last message, or since construction."""
        return time.monotonic() - self._last_message_s

    def explain_silence(self) -> str:
        """Return the likely reason why no message arrives."""
        self._update_subscription()
        if self._publisher is None:
            topics = ", ".join(sorted(list_image_topics(self._node))) or "none"
            return f"nothing publishes images on {self.topic}; the image topics are: {topics}"
        if self._publisher.is_reliable:
            return f"{self.topic} has stopped: its publisher sends no frames"
        if self._reliability_override == "reliable":
            return (
                f"QoS mismatch on {self.topic}: qos_overrides requests reliable, "
                "but the publisher is best effort"
            )
        return (
            f"{self.topic} has stopped, or its best-effort publisher drops large frames; "
            "start the driver with the Fast DDS profile config/large_images.xml"
        )

    def _update_subscription(self) -> None:
        publisher = self._find_publisher() if self._is_enabled() else None
        if publisher == self._publisher:
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._publisher, self._subscription = publisher, None
        if publisher is None:
            return
        override = self._reliability_override
        is_reliable = publisher.is_reliable and not self._node.prefers_best_effort
        is_reliable = override == "reliable" if override else is_reliable
        policy = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        self._subscription = self._node.create_subscription(
            IMAGE_TYPES[publisher.type_name],
            publisher.topic,
            self._handle_message_with_info if _HAS_MESSAGE_INFO else self._handle_message,
            QoSProfile(depth=self._depth, reliability=policy),
        )

    def _find_publisher(self) -> _Publisher | None:
        for topic in (self.topic, f"{self.topic}/compressed", f"{self.topic}/compressedDepth"):
            endpoints = self._node.get_publishers_info_by_topic(topic)
            if endpoints := [e for e in endpoints if e.topic_type in IMAGE_TYPES]:
                policies = {endpoint.qos_profile.reliability for endpoint in endpoints}
                is_reliable = policies == {ReliabilityPolicy.RELIABLE}
                return _Publisher(topic, endpoints[0].topic_type, is_reliable)
        return None

    def _handle_message_with_info(self, message: Any, info: Any) -> None:
        self.sequence_number = info.get("publication_sequence_number")
        self._handle_message(message)

    def _handle_message(self, message: Any) -> None:
        self._last_message_s = time.monotonic()
        self._on_message(message)


def list_image_topics(node: Any) -> list[str]:
    """Return the image topics that have a publisher."""
    return [
        name
        for name, type_names in node.get_topic_names_and_types()
        if IMAGE_TYPES.keys() & type_names and node.count_publishers(name)
    ]
