"""HOTA, CLEAR and identity statistics of one sequence, as TrackEval defines them.

Only the ID pairs whose boxes overlap are stored, so memory is linear in the number of boxes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix, hstack, identity
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from rgbt_mpt.frames import Array

EPSILON = float(np.finfo(float).eps)
IOU_THRESHOLD = 0.5
HOTA_IOU_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
_CONTINUITY_BONUS = 1000
"""Makes CLEAR keep the previous frame's matches before it maximizes IoU."""


@dataclass(frozen=True, eq=False)
class FrameOverlaps:
    """The IDs in one frame, and the IoU of their boxes, shape (ground truth, tracks)."""

    ground_truth_ids: Array
    track_ids: Array
    ious: Array


def match_boxes(ious: Array, bonus: Array | float = 0.0) -> tuple[Array, Array]:
    """Return the rows and columns that maximize `ious + bonus` over pairs above `IOU_THRESHOLD`."""
    gains = np.where(ious >= IOU_THRESHOLD - EPSILON, ious + bonus, 0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    is_match = gains[rows, columns] > 0
    return rows[is_match], columns[is_match]


def count_clear_matches(frames: Sequence[FrameOverlaps]) -> tuple[int, int]:
    """Return the numbers of true positives and ID switches."""
    true_positive_count = switch_count = 0
    latest_track_ids: dict[int, int] = {}
    previous_matches: dict[int, int] = {}
    for frame in frames:
        if not frame.ious.size:
            continue
        previous_ids = [previous_matches.get(key, np.nan) for key in frame.ground_truth_ids]
        is_continued = np.array(previous_ids)[:, None] == frame.track_ids
        rows, columns = match_boxes(frame.ious, _CONTINUITY_BONUS * is_continued)
        matches = dict(zip(frame.ground_truth_ids[rows], frame.track_ids[columns], strict=True))
        true_positive_count += len(matches)
        switch_count += sum(latest_track_ids.get(key, new) != new for key, new in matches.items())
        latest_track_ids |= matches
        previous_matches = matches
    return true_positive_count, int(switch_count)


class OverlapGraph:
    """Every overlapping pair of boxes in a sequence, grouped by (ground truth ID, track ID)."""

    def __init__(self, frames: Sequence[FrameOverlaps]) -> None:
        self._frames = frames
        self._overlap_indices = [np.nonzero(frame.ious) for frame in frames]
        overlaps = list(zip(frames, self._overlap_indices, strict=True))
        self._ious = np.concatenate([frame.ious[indices] for frame, indices in overlaps])
        ground_truth_ids, ground_truth_lengths = np.unique(
            np.concatenate([frame.ground_truth_ids for frame in frames]), return_counts=True
        )
        track_ids, track_lengths = np.unique(
            np.concatenate([frame.track_ids for frame in frames]), return_counts=True
        )
        self._shape = len(ground_truth_ids), max(len(track_ids), 1)
        rows = np.concatenate([frame.ground_truth_ids[row] for frame, (row, _) in overlaps])
        columns = np.concatenate([frame.track_ids[column] for frame, (_, column) in overlaps])
        keys = ground_truth_ids.searchsorted(rows) * self._shape[1] + track_ids.searchsorted(
            columns
        )
        pair_keys, self._pair_indices = np.unique(keys, return_inverse=True)
        self._pair_rows, self._pair_columns = np.divmod(pair_keys, self._shape[1])
        self._pair_lengths = (
            ground_truth_lengths[self._pair_rows] + track_lengths[self._pair_columns]
        )

    def count_identity_matches(self) -> int:
        """Return IDTP: the matched boxes under the best one-to-one mapping of IDs."""
        counts = self._sum_by_pair(self._ious >= IOU_THRESHOLD)
        # The solver matches every row and takes no zero weight, so each row gets a dummy column,
        # and each weight an offset of 1.
        row_count = self._shape[0]
        weights = csr_matrix((counts + 1, (self._pair_rows, self._pair_columns)), self._shape)
        weights = hstack([weights, identity(row_count)], format="csr")
        rows, columns = min_weight_full_bipartite_matching(weights, maximize=True)
        return round(weights[rows, columns].sum()) - row_count

    def compute_hota_sums(self) -> Array:
        """Return the true positives and their summed association IoU, shape (2, thresholds)."""
        soft_matches = []
        for frame, (rows, columns) in zip(self._frames, self._overlap_indices, strict=True):
            ious = frame.ious[rows, columns]
            soft_matches.append(
                ious / (frame.ious.sum(1)[rows] + frame.ious.sum(0)[columns] - ious)
            )
        alignment = self._compute_association_iou(self._sum_by_pair(np.concatenate(soft_matches)))
        is_matched = self._match_frames(alignment[self._pair_indices] * self._ious)
        sums = []
        for threshold in HOTA_IOU_THRESHOLDS:
            counts = self._sum_by_pair(is_matched & (self._ious >= threshold - EPSILON))
            sums.append((counts.sum(), (counts * self._compute_association_iou(counts)).sum()))
        return np.array(sums).T

    def _match_frames(self, gains: Array) -> Array:
        """Return a mask of the overlaps that maximize `gains` in each frame."""
        masks, start = [], 0
        for frame, indices in zip(self._frames, self._overlap_indices, strict=True):
            stop = start + len(indices[0])
            frame_gains, is_matched = np.zeros(frame.ious.shape), np.zeros(frame.ious.shape, bool)
            frame_gains[indices] = gains[start:stop]
            is_matched[linear_sum_assignment(frame_gains, maximize=True)] = True
            masks.append(is_matched[indices])
            start = stop
        return np.concatenate(masks)

    def _sum_by_pair(self, values: Array) -> Array:
        return np.bincount(self._pair_indices, values, len(self._pair_lengths))

    def _compute_association_iou(self, match_counts: Array) -> Array:
        return match_counts / (self._pair_lengths - match_counts)
