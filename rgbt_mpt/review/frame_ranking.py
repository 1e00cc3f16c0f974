"""Evidence that a frame's labels miss a person."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import LABEL_SCORE, Labels
from rgbt_mpt.learning.data.review_boxes import INSIDE_IOA_THRESHOLD

LOW_SCORE_WEIGHT = 0.5
NO_RGB_WEIGHT = 0.5


@dataclass(frozen=True)
class MissEvidence:
    missing_count: int
    """People who are labeled in the frames around this one, but not in it."""
    low_score_count: int
    """Boxes below `LABEL_SCORE` that are not inside a label."""
    priority: float


def compute_miss_evidence(samples: Sequence[Sample]) -> list[MissEvidence]:
    """Return the evidence for each of `samples`, from the model's labels alone."""
    segments: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.stamp_s):
        segments[sample.segment_id].append(sample)
    missing_counts = {
        sample: count
        for segment in segments.values()
        for sample, count in zip(segment, _count_missing_people(segment), strict=True)
    }
    evidence = []
    for sample in samples:
        scores = _find_unexplained_scores(sample.labels)
        priority = missing_counts[sample] + LOW_SCORE_WEIGHT * sum(scores) / LABEL_SCORE
        priority += NO_RGB_WEIGHT * (not sample.has_rgb_labels)
        evidence.append(MissEvidence(missing_counts[sample], len(scores), priority))
    return evidence


def _count_missing_people(segment: Sequence[Sample]) -> list[int]:
    """Count the gaps in tracks, or the drop from both adjacent frames' counts if that is more."""
    track_ids = [sample.labels.people.ids for sample in segment]
    counts = []
    for index, current_ids in enumerate(track_ids):
        earlier, later = track_ids[:index], track_ids[index + 1 :]
        spanning_ids = set().union(*earlier) & set().union(*later)
        gap_count = sum(track_id > 0 for track_id in spanning_ids.difference(current_ids))
        adjacent_count = min(map(len, earlier[-1:] + later[:1]), default=0)
        counts.append(int(max(gap_count, adjacent_count - len(current_ids))))
    return counts


def _find_unexplained_scores(labels: Labels) -> list[float]:
    others = labels[labels.scores < LABEL_SCORE]
    ioa = np.max(boxes.compute_ioa(others.xyxy, labels.people.xyxy), axis=1, initial=0)
    return others.scores[ioa < INSIDE_IOA_THRESHOLD].tolist()
