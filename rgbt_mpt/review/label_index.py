"""The model's boxes of a data set, grouped into tracks and appearance clusters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import IGNORE_SCORE, LABEL_SCORE, Labels
from rgbt_mpt.learning.labeling.appearance import (
    cluster_descriptors,
    compute_descriptor,
    compute_group_means,
)

MAX_CLUSTER_COUNTS = {"label": 40, "ignored": 10, "background": 10}
"""For each role that a box has in training, in review order. No group mixes roles."""
ROLES = tuple(MAX_CLUSTER_COUNTS)
TRACKS_PER_CLUSTER = 2
SCORE_WEIGHT = 3.0
POSITION_WEIGHT = 1.0
"""False positives recur at the same image position."""


def get_role_indices(scores: Array | float) -> Array:
    """Return the index into `ROLES` of each model score."""
    return np.digitize(scores, (LABEL_SCORE, IGNORE_SCORE))


class LabelIndex:
    """Each array has one row for each box of `samples`. No decision changes them."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        box_counts = [len(sample.labels) for sample in samples]
        self.first_rows = np.cumsum([0, *box_counts])
        self.frame_indices = np.repeat(np.arange(len(samples)), box_counts)
        labels = Labels.concatenate(*(sample.labels for sample in samples))
        self.scores = labels.scores
        self.role_indices = get_role_indices(labels.scores)
        segments = np.unique([sample.segment_id for sample in samples], return_inverse=True)[1]
        # An untracked box is a track of its own.
        track_ids = np.where(labels.ids > 0, labels.ids, -1 - np.arange(len(labels)))
        keys = np.column_stack([segments[self.frame_indices], track_ids, self.role_indices])
        self.tracks = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        self.clusters = self._cluster_tracks()[self.tracks] if len(labels) else self.tracks

    def list_groups(self, cluster: int | None = None) -> dict[int, Array]:
        """Return the rows of each cluster, or of each track of `cluster`, in review order.

        Labels come first, lowest mean score first; then the other roles, highest first.
        """
        rows = np.arange(len(self.scores))
        rows = rows if cluster is None else rows[self.clusters == cluster]
        group_ids = (self.clusters if cluster is None else self.tracks)[rows]
        order = np.argsort(group_ids, kind="stable")
        unique_ids, starts = np.unique(group_ids[order], return_index=True)
        groups = zip(unique_ids.tolist(), np.split(rows[order], starts)[1:], strict=True)
        return dict(sorted(groups, key=lambda group: self._compute_sort_key(group[1])))

    def _compute_sort_key(self, rows: Array) -> tuple[int, float]:
        return self.role_indices[rows[0]], abs(self.scores[rows].mean() - LABEL_SCORE)

    def _cluster_tracks(self) -> Array:
        samples = tqdm(self.samples, "review", disable=None)
        descriptors = [_compute_box_descriptors(sample) for sample in samples if len(sample.labels)]
        track_descriptors = compute_group_means(self.tracks, np.concatenate(descriptors))
        role_indices = self.role_indices[np.unique(self.tracks, return_index=True)[1]]
        clusters = np.zeros(len(track_descriptors), int)
        for role_index, max_count in enumerate(MAX_CLUSTER_COUNTS.values()):
            if (mask := role_indices == role_index).any():
                count = min(max_count, max(1, int(mask.sum()) // TRACKS_PER_CLUSTER))
                first_id = clusters.max() + 1
                clusters[mask] = first_id + cluster_descriptors(track_descriptors[mask], count)
        return clusters


def _compute_box_descriptors(sample: Sample) -> Array:
    image, labels = sample.load_image(), sample.labels
    appearances = [compute_descriptor(image, xyxy) for xyxy in labels.xyxy]
    positions = boxes.get_box_centers(labels.xyxy) / sample.size
    return np.column_stack([appearances, POSITION_WEIGHT * positions, SCORE_WEIGHT * labels.scores])
