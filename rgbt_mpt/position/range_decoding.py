"""Depth images, laser scans and point clouds as 3D points. Messages come from rclpy or rosbags."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Size, get_image_size
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.sources.image_decoding import create_frame_from_file_bytes, create_frame_from_message

NO_RETURN_RANGE_M = 1000.0
"""A ray without a return becomes a point at this range, so that it still counts as a ray."""
DEPTH_GRID_WIDTH = 160
MAX_CLOUD_POINT_COUNT = 70_000

_COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
"""The ConfigHeader of compressed_depth_image_transport: format and two quantization parameters."""
_POINT_FIELD_TYPES = {7: "f4", 8: "f8"}


def decode_depth_image(message: Any) -> Array:
    """Return depth in meters (height x width), NaN or 0 where it is unknown.

    `message` is an Image in 16UC1 (mm) or 32FC1 (m), or a CompressedImage of one.
    """
    if "compresseddepth" in getattr(message, "format", "").lower():
        image = _decode_compressed_depth(message)
    else:
        # The thermal path returns a single channel in the sensor's own units.
        image = create_frame_from_message("thermal", message, 0).image
    if image.ndim != 2 or image.itemsize == 1:
        encoding = getattr(message, "encoding", None) or message.format
        raise BadFrameError(f"the encoding is {encoding!r}; expected 16UC1 or 32FC1")
    return image if image.dtype.kind == "f" else image * np.float32(1e-3)


def _decode_compressed_depth(message: Any) -> Array:
    if "rvl" in message.format.lower():
        raise BadFrameError(f"the format is {message.format!r}; set the transport's format to png")
    data = np.frombuffer(message.data, np.uint8)
    png = data[_COMPRESSED_DEPTH_HEADER.size :]
    image = create_frame_from_file_bytes("thermal", png, 0, 0).image
    if not message.format.lower().startswith("32f"):
        return image
    _, scale, offset = _COMPRESSED_DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(image > 0, scale / (image.astype(np.float32) - offset), np.nan)


def deproject_depth_image(depth_m: Array, camera_model: CameraModel, model_size: Size) -> Array:
    """Return a regular sample of `depth_m` as points (N x 3) in optical axes.

    `camera_model` describes the same field of view at a resolution of `model_size`.
    """
    size = get_image_size(depth_m)
    stride = max(size[0] // DEPTH_GRID_WIDTH, 1)
    samples = depth_m[stride // 2 :: stride, stride // 2 :: stride].ravel()
    valid_mask = np.isfinite(samples) & (samples > 0)
    if not valid_mask.any():
        raise BadFrameError("all of its pixels are 0, NaN or infinite")
    samples = np.where(valid_mask, samples, NO_RETURN_RANGE_M)
    return _compute_grid_rays(camera_model, model_size, size, stride) * samples[:, None]


@lru_cache(maxsize=2)
def _compute_grid_rays(model: CameraModel, model_size: Size, size: Size, stride: int) -> Array:
    rows, columns = np.mgrid[stride // 2 : size[1] : stride, stride // 2 : size[0] : stride] + 0.5
    pixels = np.column_stack([columns.ravel(), rows.ravel()]) * np.divide(model_size, size)
    return np.column_stack([model.compute_rays(pixels), np.ones(len(pixels))]).astype(np.float32)


def decode_laser_scan(message: Any) -> Array:
    """Return one point for each beam of a LaserScan (N x 3), in the message's frame."""
    ranges = np.asarray(message.ranges, float)
    if not np.isfinite([message.angle_min, message.angle_increment]).all():
        raise BadFrameError(
            f"angle_min is {message.angle_min} and angle_increment is {message.angle_increment}; "
            "expected finite values"
        )
    max_range_m = message.range_max if message.range_max > 0 else np.inf
    is_valid = (ranges > 0) & (ranges >= message.range_min) & (ranges < max_range_m)
    ranges = np.where(is_valid, ranges, NO_RETURN_RANGE_M)
    angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
    return np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * ranges[:, None]


def decode_point_cloud(message: Any) -> Array:
    """Return the valid points of a PointCloud2 (N x 3), subsampled if there are very many."""
    fields = {field.name: field for field in message.fields}
    if not all(name in fields and fields[name].datatype in _POINT_FIELD_TYPES for name in "xyz"):
        raise BadFrameError(f"the fields are {list(fields)}; expected x, y and z as floats")
    height, width, point_step = int(message.height), int(message.width), int(message.point_step)
    data = np.frombuffer(message.data, np.uint8)
    if not height * width:
        return np.zeros((0, 3), np.float32)
    # Some drivers leave row_step at 0, so a matching data length takes precedence.
    is_packed = data.size == height * width * point_step
    row_step = width * point_step if is_packed else int(message.row_step)
    error = BadFrameError(
        f"{data.size} bytes do not hold {width}x{height} points with point_step {point_step} "
        f"and row_step {message.row_step}"
    )
    if point_step < 12 or row_step < width * point_step:
        raise error
    byte_order, columns = ">" if message.is_bigendian else "<", []
    # An odd stride does not lock onto the rings of a lidar, whose count is a power of two.
    stride = -(-height * width // MAX_CLOUD_POINT_COUNT) | 1
    for name in "xyz":
        dtype = byte_order + _POINT_FIELD_TYPES[fields[name].datatype]
        try:
            column: Array = np.ndarray(
                (height, width), dtype, data.data, fields[name].offset, (row_step, point_step)
            )
        except (TypeError, ValueError):
            raise error from None
        columns.append(column.reshape(-1)[::stride])
    points = np.column_stack(columns).astype(np.float32)
    # Drivers mark a missing return with NaN or with the origin.
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
