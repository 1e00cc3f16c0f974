"""A camera frame with lazy decoding, and the types that all packages share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

Camera = Literal["rgb", "thermal"]
CAMERAS: tuple[Camera, Camera] = ("rgb", "thermal")

Size = tuple[int, int]
"""Width and height in pixels."""

Array = NDArray[Any]
RowSelector = Any
"""A NumPy index for the first axis: a boolean mask, an index array or a slice."""

TRACKING_WIDTH = 640
"""The image width in pixels that tracking requests from a decoder."""


def get_other_camera(camera: Camera) -> Camera:
    return "thermal" if camera == "rgb" else "rgb"


def get_image_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def format_size(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


@dataclass(eq=False)
class Frame:
    """RGB decodes to 8-bit BGR, and thermal to one channel in the camera's own units."""

    camera: Camera
    stamp_ns: int
    size: Size
    decode: Callable[[int], Array] = field(repr=False)
    """Takes a minimum width in pixels, and returns the image at that width or up to `size`."""
    sequence_number: int = 0
    """The 1-based index in the camera's stream."""
    frame_id: str = ""
    name: str = ""
    """The file stem, if the frame was read from an image file."""
    encoding: str = ""
    """The source encoding for display, such as "mono16" or "8-bit JPEG"."""
    received_ns: int | None = None
    """The ROS time of reception, or a bag's log time."""
    is_thermal_decoded: bool = False
    """True once the thermal settings (preset, polarity, palette) are part of `decode`."""

    @classmethod
    def of(cls, camera: Camera, stamp_s: float, image: Array, number: int = 0) -> Frame:
        """Wrap an in-memory `image`. `number` is the sequence number."""
        return cls(camera, round(stamp_s * 1e9), get_image_size(image), lambda _: image, number)

    @property
    def stamp_s(self) -> float:
        return self.stamp_ns / 1e9

    @property
    def description(self) -> str:
        return f"{format_size(self.size)} {self.encoding}".strip()

    @cached_property
    def image(self) -> Array:
        """The image for tracking. A JPEG wider than `TRACKING_WIDTH` may be decoded downscaled."""
        return self.decode(TRACKING_WIDTH)
