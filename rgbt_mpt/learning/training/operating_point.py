"""Selection of a student's input size and score threshold from held-out pseudo-labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.labeling.teacher import scale_input_side
from rgbt_mpt.learning.training.validation_metrics import (
    MIN_PERSON_COUNT,
    Candidate,
    Detect,
    cache_detections,
    compare_candidates,
    match_detections,
)

INPUT_SCALES = (0.8, 1.2)
"""The input sizes that are tried beside the default; augmentation covers this range."""
INPUT_MARGIN = 1.0
"""AP50 points. A smaller input may lose this much, and a larger one must gain it."""
TARGET_PRECISION = 0.95
"""Against pseudo-labels of the training site, which overstate the precision on another day."""
SCORE_THRESHOLDS = [percent / 100 for percent in range(25, 51)]
"""Beyond this range, a threshold would fit this site and fail at the next."""


def filter_tuning_samples(samples: Sequence[Sample]) -> list[Sample]:
    """The validation frames with RGB labels. The others would favor the previous model."""
    return [sample for sample in samples if sample.is_validation and sample.has_rgb_labels]


def select_input_side(
    detector: Detector, default_side: int, samples: Sequence[Sample], seed: int
) -> int:
    """Return `default_side` unless `samples` show that another size is significantly preferable."""

    def create_candidate(side: int) -> Candidate:
        return Candidate(cache_detections(detector, lambda _: side))

    baseline, advantages = create_candidate(default_side), {default_side: 0.0}
    for scale in INPUT_SCALES:
        side = scale_input_side(default_side, scale)
        comparison = compare_candidates(baseline, create_candidate(side), samples, seed)
        if comparison is None or not comparison.has_enough_data:
            break
        advantages[side] = comparison.gain_lower_bound - np.sign(side - default_side) * INPUT_MARGIN
    return max(advantages, key=advantages.__getitem__)


def select_score_threshold(detect: Detect, samples: Sequence[Sample]) -> float:
    """The lowest score with `TARGET_PRECISION` on the validation frames of `samples`.

    Frames without RGB count, as if fully labeled, only if there are no others. Return 0 if the
    frames have too few people.
    """
    tuning_samples = filter_tuning_samples(samples) or [
        replace(sample, has_rgb_labels=True) for sample in samples if sample.is_validation
    ]
    matches = match_detections(detect, tuning_samples)
    if matches.person_counts.sum() < MIN_PERSON_COUNT:
        return 0.0
    for threshold in SCORE_THRESHOLDS:
        is_true_positive = matches.is_true_positive[matches.scores >= threshold]
        if is_true_positive.sum() >= TARGET_PRECISION * len(is_true_positive):
            return threshold
    return SCORE_THRESHOLDS[-1]
