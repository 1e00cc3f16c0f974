"""The raw ROS image encodings, and their conversion to BGR or to one thermal channel."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Camera, get_image_size
from rgbt_mpt.sources.thermal_decoding import is_stacked_size

log = logging.getLogger(__name__)

SENSOR_BIT_DEPTHS = (10, 12, 14, 16)
NEUTRAL_CHROMA = 128
# BT.601 with limited range, as in OpenCV's NV12 conversion. OpenCV has none for NV24.
_YUV_TO_BGR = np.array([[1.164, 2.018, 0.0], [1.164, -0.391, -0.813], [1.164, 0.0, 1.596]])
_YUV_TO_BGR_AFFINE = np.column_stack([_YUV_TO_BGR, -_YUV_TO_BGR @ (16, 128, 128)])


class Layout(Enum):
    INTERLEAVED = auto()
    BAYER = auto()
    PACKED_422 = auto()
    SEMI_PLANAR_420 = auto()
    SEMI_PLANAR_444 = auto()


@dataclass(frozen=True)
class PixelFormat:
    dtype: str
    channel_count: int = 1
    conversion: int | None = None
    """OpenCV's code for the conversion to BGR."""
    layout: Layout = Layout.INTERLEAVED

    def get_row_count(self, height: int) -> int:
        """Return the number of rows of `step` bytes in an image of `height` pixels."""
        if self.layout is Layout.SEMI_PLANAR_420:
            return height * 3 // 2
        return height * 3 if self.layout is Layout.SEMI_PLANAR_444 else height

    def remove_padding(self, rows: Array, row_bytes: int) -> Array:
        """Reduce the uint8 array `rows` from shape (row_count, step) to (row_count, row_bytes)."""
        if self.layout is not Layout.SEMI_PLANAR_444:
            return rows[:, :row_bytes]
        luma, chroma = np.split(rows, [len(rows) // 3])
        chroma = chroma.reshape(len(luma), -1)[:, : 2 * row_bytes]  # its rows have twice the step
        return np.vstack([luma[:, :row_bytes], chroma.reshape(-1, row_bytes)])

    def supports_size(self, width: int, height: int) -> bool:
        """Return whether the size is a multiple of the chroma subsampling."""
        if self.layout is Layout.SEMI_PLANAR_420:
            return width % 2 == height % 2 == 0
        return self.layout is not Layout.PACKED_422 or width % 2 == 0


_UYVY = PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_UYVY, Layout.PACKED_422)
_YUYV = PixelFormat("u1", 2, cv2.COLOR_YUV2BGR_YUY2, Layout.PACKED_422)
_PIXEL_FORMATS = {
    "mono8": PixelFormat("u1"),
    "mono16": PixelFormat("u2"),
    "bgr8": PixelFormat("u1", 3),
    "bgr16": PixelFormat("u2", 3),
    "rgb8": PixelFormat("u1", 3, cv2.COLOR_RGB2BGR),
    "rgb16": PixelFormat("u2", 3, cv2.COLOR_RGB2BGR),
    "bgra8": PixelFormat("u1", 4, cv2.COLOR_BGRA2BGR),
    "bgra16": PixelFormat("u2", 4, cv2.COLOR_BGRA2BGR),
    "rgba8": PixelFormat("u1", 4, cv2.COLOR_RGBA2BGR),
    "rgba16": PixelFormat("u2", 4, cv2.COLOR_RGBA2BGR),
    "8uc1": PixelFormat("u1"),
    "8uc3": PixelFormat("u1", 3),
    "8uc4": PixelFormat("u1", 4, cv2.COLOR_BGRA2BGR),
    "16uc1": PixelFormat("u2"),
    "16uc3": PixelFormat("u2", 3),
    "16sc1": PixelFormat("i2"),
    "32sc1": PixelFormat("i4"),
    "32fc1": PixelFormat("f4"),
    "64fc1": PixelFormat("f8"),
    "yuv422": _UYVY,
    "uyvy": _UYVY,
    "yuv422_yuy2": _YUYV,
    "yuyv": _YUYV,
    "nv12": PixelFormat("u1", 1, cv2.COLOR_YUV2BGR_NV12, Layout.SEMI_PLANAR_420),
    "nv21": PixelFormat("u1", 1, cv2.COLOR_YUV2BGR_NV21, Layout.SEMI_PLANAR_420),
    "nv24": PixelFormat("u1", 1, None, Layout.SEMI_PLANAR_444),
    # ROS names a Bayer pattern by its first row, and OpenCV by its second.
    **{
        f"bayer_{pattern}{bit_depth}": PixelFormat(
            f"u{bit_depth // 8}", 1, conversion, Layout.BAYER
        )
        for bit_depth in (8, 16)
        for pattern, conversion in {
            "rggb": cv2.COLOR_BayerBG2BGR,
            "bggr": cv2.COLOR_BayerRG2BGR,
            "gbrg": cv2.COLOR_BayerGR2BGR,
            "grbg": cv2.COLOR_BayerGB2BGR,
        }.items()
    },
}


def get_pixel_format(encoding: str) -> PixelFormat:
    if encoding.lower() not in _PIXEL_FORMATS:
        raise BadFrameError(
            f"unknown encoding {encoding!r}; supported: {', '.join(_PIXEL_FORMATS)}"
        )
    return _PIXEL_FORMATS[encoding.lower()]


class PixelConverter:
    """Converts one camera's images, and retains what earlier images showed about their format.

    RGB images become 8-bit BGR. Thermal images keep their values for `ThermalDecoder`.
    """

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._bit_depth = SENSOR_BIT_DEPTHS[0]
        self._actual_formats: dict[PixelFormat, PixelFormat] = {}

    def convert(self, image: Array, pixel_format: PixelFormat | None = None) -> Array:
        """Convert `image`, which is grayscale or BGR if `pixel_format` is None."""
        if pixel_format:
            image = self._convert_color(image, pixel_format)
        if self._camera == "thermal":
            return image
        if image.dtype == np.uint16:
            image = self._reduce_bit_depth(image)
        if image.dtype != np.uint8:
            raise BadFrameError(
                f"the RGB image has dtype {image.dtype}, expected uint8 or uint16; "
                "check that the cameras are not swapped"
            )
        return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)

    def _convert_color(self, image: Array, pixel_format: PixelFormat) -> Array:
        layout = pixel_format.layout
        if layout is Layout.BAYER and self._camera == "thermal":
            raise BadFrameError(
                "the thermal image has a Bayer encoding, which only a color camera produces; "
                "check thermal_topic"
            )
        if layout is Layout.SEMI_PLANAR_444:
            luma, chroma = np.split(image, [len(image) // 3])
            yuv = np.dstack([luma, chroma.reshape(*luma.shape, 2)])
            return cv2.transform(yuv, _YUV_TO_BGR_AFFINE)
        if layout is Layout.PACKED_422:
            if self._camera == "thermal" and is_stacked_size(get_image_size(image)):
                return image  # the lower half is 16-bit data, which a conversion would destroy
            pixel_format = self._resolve_byte_order(image, pixel_format)
        conversion = pixel_format.conversion
        return image if conversion is None else cv2.cvtColor(image, conversion)

    def _reduce_bit_depth(self, image: Array) -> Array:
        """Scale by the stream's largest value so far, so that a later dark image stays dark."""
        required_depth = max(int(image.max()).bit_length(), self._bit_depth)
        self._bit_depth = next(depth for depth in SENSOR_BIT_DEPTHS if depth >= required_depth)
        return (image >> (self._bit_depth - 8)).astype(np.uint8)

    def _resolve_byte_order(self, image: Array, declared: PixelFormat) -> PixelFormat:
        """Return UYVY or YUYV by the content of `image`, because drivers confuse the two."""
        if declared not in self._actual_formats and (detected := _detect_byte_order(image)):
            self._actual_formats[declared] = detected
            if detected != declared:
                log.warning(
                    "the %s driver declares the pixel format %s, but the data is decoded as %s",
                    self._camera,
                    *(("UYVY", "YUYV") if detected == _YUYV else ("YUYV", "UYVY")),
                )
        return self._actual_formats.get(declared, declared)


def _detect_byte_order(image: Array) -> PixelFormat | None:
    """Return the format of a packed (height, width, 2) image, or None if the evidence is weak."""
    rows = image[:: max(1, len(image) // 24)].astype(np.int16)
    saturation = np.abs(rows - NEUTRAL_CHROMA).mean(axis=(0, 1))
    detail = np.abs(rows[:, 2:] - rows[:, :-2]).mean(axis=(0, 1))
    # U and V alternate, so adjacent chroma bytes differ more than bytes two pixels apart.
    is_alternating = np.abs(rows[:, 1:] - rows[:, :-1]).mean(axis=(0, 1)) > 1.5 * detail + 0.5
    for pixel_format, luma, chroma in ((_YUYV, 0, 1), (_UYVY, 1, 0)):
        is_chroma_neutral = saturation[luma] > 4 * saturation[chroma] + 10
        has_luma_detail = detail[luma] > 2 * detail[chroma] + 0.5
        if not is_alternating[luma] and (
            is_alternating[chroma] or has_luma_detail or is_chroma_neutral
        ):
            return pixel_format
    return None
