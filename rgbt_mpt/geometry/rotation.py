"""Counterclockwise rotation by multiples of 90 degrees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry.boxes import Detections


def rotate_image(image: Array, quarter_turns: int) -> Array:
    return np.ascontiguousarray(np.rot90(image, quarter_turns)) if quarter_turns % 4 else image


def rotate_size(size: Size, quarter_turns: int) -> Size:
    return (size[1], size[0]) if quarter_turns % 2 else size


def rotate_boxes(xyxy: Array, size: Size, quarter_turns: int) -> Array:
    """Map boxes (N x 4) from an image of `size` into the rotated image."""
    for _ in range(quarter_turns % 4):
        xyxy = xyxy[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + (0, size[0], 0, size[0])
        size = rotate_size(size, 1)
    return xyxy


def get_rotation_matrix(size: Size, quarter_turns: int) -> Array:
    """Return the 3x3 matrix that maps points from an image of `size` into the rotated image."""
    matrix = np.eye(3)
    for _ in range(quarter_turns % 4):
        matrix = np.array([[0, 1, 0], [-1, 0, size[0]], [0, 0, 1.0]]) @ matrix
        size = rotate_size(size, 1)
    return matrix


def detect_upright(
    detect: Callable[[Array, Size], Detections], image: Array, size: Size, quarter_turns: int
) -> Detections:
    """Run `detect` on the rotated `image`, and return boxes in the unrotated pixels of `size`.

    `detect` takes the rotated image and the rotated `size`, and returns boxes in that size.
    """
    upright_size = rotate_size(size, quarter_turns)
    detections = detect(rotate_image(image, quarter_turns), upright_size)
    return replace(detections, xyxy=rotate_boxes(detections.xyxy, upright_size, -quarter_turns))
