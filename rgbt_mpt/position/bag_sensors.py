"""Finds the `camera_info`, depth, lidar and TF topics of a bag, and feeds them to a buffer."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.frames import Camera
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.sensor_buffer import TOPIC_SETTINGS, SensorBuffer
from rgbt_mpt.settings.position import DISABLED_TOPIC, PositionTopicSettings
from rgbt_mpt.sources.base import Source, TopicMessage
from rgbt_mpt.sources.topics import get_camera_info_topic

log = logging.getLogger(__name__)

_MESSAGE_TYPES = {
    PositionSource.DEPTH_IMAGE: ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"),
    PositionSource.LASER_SCAN: ("sensor_msgs/msg/LaserScan",),
    PositionSource.POINT_CLOUD: ("sensor_msgs/msg/PointCloud2",),
}
_TRANSFORM_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_DEPTH_IMAGE_NAME = re.compile(r"depth", re.IGNORECASE)
_REGISTERED_NAME = re.compile(r"aligned|regist", re.IGNORECASE)
_DERIVED_TOPIC_NAME = re.compile(
    r"persons|map(?![a-z])|voxel|clearing|cost_cloud|ground|colorized|preview|confidence"
    r"|/(ir|infra\d?|rgb|color)/image",
    re.IGNORECASE,
)
"""Topics of a sensor's type that hold no range measurement of the current scene."""


@dataclass(frozen=True)
class SensorTopics:
    range_sensors: dict[str, PositionSource]
    camera_infos: dict[str, tuple[Camera | Literal["depth"], str]]
    """For each `camera_info` topic, its camera and image topic."""
    transforms: dict[str, bool]
    """For each TF topic, True if it is static."""

    @property
    def names(self) -> list[str]:
        return [*self.camera_infos, *self.range_sensors, *self.transforms]

    def forward_message(self, event: TopicMessage, sensors: SensorBuffer) -> None:
        """Add a message of one of these topics to `sensors`. A damaged one is skipped."""
        try:
            message = event.deserialize()
        except BadFrameError as error:
            log.debug("skipped a message on %s: %s", event.topic, error)
            return
        if event.topic in self.range_sensors:
            sensors.add_range_message(self.range_sensors[event.topic], message, event.received_ns)
        elif event.topic in self.transforms:
            sensors.transforms.add_transforms(message, self.transforms[event.topic])
        else:
            camera, image_topic = self.camera_infos[event.topic]
            sensors.add_camera_info(camera, message, image_topic)


def find_sensor_topics(source: Source, settings: PositionTopicSettings) -> SensorTopics:
    """Select the topics that `settings` name, and the others by their type and name."""
    range_sensors = {
        topic: sensor
        for sensor, setting in TOPIC_SETTINGS.items()
        if (topic := _select_range_topic(source, sensor, getattr(settings, setting)))
    }
    image_topics: dict[Camera | Literal["depth"], str] = {}
    for topic, sensor in range_sensors.items():
        if sensor is PositionSource.DEPTH_IMAGE:
            image_topics["depth"] = topic
    # Registered depth can share the camera_info topic of its camera, which then takes precedence.
    image_topics.update(source.topics.items())
    camera_infos = {}
    for camera, image_topic in image_topics.items():
        topic = get_camera_info_topic(image_topic)
        if source.topic_types.get(topic) == "sensor_msgs/msg/CameraInfo":
            camera_infos[topic] = (camera, image_topic)
    return SensorTopics(range_sensors, camera_infos, _select_transform_topics(source))


def _select_range_topic(source: Source, sensor: PositionSource, name: str) -> str | None:
    if name == DISABLED_TOPIC or not source.topic_types:
        return None
    topics = [t for t, kind in source.topic_types.items() if kind in _MESSAGE_TYPES[sensor]]
    if name:
        for suffix in ("", "/compressedDepth", "/compressed"):
            for topic in topics:
                if topic.strip("/") == name.strip("/") + suffix:
                    return topic
        raise BadInputError(
            f"{source.path}: {TOPIC_SETTINGS[sensor]} is {name}, but the topics of that type are: "
            f"{', '.join(sorted(topics)) or 'none'}"
        )
    topics = [t for t in topics if t not in source.topics.values()]
    topics = [t for t in topics if not _DERIVED_TOPIC_NAME.search(t) or "depth/color/points" in t]
    if sensor is PositionSource.DEPTH_IMAGE:
        topics = list(filter(_DEPTH_IMAGE_NAME.search, topics))
    # Registered depth needs no TF, and a short name is usually the raw or the merged stream.
    return min(topics, key=lambda t: (not _REGISTERED_NAME.search(t), len(t), t), default=None)


def _select_transform_topics(source: Source) -> dict[str, bool]:
    """Return the TF topics of the cameras' namespace, or else the outermost ones."""
    namespaces = {
        topic: topic.rpartition("/")[0]
        for topic, kind in source.topic_types.items()
        if kind in _TRANSFORM_TYPES and topic.rpartition("/")[2] in ("tf", "tf_static")
    }
    enclosing = [n for n in namespaces.values() if _is_in_namespace(source.topics.values(), n)]
    namespace = max(enclosing, key=len) if enclosing else min(namespaces.values(), default="")
    return {t: t.endswith("_static") for t, n in namespaces.items() if n == namespace}


def _is_in_namespace(topics: Iterable[str], namespace: str) -> bool:
    return not namespace or all(topic.startswith(f"{namespace}/") for topic in topics)
