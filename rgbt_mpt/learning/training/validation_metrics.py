"""Detection metrics against pseudo-labels, with bootstrap intervals over time segments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import HIGH_SCORE_THRESHOLD

MIN_DETECTION_SCORE = 0.03
MATCH_IOU_THRESHOLD = 0.5
DISJOINT_IOU_THRESHOLD = 0.1
BOOTSTRAP_DRAW_COUNT = 400
CONFIDENCE = 0.95
MIN_SEGMENT_COUNT = 3
MIN_PERSON_COUNT = 30
MAX_STANDARD_DEVIATION = 50.0
"""Of one person's match, in percent: a Bernoulli variable with probability 0.5."""
INDEPENDENT_PERSONS_PER_SEGMENT = 25
"""An upper limit, because the frames of a segment show the same people."""

Detect = Callable[[Sample], Detections]
"""Returns the detections in a sample's image."""
GetInputSide = Callable[[Sample], int]
"""Returns the longer side of the network input for a sample, in pixels."""


@dataclass(frozen=True)
class Candidate:
    """A detector at its operating point."""

    detect: Detect
    start_score: float = MIN_DETECTION_SCORE
    """A match below this score counts in proportion, because it would not start a track."""


@dataclass(frozen=True)
class Comparison:
    """AP50 in percent. Each bound of the gain is one-sided, at `CONFIDENCE`."""

    person_count: int
    segment_count: int
    baseline_ap: float
    candidate_ap: float
    gain_lower_bound: float
    gain_upper_bound: float

    @property
    def gain(self) -> float:
        return self.candidate_ap - self.baseline_ap

    @property
    def has_enough_data(self) -> bool:
        return self.segment_count >= MIN_SEGMENT_COUNT and self.person_count >= MIN_PERSON_COUNT


@dataclass(frozen=True)
class Matches:
    """The counted detections of one detector, by descending score."""

    scores: Array
    is_true_positive: Array
    segment_indices: Array
    person_counts: Array
    """The number of reference boxes in each segment."""

    def compute_ap(self, start_score: float, segment_weights: Array | None = None) -> float:
        """AP50 in percent, with each segment counted `segment_weights` times."""
        if segment_weights is None:
            segment_weights = np.ones(len(self.person_counts))
        weights = segment_weights[self.segment_indices]
        true_weights = weights * self.is_true_positive
        precision = np.cumsum(true_weights) / np.maximum(np.cumsum(weights), 1e-9)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        recall_steps = true_weights * np.minimum(self.scores / start_score, 1)
        return 100 * float(envelope @ recall_steps / max(self.person_counts @ segment_weights, 1))


def cache_detections(detector: Detector, get_input_side: GetInputSide) -> Detect:
    @cache
    def detect(sample: Sample) -> Detections:
        return detector(sample.load_image(), get_input_side(sample), MIN_DETECTION_SCORE)

    return detect


def match_detections(detect: Detect, samples: Sequence[Sample]) -> Matches:
    """Match the detections on `samples` to their reference boxes."""
    segment_ids, sample_segments = np.unique(
        [sample.segment_id for sample in samples], return_inverse=True
    )
    rows, person_counts = [np.zeros((0, 3))], np.zeros(len(segment_ids))
    for sample, segment_index in zip(samples, sample_segments, strict=True):
        reference_xyxy, ignored_xyxy = _get_reference_boxes(sample)
        detections = detect(sample)
        iou = boxes.compute_iou(detections.xyxy, reference_xyxy)
        similarity = (iou >= MATCH_IOU_THRESHOLD) * detections.scores[:, None]
        is_match = np.isin(np.arange(len(detections)), boxes.solve_assignment(similarity, 0)[0])
        ioa = boxes.compute_ioa(detections.xyxy, ignored_xyxy)
        is_ignored = ioa.max(axis=1, initial=0) >= MATCH_IOU_THRESHOLD
        if not sample.has_rgb_labels:  # only the previous model labeled it, and may have missed one
            is_ignored |= iou.max(axis=1, initial=0) < DISJOINT_IOU_THRESHOLD
        columns = [detections.scores, is_match, np.full(len(detections), segment_index)]
        rows.append(np.column_stack(columns)[is_match | ~is_ignored])
        person_counts[segment_index] += len(reference_xyxy)
    table = np.concatenate(rows)
    scores, is_true_positive, segment_indices = table[np.argsort(-table[:, 0], kind="stable")].T
    return Matches(scores, is_true_positive > 0, segment_indices.astype(int), person_counts)


def compare_candidates(
    baseline: Candidate, candidate: Candidate, samples: Sequence[Sample], seed: int
) -> Comparison | None:
    """Compare on `samples`, or return None if they have no reference box."""
    baseline_matches = match_detections(baseline.detect, samples)
    person_counts = baseline_matches.person_counts
    if not person_counts.sum():
        return None
    candidate_matches = match_detections(candidate.detect, samples)
    # The Bayesian bootstrap: unlike resampling, its weights never give a draw with no people.
    draws = np.random.default_rng(seed).gamma(1.0, size=(BOOTSTRAP_DRAW_COUNT, len(person_counts)))
    gains = [
        candidate_matches.compute_ap(candidate.start_score, weights)
        - baseline_matches.compute_ap(baseline.start_score, weights)
        for weights in draws
    ]
    gain_lower_bound, gain_upper_bound = np.quantile(gains, [1 - CONFIDENCE, CONFIDENCE])
    segment_count, margin = int(np.count_nonzero(person_counts)), 0.0
    if segment_count < MIN_SEGMENT_COUNT:  # so few segments underestimate their own variance
        sample_size = min(person_counts.sum(), INDEPENDENT_PERSONS_PER_SEGMENT * segment_count)
        margin = MAX_STANDARD_DEVIATION / np.sqrt(sample_size)
    return Comparison(
        person_count=int(person_counts.sum()),
        segment_count=segment_count,
        baseline_ap=baseline_matches.compute_ap(baseline.start_score),
        candidate_ap=candidate_matches.compute_ap(candidate.start_score),
        gain_lower_bound=float(gain_lower_bound - margin),
        gain_upper_bound=float(gain_upper_bound + margin),
    )


def _get_reference_boxes(sample: Sample) -> tuple[Array, Array]:
    """Return the people and the ignore regions (xyxy).

    A low-confidence box from the previous thermal model alone is no evidence against a candidate.
    """
    labels = sample.labels
    labels = labels.mark_ignored(
        (labels.origins == "thermal") & (labels.scores < HIGH_SCORE_THRESHOLD)
    )
    return labels.people.xyxy, labels.ignore_regions.xyxy
