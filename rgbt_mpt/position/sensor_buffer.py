"""The latest sensor messages that positions depend on, from live topics or from a bag."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, Size
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.position.transform_buffer import TransformBuffer
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.sources.clock_offset import ClockOffset
from rgbt_mpt.sources.timestamps import TimestampResolver

TOPIC_SETTINGS = {
    PositionSource.DEPTH_IMAGE: "depth_topic",
    PositionSource.LASER_SCAN: "scan_topic",
    PositionSource.POINT_CLOUD: "points_topic",
}
MESSAGE_HISTORY_LENGTH = 8
MAX_SHARED_CLOCK_OFFSET_NS = 200_000_000
"""A smaller offset between two sensors is latency, such as the sweep of a 10 Hz lidar."""
_CAMERA_INFO_ARRAYS = ("k", "d", "r", "p")


class CameraInfoCache:
    """The latest `camera_info` of one camera, and the model that was built from it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._message: Any = None
        self._image_topic = ""
        self._content: object = None
        self._models: dict[Size, CameraModel | None] = {}
        self.frame_id = ""

    def set_message(self, message: Any, image_topic: str) -> None:
        roi = message.roi
        content = (
            (image_topic, message.width, message.height, message.distortion_model),
            (message.binning_x, message.binning_y),
            (roi.x_offset, roi.y_offset, roi.width, roi.height),
            # ROS 1 spells these fields in upper case.
            [
                np.asarray(getattr(message, n if hasattr(message, n) else n.upper())).tobytes()
                for n in _CAMERA_INFO_ARRAYS
            ],
        )
        if content != self._content:
            self._message, self._image_topic, self._content = message, image_topic, content
            self._models.clear()
        self.frame_id = message.header.frame_id

    def get_camera_model(self, size: Size) -> CameraModel | None:
        if self._message is not None and size not in self._models:
            self._models[size] = CameraModel.from_camera_info(
                self._message, size, self._name, self._image_topic
            )
        return self._models.get(size)


@dataclass(eq=False)
class CameraState:
    info: CameraInfoCache
    clock_offset: ClockOffset = field(default_factory=ClockOffset)
    size: Size | None = None
    image_frame_id: str = ""


@dataclass(eq=False)
class RangeMessage:
    stamp_ns: int
    message: Any
    points: Array | None = None
    """The decoded points, kept because several frames can use one message."""


class RangeStream:
    """The last messages of one range sensor. They are decoded only when a person is in view."""

    def __init__(self) -> None:
        self.messages: deque[RangeMessage] = deque(maxlen=MESSAGE_HISTORY_LENGTH)
        self._resolve_stamp = TimestampResolver()
        self._clock_offset = ClockOffset()

    def add_message(self, message: Any, received_ns: int) -> None:
        stamp_ns = self._resolve_stamp(message, received_ns)
        self._clock_offset.add(stamp_ns, received_ns or stamp_ns)
        self.messages.append(RangeMessage(stamp_ns, message))

    def find_nearest(self, stamp_ns: int, camera_offset_ns: int) -> tuple[RangeMessage, int]:
        """Return the message nearest to a camera's `stamp_ns`, and how many ns later it is."""
        offset_ns = self._clock_offset.offset_ns - camera_offset_ns
        if abs(offset_ns) > MAX_SHARED_CLOCK_OFFSET_NS:
            stamp_ns -= offset_ns
        nearest = min(reversed(self.messages), key=lambda entry: abs(entry.stamp_ns - stamp_ns))
        return nearest, nearest.stamp_ns - stamp_ns


class SensorBuffer:
    """Takes messages of rclpy or rosbags. `received_ns` is ROS time, or a bag's log time."""

    def __init__(self) -> None:
        self.cameras = {camera: CameraState(CameraInfoCache(camera)) for camera in CAMERAS}
        self.depth_info = CameraInfoCache("depth")
        self.range_streams: dict[PositionSource, RangeStream] = {}
        """The range sensors that have sent a message."""
        self.transforms = TransformBuffer()

    def add_frame(self, frame: Frame) -> None:
        state = self.cameras[frame.camera]
        state.size, state.image_frame_id = frame.size, frame.frame_id
        state.clock_offset.add(frame.stamp_ns, frame.received_ns or frame.stamp_ns)

    def add_camera_info(
        self, camera: Camera | Literal["depth"], message: Any, image_topic: str = ""
    ) -> None:
        """`image_topic` tells whether the images are rectified."""
        cache = self.depth_info if camera == "depth" else self.cameras[camera].info
        cache.set_message(message, image_topic)

    def add_range_message(self, source: PositionSource, message: Any, received_ns: int) -> None:
        """Store the Image, CompressedImage, LaserScan or PointCloud2 of the sensor `source`."""
        if source not in self.range_streams:
            self.range_streams[source] = RangeStream()
        self.range_streams[source].add_message(message, received_ns)

    def get_frame_id(self, camera: Camera) -> str:
        state = self.cameras[camera]
        return state.image_frame_id or state.info.frame_id or camera

    def get_transform_stamp_ns(self, camera: Camera, stamp_ns: int) -> int:
        """Convert a stamp of `camera` to the clock of TF.

        That is ROS time, except in a recording whose log times are unrelated to its stamps, such
        as a simulation recorded without `use_sim_time`.
        """
        ros_stamp_ns = stamp_ns + self.cameras[camera].clock_offset.offset_ns
        latest_ns = self.transforms.latest_stamp_ns
        if latest_ns and abs(ros_stamp_ns - latest_ns) > abs(stamp_ns - latest_ns) + 2 * 10**9:
            return stamp_ns
        return ros_stamp_ns
