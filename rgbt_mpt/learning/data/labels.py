"""The pseudo-labels of one frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from rgbt_mpt.frames import Array, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.columns import Columns

LABEL_SCORE = 0.3
IGNORE_SCORE = 0.1
VETOED_SCORE = 0.05
"""Of a high-confidence thermal box where RGB shows nobody: background, but stored for review."""
HIGH_SCORE_THRESHOLD = 0.6
DUPLICATE_IOU_THRESHOLD = 0.6
NESTED_IOA_THRESHOLD = 0.85


@dataclass(frozen=True, eq=False)
class Labels(Columns):
    """Scores from `LABEL_SCORE` are people, from `IGNORE_SCORE` ignore regions, else background."""

    xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))
    scores: Array = field(default_factory=lambda: np.zeros(0))
    ids: Array = field(default_factory=lambda: np.zeros(0, int))
    """Track IDs, or -1."""
    origins: Array = field(default_factory=lambda: np.zeros(0, object))
    """The source of each box, as stored: "rgb", "thermal", "both", "motion" or "user"."""

    @staticmethod
    def from_detections(detections: Detections, origin: str, ids: Array | None = None) -> Labels:
        return Labels(
            xyxy=detections.xyxy,
            scores=detections.scores,
            ids=np.full(len(detections), -1) if ids is None else ids,
            origins=np.full(len(detections), origin, object),
        )

    @property
    def people(self) -> Labels:
        return self[self.scores >= LABEL_SCORE]

    @property
    def ignore_regions(self) -> Labels:
        return self[(self.scores < LABEL_SCORE) & (self.scores >= IGNORE_SCORE)]

    def mark_ignored(self, mask: Array) -> Labels:
        """Return a copy in which the people selected by `mask` are ignore regions."""
        max_scores = np.where(mask, (LABEL_SCORE + IGNORE_SCORE) / 2, 1.0)
        return replace(self, scores=np.minimum(self.scores, max_scores))


def suppress_duplicates(labels: Labels) -> Labels:
    """Drop duplicates of a higher-scoring person, and ignore boxes nested with one."""
    labels = labels[np.argsort(-labels.scores, kind="stable")]
    is_higher = np.tri(len(labels), k=-1, dtype=bool) & (labels.scores >= LABEL_SCORE)
    ioa = boxes.compute_ioa(labels.xyxy, labels.xyxy)
    is_nested = ((np.maximum(ioa, ioa.T) > NESTED_IOA_THRESHOLD) & is_higher).any(axis=1)
    iou = boxes.compute_iou(labels.xyxy, labels.xyxy)
    is_duplicate = ((iou > DUPLICATE_IOU_THRESHOLD) & is_higher).any(axis=1)
    is_confirmed = np.isin(labels.origins, ("both", "user"))
    return labels.mark_ignored(is_nested & ~is_confirmed)[~is_duplicate]


def crop_image(image: Array, xyxy: Array) -> Array:
    """Return a view of the box `xyxy` in `image`, of at least one pixel."""
    left, top = np.clip(xyxy[:2], 0, np.subtract(get_image_size(image), 1)).astype(int)
    right, bottom = np.maximum(np.ceil(xyxy[2:]), (left + 1, top + 1)).astype(int)
    return image[top:bottom, left:right]


def compute_contrasts(image: Array, xyxy: Array) -> Array:
    """For each box, the 85th percentile of its deviation from the local median, in gray levels."""
    margins = np.tile(np.maximum(boxes.get_box_sizes(xyxy) * (0.4, 0.1), 2), 2) * (-1, -1, 1, 1)
    return np.array(
        [
            np.percentile(np.abs(crop_image(image, box) - np.median(crop_image(image, outer))), 85)
            for box, outer in zip(xyxy, xyxy + margins, strict=True)
        ]
    )
