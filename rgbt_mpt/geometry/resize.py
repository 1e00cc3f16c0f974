"""Resizing that keeps the aspect ratio."""

from __future__ import annotations

import cv2

from rgbt_mpt.frames import Array, Size, get_image_size


def scale_size(size: Size, longer_side: int) -> Size:
    """Scale `size` so that its longer side is `longer_side` pixels."""
    scale = longer_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_image(image: Array, size: Size) -> Array:
    # Repeated halving avoids the aliasing of bilinear sampling, and is faster than INTER_AREA.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if get_image_size(image) == size else cv2.resize(image, size)
