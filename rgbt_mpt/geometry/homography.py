"""Mapping of points and boxes between image planes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.boxes import get_box_centers


def transform_points(homography: Array, points: Array) -> Array:
    """Apply a 3x3 `homography` to `points` (... x 2)."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def map_boxes(xyxy: Array, map_points: Callable[[Array], Array]) -> Array:
    """Map boxes (N x 4) by their edge midpoints; mapped corners would grow under rotation."""
    if not len(xyxy):
        return xyxy
    coordinates = np.concatenate([xyxy, get_box_centers(xyxy)], axis=1)
    midpoints = coordinates[:, [0, 5, 2, 5, 4, 1, 4, 3]].reshape(-1, 2)
    mapped = map_points(midpoints).reshape(-1, 4, 2)
    return np.concatenate([mapped.min(axis=1), mapped.max(axis=1)], axis=1)
