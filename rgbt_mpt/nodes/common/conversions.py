"""`rgbt_mpt_msgs`, and conversions between messages and the core's types."""

from __future__ import annotations

import json
from array import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from rgbt_mpt.file_io.text_formats import validate_fields
from rgbt_mpt.frames import Array
from rgbt_mpt.rig.rig import Rig

try:
    action, msg, srv = (import_module(f"rgbt_mpt_msgs.{part}") for part in ("action", "msg", "srv"))
except ImportError:
    raise SystemExit(
        "rgbt_mpt_msgs cannot be imported. colcon does not look inside a directory that has a "
        "package.xml: build with `colcon build --base-paths . rgbt_mpt_msgs`, or in your own "
        "workspace run `ln -s rgbt_mpt/rgbt_mpt_msgs src/`, build, and source install/setup.bash."
    ) from None

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_RIG_FIELDS = {"rgb_size", "thermal_size", "rgb_to_thermal", "thermal_delay"}
_ENCODINGS = {
    ("uint8",): "mono8",
    ("uint16",): "mono16",
    ("uint8", 2): "yuv422_yuy2",
    ("uint8", 3): "bgr8",
    ("uint16", 3): "bgr16",
}


@cache
def _import_message_type(name: str) -> Any:
    module_name, _, class_name = name.replace("/", ".").rpartition(".")
    return getattr(import_module(module_name), class_name)


def create_message(name: str, **fields: Any) -> Any:
    """Create a message of the type `name`, such as `std_msgs/msg/Header`."""
    return _import_message_type(name)(**fields)


def create_time(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def create_header(stamp_ns: int, frame_id: str) -> Header:
    return Header(stamp=create_time(stamp_ns), frame_id=frame_id)


def convert_to_byte_array(content: Any) -> array[int]:
    """Copy a buffer into an `array`, the only type that rclpy does not check byte by byte."""
    data = array("B")
    data.frombytes(memoryview(content).cast("B"))
    return data


def create_image_message(image: Array, stamp_ns: int, frame_id: str) -> Image:
    """Encode `image`: (height, width, 3) BGR, (height, width, 2) YUY2, or one channel."""
    encoding = _ENCODINGS.get((image.dtype.name, *image.shape[2:]), "32FC1")
    image = np.ascontiguousarray(image, np.float32 if encoding == "32FC1" else None)
    return Image(
        header=create_header(stamp_ns, frame_id),
        height=image.shape[0],
        width=image.shape[1],
        encoding=encoding,
        step=image.strides[0],
        data=convert_to_byte_array(image),
    )


def create_rig_message(rig: Rig | None) -> Any:
    if rig is None:
        return msg.Rig()
    return msg.Rig(
        rgb_size=list(rig.rgb_size),
        thermal_size=list(rig.thermal_size),
        rgb_to_thermal=rig.homography.ravel().tolist(),
        thermal_delay=rig.thermal_delay,
        details=rig.model_dump_json(exclude=_RIG_FIELDS),
    )


def parse_rig_message(message: Any) -> Rig | None:
    if not any(message.rgb_size):
        return None
    fields = {name: np.asarray(getattr(message, name)).tolist() for name in _RIG_FIELDS}
    try:
        details = dict(json.loads(message.details or "{}"))
    except (ValueError, TypeError, RecursionError):
        details = {"details": message.details}
    return validate_fields(Rig, details | fields, "the message on the topic rig")
