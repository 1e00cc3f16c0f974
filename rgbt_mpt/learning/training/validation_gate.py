"""The validation gate: how much better or worse is a student than the model that it replaces?

There is no ground truth, so both are scored against the pseudo-labels of held-out frames.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

import numpy as np

from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import HIGH_SCORE_THRESHOLD, VETOED_SCORE
from rgbt_mpt.learning.training.validation_metrics import (
    MIN_PERSON_COUNT,
    MIN_SEGMENT_COUNT,
    Candidate,
    Comparison,
    compare_candidates,
)

NON_INFERIORITY_MARGIN = 3.0
"""AP50 points. A student passes only if the lower bound of its gain is above minus this."""
LOSS_TOLERANCE = 1.0
"""AP50 points. A larger estimated loss cannot pass, and a significantly larger one is refused."""
IDENTITY_LOSS_TOLERANCE = 5.0
"""Points of pair accuracy. It is wider, because a better detector also embeds harder people."""
MIN_CAMERA_AGREEMENT = 0.6
MIN_AGREEMENT_BOX_COUNT = 10


class Split(Enum):
    """The groups of validation frames. Each value is the text for reports."""

    WITH_RGB = "held-out frames"
    WITHOUT_RGB = "held-out frames without RGB"
    REPLAY = "replay buffer frames"


@dataclass(frozen=True)
class GateResult:
    name: Literal["passed", "unproven", "refused"]
    reason: str
    comparisons: Mapping[Split, Comparison]
    identity: Comparison | None = None
    """The accuracy of the embeddings on pairs of held-out boxes, if they have tracks."""

    @property
    def gain(self) -> float | None:
        """The estimated AP50 gain on the new data, or None if no held-out frame has a person."""
        comparison = self.comparisons.get(Split.WITH_RGB) or self.comparisons.get(Split.WITHOUT_RGB)
        return comparison.gain if comparison else None


def evaluate_candidate(
    previous: Candidate,
    student: Candidate,
    samples: Sequence[Sample],
    replay_samples: Sequence[Sample],
    seed: int = 0,
    identity: Comparison | None = None,
) -> GateResult:
    """Compare on the validation frames of `samples` and of `replay_samples`."""
    agreement = compute_camera_agreement(samples)
    validation_samples = [sample for sample in samples if sample.is_validation]
    alignment_error = ""
    if agreement < MIN_CAMERA_AGREEMENT:
        alignment_error = (
            f"the RGB teacher confirms {agreement:.0%} of the high-confidence thermal boxes, below "
            f"the limit of {MIN_CAMERA_AGREEMENT:.0%}, so the rig or its delay may be wrong; "
            "run calibrate"
        )
        validation_samples = [
            replace(sample, labels=sample.labels[sample.labels.origins != "rgb"])
            for sample in validation_samples
        ]
    splits = {
        Split.WITH_RGB: [sample for sample in validation_samples if sample.has_rgb_labels],
        Split.WITHOUT_RGB: [sample for sample in validation_samples if not sample.has_rgb_labels],
        Split.REPLAY: [sample for sample in replay_samples if sample.is_validation],
    }
    comparisons = {
        split: comparison
        for split, split_samples in splits.items()
        if (comparison := compare_candidates(previous, student, split_samples, seed))
    }
    result = replace(_decide_verdict(comparisons, alignment_error), identity=identity)
    if (
        identity
        and identity.gain_upper_bound < -IDENTITY_LOSS_TOLERANCE
        and result.name != "refused"
    ):
        reason = (
            f"re-identification pair accuracy is {identity.candidate_ap:.1f}%, against "
            f"{identity.baseline_ap:.1f}% for the previous model"
        )
        return replace(result, name="refused", reason=reason)
    return result


def is_significantly_worse(comparison: Comparison) -> bool:
    return comparison.gain_upper_bound < -LOSS_TOLERANCE


def compute_camera_agreement(samples: Sequence[Sample]) -> float:
    """The fraction of high-confidence thermal boxes that an RGB box overlaps."""
    matched_count, unmatched_count = 0, 0
    for sample in samples:
        if sample.has_rgb_labels and sample.camera == "thermal":
            labels = sample.labels
            is_confident = (labels.scores >= HIGH_SCORE_THRESHOLD) | (labels.scores == VETOED_SCORE)
            origins = labels.origins[is_confident]
            matched_count += int(np.sum(origins == "both"))
            # Without an unmatched RGB box, RGB is obstructed (as by smoke) and not misaligned.
            rgb_only_count = int(np.sum(labels.people.origins == "rgb"))
            unmatched_count += min(int(np.sum(origins == "thermal")), rgb_only_count)
    total_count = matched_count + unmatched_count
    return matched_count / total_count if total_count >= MIN_AGREEMENT_BOX_COUNT else 1.0


def _decide_verdict(comparisons: dict[Split, Comparison], alignment_error: str) -> GateResult:
    def describe_gain(split: Split) -> str:
        comparison = comparisons[split]
        return (
            f"estimated gain {comparison.gain:+.1f} AP50 on {split.value} "
            f"(90% interval {comparison.gain_lower_bound:+.1f} "
            f"to {comparison.gain_upper_bound:+.1f})"
        )

    def create_result(
        name: Literal["passed", "unproven", "refused"], split: Split | None, conclusion: str
    ) -> GateResult:
        parts = [describe_gain(split) if split else "", alignment_error or conclusion]
        return GateResult(name, "; ".join(filter(None, parts)), comparisons)

    for split, comparison in comparisons.items():
        if is_significantly_worse(comparison):
            return create_result("refused", split, "worse than the previous model")
    primary = comparisons.get(Split.WITH_RGB)
    if alignment_error or primary is None or not primary.has_enough_data:
        return create_result(
            "unproven",
            next(iter(comparisons), None),
            f"a verdict needs {MIN_PERSON_COUNT} held-out people with RGB labels in "
            f"{MIN_SEGMENT_COUNT} segments; record more in the light",
        )
    for split, comparison in comparisons.items():
        if comparison.gain < -NON_INFERIORITY_MARGIN:
            return create_result("unproven", split, "possibly worse; record more")
    if primary.gain_lower_bound <= -NON_INFERIORITY_MARGIN or primary.gain < -LOSS_TOLERANCE:
        return create_result("unproven", Split.WITH_RGB, "possibly worse; record more")
    relation = "better than" if primary.gain_lower_bound > 0 else "no worse than"
    return create_result("passed", Split.WITH_RGB, f"{relation} the previous model")
