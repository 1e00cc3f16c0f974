"""Late fusion of two cameras' detections."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rgbt_mpt.geometry.boxes import Detections, compute_iou, solve_assignment

MATCH_IOU_THRESHOLD = 0.25


def fuse_detections(current: Detections, other: Detections) -> Detections:
    """Raise the scores in `current` that `other` confirms, and append the rest of `other`."""
    rows, columns = solve_assignment(compute_iou(current.xyxy, other.xyxy), MATCH_IOU_THRESHOLD)
    scores, xyxy = current.scores.copy(), current.xyxy.copy()
    # A low-confidence box often covers half a person, so a far better but older one replaces it.
    replaced = other.scores[columns] > 2 * scores[rows]
    xyxy[rows[replaced]] = other.xyxy[columns[replaced]]
    scores[rows] = 1 - (1 - scores[rows]) * (1 - other.scores[columns])
    unmatched = other[np.delete(np.arange(len(other)), columns)]
    # Embeddings of different cameras are not comparable.
    unmatched = replace(unmatched, embeddings=unmatched.embeddings[:, :0])
    return Detections.concatenate(replace(current, xyxy=xyxy, scores=scores), unmatched)
