"""One camera's topics as frames, with the camera's clock offset and diagnostic."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Camera, Frame, Size
from rgbt_mpt.nodes.common import dds_profile
from rgbt_mpt.nodes.common.base_node import ERROR, OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.image_subscriber import ImageSubscriber
from rgbt_mpt.nodes.common.stream_statistics import DropCounter, StreamStatistics
from rgbt_mpt.position.sensor_buffer import CameraInfoCache
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.sources.clock_offset import ClockOffset
from rgbt_mpt.sources.image_decoding import create_frame_from_message
from rgbt_mpt.sources.pixel_formats import PixelConverter
from rgbt_mpt.sources.thermal_decoding import ThermalDecoder
from rgbt_mpt.sources.timestamps import TimestampResolver
from rgbt_mpt.sources.topics import get_camera_info_topic

SILENCE_TIMEOUT_S = 1.5
WARNING_DURATION_S = 3.0
MAX_CLOCK_OFFSET_S = 1.0
MAX_DROP_FRACTION = 0.3
_LARGE_FRAME_WARNING = (
    f"over {MAX_DROP_FRACTION:.0%} of the frames are dropped; unless the CPU is saturated, run "
    f"`sudo sysctl net.core.rmem_max={dds_profile.MAX_SOCKET_BUFFER_BYTES}` and restart the node, "
    "or start the driver with the Fast DDS profile config/large_images.xml"
)


class CameraSubscriber:
    """Calls `on_frame` with each frame. A `BadFrameError` from it skips that frame.

    `depth` is the QoS history depth. Turn `decode_thermal` off if `on_frame` decodes by itself.
    """

    def __init__(
        self,
        node: BaseNode,
        camera: Camera,
        on_frame: Callable[[Frame], None],
        depth: int = 1,
        decode_thermal: bool = True,
    ) -> None:
        topic = getattr(node.settings, f"{camera}_topic") or f"{camera}/image"
        self.images = ImageSubscriber(node, topic, self._handle_image, depth)
        self.clock_offset = ClockOffset()
        self.frame_id = ""
        self._node, self._camera, self._on_frame = node, camera, on_frame
        self._thermal_decoder = ThermalDecoder(node.settings) if decode_thermal else None
        self._converter = PixelConverter(camera)
        self._timestamp_resolver = TimestampResolver()
        self._statistics, self._drop_counter = StreamStatistics(), DropCounter()
        self._bad_frame_count = 0
        self._last_stamp_ns = 0
        self._warning, self._warning_s = "", -inf
        self._camera_info = CameraInfoCache(camera)
        node.add_diagnostic(f"{camera} camera", self.get_health)

    @property
    def dropped_count(self) -> int:
        """The number of frames that were published and not received."""
        return self._drop_counter.dropped_count

    def subscribe_camera_info(self) -> None:
        on_message = partial(self._camera_info.set_message, image_topic=self.images.topic)
        subscribe_camera_info(self._node, self._camera, self.images.topic, on_message)

    def get_camera_model(self, size: Size) -> CameraModel | None:
        """Return the intrinsics at `size`, from `camera_info` or else the field of view setting."""
        fov_deg = getattr(self._node.settings, f"{self._camera}_fov_deg")
        model = self._camera_info.get_camera_model(size)
        return model or (CameraModel.from_field_of_view(fov_deg, size) if fov_deg else None)

    def report_bad_frame(self, error: BadFrameError) -> None:
        self._bad_frame_count += 1
        self._set_warning(f"frames are skipped: {error}")

    def get_health(self) -> Health:
        topic, offset_s = self.images.topic, self.clock_offset.offset_ns / 1e9
        values = self._statistics.get_values(time.monotonic()) | {
            "dropped_frames": self.dropped_count,
            "bad_frames": self._bad_frame_count,
            "clock_offset_s": offset_s,
        }
        if self.images.silence_s > SILENCE_TIMEOUT_S:
            return ERROR, self.images.explain_silence(), values
        if time.monotonic() - self._warning_s < WARNING_DURATION_S:
            return WARN, f"{topic}: {self._warning}", values
        if abs(offset_s) > MAX_CLOCK_OFFSET_S:
            message = (
                f"{topic}: stamps differ from ROS time by over {MAX_CLOCK_OFFSET_S} s; "
                "for a bag, set use_sim_time"
            )
            return WARN, message, values
        return OK, f"receiving {topic}" if self.frame_id else f"waiting for {topic}", values

    def _handle_image(self, message: Any) -> None:
        # ROS time is 0 under use_sim_time until the first /clock message.
        received_ns = self._node.get_clock().now().nanoseconds
        stamp_ns = self._timestamp_resolver(message, received_ns or time.time_ns())
        self.clock_offset.add(stamp_ns, received_ns or stamp_ns)
        self._statistics.add_sample(time.monotonic(), ((received_ns or stamp_ns) - stamp_ns) / 1e9)
        self._drop_counter.add_message(stamp_ns / 1e9, self.images.sequence_number)
        is_large = len(message.data) > dds_profile.DEFAULT_SEGMENT_BYTES
        if is_large and self._drop_counter.recent_drop_fraction > MAX_DROP_FRACTION:
            self._set_warning(_LARGE_FRAME_WARNING)
        if self._timestamp_resolver.uses_receive_time:
            self._set_warning("stamps are zero or constant, so the receive time is used")
        elif stamp_ns <= self._last_stamp_ns:
            self._set_warning("stamps repeat or decrease")
        self._last_stamp_ns, self.frame_id = stamp_ns, message.header.frame_id or self._camera
        try:
            frame = create_frame_from_message(
                self._camera, message, stamp_ns, converter=self._converter
            )
            frame.received_ns = received_ns or None
            self._on_frame(self._thermal_decoder.decode(frame) if self._thermal_decoder else frame)
        except BadFrameError as error:
            self.report_bad_frame(error)

    def _set_warning(self, warning: str) -> None:
        self._warning, self._warning_s = warning, time.monotonic()


def subscribe_camera_info(
    node: BaseNode, name: str, image_topic: str, on_message: Callable[[Any], None]
) -> None:
    """Subscribe to `<name>/camera_info` if that is remapped, and else beside `image_topic`."""
    topic = f"{name}/camera_info"
    if node.resolve_topic_name(topic) == node.resolve_topic_name(topic, only_expand=True):
        topic = get_camera_info_topic(image_topic)
    node.create_subscription(CameraInfo, topic, on_message, qos_profile_sensor_data)
