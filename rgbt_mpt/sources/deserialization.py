"""Deserializing bag messages with stock type definitions; no code is generated from a bag's own."""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import cache
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.sources.bag_reader import MAX_RECORD_BYTES

_PARSE_ERRORS = (SerdeError, ValueError, AssertionError, IndexError, struct.error)
_REALSENSE_TRAILER_BYTES = 4


def deserialize_message(data: bytes, type_name: str, is_ros1: bool) -> Any:
    """Return the `rosbags` message in `data`, or raise `BadFrameError`."""
    store = _load_typestore(is_ros1)
    if type_name not in store.types:
        raise BadFrameError(f"unsupported message type {type_name}")
    try:
        if is_ros1:
            return _deserialize_ros1(store, data, type_name)
        return store.deserialize_cdr(_decompress_message(data), type_name)
    except (*_PARSE_ERRORS, zstandard.ZstdError) as error:
        raise BadFrameError(f"corrupt {type_name} message: {error}") from None


@cache
def _load_typestore(is_ros1: bool) -> Typestore:
    if not is_ros1:
        return get_typestore(Stores.ROS2_HUMBLE)
    store = get_typestore(Stores.ROS1_NOETIC)
    for type_name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", type_name))
    return store


def _deserialize_ros1(store: Typestore, data: bytes, type_name: str) -> Any:
    with suppress(*_PARSE_ERRORS):
        return store.deserialize_ros1(data, type_name)
    # The RealSense SDK appends an undeclared float32, the depth unit, to each Image.
    return store.deserialize_ros1(data[:-_REALSENSE_TRAILER_BYTES], type_name)


def _decompress_message(data: bytes) -> bytes:
    if data[:4] != zstandard.FRAME_HEADER:
        return data
    byte_count = zstandard.frame_content_size(data)
    if byte_count > MAX_RECORD_BYTES:
        raise BadFrameError(
            f"the message has {byte_count >> 20} MB, above the limit of {MAX_RECORD_BYTES >> 20} MB"
        )
    reader = zstandard.ZstdDecompressor().stream_reader(data)
    return reader.read(byte_count if byte_count > 0 else MAX_RECORD_BYTES)
