"""Bounding boxes as arrays with one person in each row.

`xyxy` is left, top, right and bottom in pixels; `cxcywh` is center and size.
`bounds` is one xyxy box.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import lap
import numpy as np

from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry.columns import Columns

_NO_EMBEDDINGS = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class _EmbeddedColumns(Columns):
    embeddings: Array = field(default_factory=lambda: _NO_EMBEDDINGS, kw_only=True)
    """Appearance embeddings, N x D float32. D is 0 if the detector has none."""

    def __post_init__(self) -> None:
        if self.embeddings is _NO_EMBEDDINGS:
            object.__setattr__(self, "embeddings", np.zeros((len(self), 0), np.float32))


@dataclass(frozen=True, eq=False)
class Detections(_EmbeddedColumns):
    xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))
    scores: Array = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return len(self.scores)

    def filter_by_score(self, min_score: float) -> Detections:
        return self[self.scores >= min_score]


@dataclass(frozen=True, eq=False)
class Tracks(_EmbeddedColumns):
    ids: Array = field(default_factory=lambda: np.zeros(0, int))
    xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))
    scores: Array = field(default_factory=lambda: np.zeros(0))
    ages_s: Array = field(default_factory=lambda: np.zeros(0))
    seen: Array = field(default_factory=lambda: np.zeros(0, bool))
    """True if a detection in this frame updated the track; False if the box is predicted."""
    missed: Array = field(default_factory=lambda: np.zeros(0, bool))
    """True if the last detection pass had no match for the track."""

    def __len__(self) -> int:
        return len(self.ids)


def get_image_bounds(size: Size) -> Array:
    return np.array([0.0, 0.0, *size])


def get_box_sizes(xyxy: Array) -> Array:
    """Return widths and heights (... x 2)."""
    return xyxy[..., 2:] - xyxy[..., :2]


def get_box_centers(xyxy: Array) -> Array:
    return (xyxy[..., :2] + xyxy[..., 2:]) * 0.5


def get_box_areas(xyxy: Array) -> Array:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def xyxy_to_cxcywh(xyxy: Array) -> Array:
    return np.concatenate([get_box_centers(xyxy), get_box_sizes(xyxy)], axis=-1)


def cxcywh_to_xyxy(cxcywh: Array) -> Array:
    half_sizes = cxcywh[..., 2:] * 0.5
    return np.concatenate([cxcywh[..., :2] - half_sizes, cxcywh[..., :2] + half_sizes], axis=-1)


def clip_boxes(xyxy: Array, bounds: Array) -> Array:
    return np.minimum(np.maximum(xyxy, bounds[[0, 1, 0, 1]]), bounds[[2, 3, 2, 3]])


def compute_visible_fraction(xyxy: Array, bounds: Array) -> Array:
    """Return the fraction of each box's area that is inside `bounds`."""
    return get_box_areas(clip_boxes(xyxy, bounds)) / np.maximum(get_box_areas(xyxy), 1e-9)


def find_truncated_edges(xyxy: Array, bounds: Array, margin: float = 0.01) -> Array:
    """Return an N x 4 mask of the edges within `margin` (a fraction of its size) of `bounds`."""
    margin_px = get_box_sizes(bounds) * margin
    return np.concatenate(
        [xyxy[..., :2] <= bounds[:2] + margin_px, xyxy[..., 2:] >= bounds[2:] - margin_px], axis=-1
    )


def compute_intersections(a: Array, b: Array) -> Array:
    """Return the intersection areas of boxes `a` (N x 4) and `b` (M x 4), as N x M."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(a: Array, b: Array) -> Array:
    """Return the intersection over union, as N x M."""
    intersections = compute_intersections(a, b)
    unions = get_box_areas(a)[:, None] + get_box_areas(b) - intersections
    return intersections / np.maximum(unions, 1e-9)


def compute_ioa(a: Array, b: Array) -> Array:
    """Return the intersection over the area of `a`, as N x M."""
    return compute_intersections(a, b) / np.maximum(get_box_areas(a)[:, None], 1e-9)


def solve_assignment(similarity: Array, min_similarity: float) -> tuple[Array, Array]:
    """Return the row and column indices of the best one-to-one matching above `min_similarity`."""
    if not similarity.size:
        return np.zeros(0, int), np.zeros(0, int)
    gain = np.maximum(similarity - min_similarity, 0)
    # Without cost_limit, lap pads the matrix to max(N, M) squared instead of (N + M) squared.
    _, column_of_row, _ = lap.lapjv(-gain, extend_cost=True)
    rows = np.flatnonzero(column_of_row >= 0)
    rows = rows[gain[rows, column_of_row[rows]] > 0]
    return rows, column_of_row[rows]


def apply_nms(detections: Detections, iou_threshold: float) -> Detections:
    """Apply non-maximum suppression. The result is sorted by descending score."""
    xywh = np.concatenate([detections.xyxy[:, :2], get_box_sizes(detections.xyxy)], axis=1)
    indices = cv2.dnn.NMSBoxes(xywh.tolist(), detections.scores.tolist(), 0.0, iou_threshold)
    return detections[np.array(indices, int)]
