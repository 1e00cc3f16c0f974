"""Frames from ROS image messages and from image files. Bags and live topics share this code."""

from __future__ import annotations

import io
import warnings
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import numpy as np
from PIL import Image

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Camera, Frame, Size, format_size, get_image_size
from rgbt_mpt.sources.pixel_formats import PixelConverter, get_pixel_format

MIN_SIDE = 16
MAX_SIDE = 8192
_FILE_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM"]
_REDUCED_JPEG_FLAGS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


def get_message_encoding(message: Any) -> str:
    """Return an Image's encoding, or the encoding that a CompressedImage had before compression."""
    if hasattr(message, "encoding"):
        return str(message.encoding)
    return _parse_original_encoding(message.format)


def create_frame_from_message(
    camera: Camera,
    message: Any,
    stamp_ns: int,
    sequence_number: int = 0,
    converter: PixelConverter | None = None,
) -> Frame:
    """Wrap a `sensor_msgs` Image or CompressedImage, from rclpy or from rosbags.

    Pass the same `converter` for all messages of a stream.
    """
    converter = converter or PixelConverter(camera)
    if hasattr(message, "encoding"):
        frame = _create_raw_frame(camera, message, stamp_ns, sequence_number, converter)
    else:
        frame = create_frame_from_file_bytes(
            camera, message.data, stamp_ns, sequence_number, converter, message.format
        )
    frame.frame_id = message.header.frame_id
    return frame


def create_frame_from_file_bytes(
    camera: Camera,
    data: Any,
    stamp_ns: int,
    sequence_number: int,
    converter: PixelConverter | None = None,
    ros_format: str = "",
) -> Frame:
    """Wrap the bytes of an image file, parsing only the header.

    `ros_format` is the `format` field of a CompressedImage.
    """
    header = _read_file_header(data, ros_format)
    size = validate_image_size(header.size)
    original_encoding = _parse_original_encoding(ros_format)
    is_bayer = original_encoding.startswith("bayer_")
    is_reducible = header.format == "JPEG" and camera == "rgb" and not is_bayer
    convert = (converter or PixelConverter(camera)).convert

    def decode_image(min_width: int) -> Array:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        if is_reducible:
            factors = [factor for factor in _REDUCED_JPEG_FLAGS if size[0] >= factor * min_width]
            flags = _REDUCED_JPEG_FLAGS[max(factors)] if factors else flags
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise BadFrameError(f"the {header.format} data is corrupt")
        is_mosaic = is_bayer and image.ndim == 2
        return convert(image, get_pixel_format(original_encoding) if is_mosaic else None)

    encoding = f"{16 if header.mode[0] in 'IF' else 8}-bit {header.format}"
    return Frame(camera, stamp_ns, size, decode_image, sequence_number, encoding=encoding)


def load_npy_image(path: Path) -> Array:
    """Return the grayscale or BGR image in a `.npy` file, whose channel order is RGB or RGBA."""
    try:
        # A memory map validates the header's shape against the file size, and rejects pickles.
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise BadFrameError(f"invalid NumPy array file: {error}") from None
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise BadFrameError(
            f"the array has shape {array.shape}, expected (height, width) or (height, width, 3)"
        )
    if array.dtype.kind not in "uif":
        raise BadFrameError(f"the array has dtype {array.dtype}, expected integers or floats")
    validate_image_size(get_image_size(array))
    pixels = array.reshape(array.shape[:2]) if array.shape[2:] in ((), (1,)) else array[..., 2::-1]
    dtype = array.dtype.newbyteorder("=")
    # OpenCV and ROS have no encoding for the other types.
    return np.array(pixels, dtype if dtype in (np.uint8, np.uint16) else np.float32, order="C")


def validate_image_size(size: Size) -> Size:
    if min(size) < MIN_SIDE or max(size) > MAX_SIDE:
        raise BadFrameError(
            f"the image size {format_size(size)} is outside the limits of {MIN_SIDE} to "
            f"{MAX_SIDE} pixels per side"
        )
    return size


def _parse_original_encoding(ros_format: str) -> str:
    encoding, separator, _ = ros_format.partition(";")
    return encoding.strip() if separator or encoding.startswith("bayer_") else ""


def _read_file_header(data: Any, ros_format: str) -> Image.Image:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `validate_image_size` replaces Pillow's size warning
            return Image.open(io.BytesIO(data), formats=_FILE_FORMATS)
    except Image.DecompressionBombError:
        raise BadFrameError(f"the image exceeds the limit of {MAX_SIDE} pixels per side") from None
    except (OSError, ValueError, ImportError):  # Ultralytics makes Pillow import a HEIF plugin
        declared = f" (format {ros_format!r})" if ros_format else ""
        raise BadFrameError(
            f"the data{declared} is in none of the formats {', '.join(_FILE_FORMATS)}"
        ) from None


def _create_raw_frame(
    camera: Camera, message: Any, stamp_ns: int, sequence_number: int, converter: PixelConverter
) -> Frame:
    pixel_format = get_pixel_format(message.encoding)
    channel_count = pixel_format.channel_count
    width, height = size = validate_image_size((int(message.width), int(message.height)))
    dtype = np.dtype((">" if message.is_bigendian else "<") + pixel_format.dtype)
    data = np.frombuffer(message.data, np.uint8)
    row_count = pixel_format.get_row_count(height)
    row_bytes = width * channel_count * dtype.itemsize
    # Some drivers publish a wrong `step`, so an exact data length takes precedence.
    step = row_bytes if data.size == row_count * row_bytes else int(message.step)
    if (
        step < row_bytes
        or not 0 <= data.size - row_count * step < step
        or not pixel_format.supports_size(width, height)
    ):
        raise BadFrameError(
            f"{data.size} bytes with step {message.step} do not match a {width}x{height} "
            f"{message.encoding} image; check the driver's pixel format"
        )

    def decode_image(_min_width: int) -> Array:
        rows = pixel_format.remove_padding(data[: row_count * step].reshape(-1, step), row_bytes)
        image = np.ascontiguousarray(rows).view(dtype).astype(dtype.newbyteorder("="), copy=False)
        if channel_count > 1:
            image = image.reshape(row_count, width, channel_count)
        return converter.convert(image, pixel_format)

    return Frame(camera, stamp_ns, size, decode_image, sequence_number, encoding=message.encoding)
