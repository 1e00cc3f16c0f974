"""Where the RGB teacher would have detected a person, so that no detection means no person."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import Array, Size, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.resize import resize_image, scale_size
from rgbt_mpt.learning.data.labels import crop_image

THUMBNAIL_SIDE = 160
MIN_LENGTH_PX = 56
"""At the teacher's input size. It misses smaller people too often."""
MIN_VISIBLE_FRACTION = 0.8
MIN_BRIGHTNESS = 60
MIN_DEVIATION = 10.0
"""Gray levels. A more uniform patch can be smoke, fog or glare in front of a person."""


@dataclass(frozen=True, eq=False)
class RgbVisibility:
    brightness: Array
    """A thumbnail of the maximum over the color channels."""
    frame_size: Size
    input_side: int

    @staticmethod
    def from_image(image: Array, frame_size: Size, input_side: int) -> RgbVisibility:
        thumbnail = resize_image(image, scale_size(frame_size, THUMBNAIL_SIDE))
        return RgbVisibility(thumbnail.max(axis=2), frame_size, input_side)

    def get_visible_mask(self, xyxy: Array) -> Array:
        """Which boxes, in RGB frame pixels, are in view, large enough and well exposed."""
        bounds = boxes.get_image_bounds(self.frame_size)
        is_in_view = boxes.compute_visible_fraction(xyxy, bounds) >= MIN_VISIBLE_FRACTION
        lengths_px = boxes.get_box_sizes(xyxy).max(axis=1) * self.input_side / max(self.frame_size)
        scale = max(get_image_size(self.brightness)) / max(self.frame_size)
        patches = [crop_image(self.brightness, box) for box in xyxy * scale]
        is_exposed = [
            np.median(patch) >= MIN_BRIGHTNESS and patch.std() >= MIN_DEVIATION for patch in patches
        ]
        return is_in_view & (lengths_px >= MIN_LENGTH_PX) & np.array(is_exposed, bool)
