"""The `player` node: publishes a recording as live topics, with `/clock`."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.frames import CAMERAS, Camera, Frame
from rgbt_mpt.nodes.common.base_node import ERROR, OK, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import create_image_message, create_time
from rgbt_mpt.nodes.common.position_inputs import DEFAULT_TOPICS, TF_QOS
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.position.bag_sensors import SensorTopics, find_sensor_topics
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.sources.base import Source, TopicMessage
from rgbt_mpt.sources.factory import open_source

log = logging.getLogger(__name__)

MAX_PAUSE_S = 1.0
"""A longer gap in the recording is shortened to this."""
MAX_LAG_S = 0.1
"""Playback that falls further behind continues from there, instead of catching up in a burst."""
DISCOVERY_WAIT_S = 1.0

Event = TypeVar("Event", bound=Frame | TopicMessage)


class CameraPublisher:
    """Publishes frames as two camera drivers would."""

    def __init__(self, node: Node, qos: Any = 5) -> None:
        self.images = {c: node.create_publisher(Image, f"{c}/image", qos) for c in CAMERAS}
        self._infos = {c: node.create_publisher(CameraInfo, f"{c}/camera_info", 5) for c in CAMERAS}
        self.camera_models: dict[Camera, CameraModel | None] = {}
        """A camera that has a model here publishes `camera_info` with each image."""

    def publish(self, frame: Frame) -> None:
        image = create_image_message(frame.decode(frame.size[0]), frame.stamp_ns, frame.frame_id)
        if model := self.camera_models.get(frame.camera):
            info = CameraInfo(header=image.header, width=image.width, height=image.height)
            info.k = [model.fx, 0.0, model.cx, 0.0, model.fy, model.cy, 0.0, 0.0, 1.0]
            info.distortion_model, info.d = model.model, list(model.distortion)
            self._infos[frame.camera].publish(info)
        self.images[frame.camera].publish(image)


class SensorPublisher:
    """Republishes a bag's depth, lidar and TF messages on the tracker's default topics."""

    def __init__(self, node: Node, source: Source, topics: SensorTopics) -> None:
        names = {topic: DEFAULT_TOPICS[sensor] for topic, sensor in topics.range_sensors.items()}
        names |= {
            t: "depth/camera_info" for t, (c, _) in topics.camera_infos.items() if c == "depth"
        }
        names |= {
            t: "/tf_static" if is_static else "/tf" for t, is_static in topics.transforms.items()
        }
        self._publishers: dict[str, tuple[Any, str]] = {}
        for topic, name in names.items():
            is_tf = topic in topics.transforms
            type_name = "tf2_msgs/msg/TFMessage" if is_tf else source.topic_types[topic]
            package, _, class_name = type_name.split("/")
            try:
                message_type = getattr(import_module(f"{package}.msg"), class_name)
            except ImportError:
                log.warning("%s is not played: the ROS package %s is missing", topic, package)
                continue
            name += "/compressedDepth" if class_name == "CompressedImage" else ""
            publisher = node.create_publisher(message_type, name, TF_QOS[name[1:]] if is_tf else 5)
            self._publishers[topic] = (publisher, type_name)

    @property
    def topics(self) -> list[str]:
        return list(self._publishers)

    def publish(self, event: TopicMessage) -> None:
        publisher, type_name = self._publishers[event.topic]
        # Serializing by field name also converts from ROS 1, once K, D, R and P are lower case.
        fields = {name.lower(): value for name, value in vars(event.deserialize()).items()}
        publisher.publish(
            bytes(_get_typestore().serialize_cdr(SimpleNamespace(**fields), type_name))
        )


@cache
def _get_typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore  # slow to import

    return get_typestore(Stores.ROS2_HUMBLE)


def iterate_in_real_time(
    events: Iterable[Event], rate: float = 1.0, sleep: Callable[[float], object] = time.sleep
) -> Iterator[tuple[Event, int]]:
    """Yield each event when it is due, with the time of the recording in ns.

    That time is a bag's log time, or else the stamp of the camera that has the first frame.
    """
    clock_camera, clock_ns, due_s = None, None, time.monotonic()
    for event in events:
        event_ns = event.received_ns
        if event_ns is None and isinstance(event, Frame):
            clock_camera = clock_camera or event.camera
            event_ns = event.stamp_ns if event.camera == clock_camera else None
        if event_ns is not None:
            elapsed_s = 0.0 if clock_ns is None else (event_ns - clock_ns) / 1e9
            due_s += min(max(elapsed_s, 0), MAX_PAUSE_S) / rate
            clock_ns, due_s = event_ns, max(due_s, time.monotonic() - MAX_LAG_S)
            sleep(max(due_s - time.monotonic(), 0))
        yield event, clock_ns or 0


class PlayerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("player", "source", "loop", "rate")
        self._rate = self.get_optional_parameter("rate", 1.0)
        if not isinstance(self._rate, int | float) or not self._rate > 0:
            raise BadInputError(f"rate is {self._rate!r}; expected a number above 0")
        path = Path(self.get_optional_parameter("source", "")).expanduser()
        self._source = source = open_source(path, self.settings, "thermal")
        self._cameras = CameraPublisher(self)
        self._cameras.camera_models = {c: source.get_camera_model(c) for c in source.sizes}
        self._sensors = SensorPublisher(self, source, find_sensor_topics(source, self.settings))
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)
        self._worker = self.create_worker(queue_size=1)
        self._worker.submit(self._play_source)
        self.add_diagnostic("source", self._get_health)

    def _get_health(self) -> Health:
        return (ERROR, self._worker.error_message) if self._worker.error_message else (OK, "open")

    def _has_tracker(self) -> bool:
        publishers = self._cameras.images.values()
        is_subscribed = any(publisher.get_subscription_count() for publisher in publishers)
        return is_subscribed and self.count_publishers("persons") > 0

    def _play_source(self) -> None:
        stop_event = self._worker.stop_event
        while not self._has_tracker():
            if stop_event.wait(0.1):
                return
        stop_event.wait(DISCOVERY_WAIT_S)
        for _ in count() if self.get_optional_parameter("loop") else range(1):
            events = self._source.read_events(topics=self._sensors.topics, as_recorded=True)
            for event, clock_ns in iterate_in_real_time(events, self._rate, stop_event.wait):
                if stop_event.is_set():
                    return
                self._clock_publisher.publish(Clock(clock=create_time(clock_ns)))
                self._publish_event(event)
        log.info("%s has ended", self._source.path)

    def _publish_event(self, event: Frame | TopicMessage) -> None:
        if isinstance(event, TopicMessage):
            with suppress(BadFrameError):  # `track` skips a damaged message too
                self._sensors.publish(event)
            return
        try:
            self._cameras.publish(replace(event, frame_id=event.frame_id or event.camera))
        except BadFrameError as error:
            self._source.log_skipped_frame(event, error)


def main() -> None:
    run_node(PlayerNode)


if __name__ == "__main__":
    main()
