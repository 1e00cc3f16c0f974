"""One frame's boxes after the user's decisions."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.labels import LABEL_SCORE, Labels
from rgbt_mpt.learning.data.review_log import SPECIFICITY, Box, ReviewDecision, Scope

DRAWN_ID_PREFIX = "user-"
INSIDE_IOA_THRESHOLD = 0.7
"""A box with this fraction of its area inside a label is a part of that person."""
AROUND_IOA_THRESHOLD = 0.85
"""A box that contains this fraction of a label is a second box for that person."""


@dataclass
class ReviewedBox:
    box_id: str
    xyxy: Box
    model_xyxy: Box | None = None
    """None for a box that the user drew."""
    model_score: float = 0.0
    scope: Scope | None = None
    is_person: bool | None = None
    """The decision that is in effect, or None if there is none."""
    duplicate_of: str | None = None
    """The ID of the label that made an accepted box redundant. The box then adds no label."""

    @property
    def is_decided(self) -> bool:
        return self.is_person is not None and self.duplicate_of is None

    @property
    def score(self) -> float:
        """A rejected box stays, with the score 0, so that self-training cannot restore it."""
        return float(bool(self.is_person)) if self.is_decided else self.model_score

    @property
    def is_label(self) -> bool:
        return self.score >= LABEL_SCORE

    @property
    def is_promoted(self) -> bool:
        """True for a label that only the acceptance of its cluster or track created."""
        return self.is_label and self.scope != "box" and self.model_score < LABEL_SCORE

    def make_decision(
        self, frame: str, scope: Scope, is_person: bool, user_xyxy: Box | None = None
    ) -> ReviewDecision:
        return ReviewDecision(
            frame=frame,
            box_id=self.box_id,
            scope=scope,
            is_person=is_person,
            model_xyxy=self.model_xyxy,
            user_xyxy=user_xyxy,
        )


def compute_box_id(xyxy: Iterable[float]) -> str:
    """Hash the coordinates that a box was created with. Row order and later edits do not count."""
    return f"{zlib.crc32(' '.join(f'{value:.2f}' for value in xyxy).encode()):08x}"


def create_drawn_box(xyxy: Box, existing: Iterable[ReviewedBox]) -> ReviewedBox:
    """Return a new box whose ID is deterministic and differs from those of `existing`."""
    box_id, used_ids = DRAWN_ID_PREFIX + compute_box_id(xyxy), {box.box_id for box in existing}
    while box_id in used_ids:
        box_id += "-"
    return ReviewedBox(box_id, xyxy)


def stack_xyxy(reviewed: Iterable[ReviewedBox]) -> Array:
    return np.array([box.xyxy for box in reviewed], float).reshape(-1, 4)


def apply_decisions(labels: Labels, decisions: Iterable[ReviewDecision]) -> list[ReviewedBox]:
    """Apply one frame's `decisions`, oldest first, to the model's `labels`.

    Return one box for each row of `labels`, followed by the drawn boxes. A decision on a box that
    the frame does not have is skipped.
    """
    by_id: dict[str, ReviewedBox] = {}
    for coordinates, score in zip(labels.xyxy.tolist(), labels.scores.tolist(), strict=True):
        box_id, xyxy = compute_box_id(coordinates), tuple(coordinates)
        while box_id in by_id:
            box_id += "-"
        by_id[box_id] = ReviewedBox(box_id, xyxy, xyxy, score)
    for decision in decisions:
        if decision.user_xyxy and decision.model_xyxy is None:
            by_id.setdefault(decision.box_id, ReviewedBox(decision.box_id, decision.user_xyxy))
        box = by_id.get(decision.box_id)
        if box is None or SPECIFICITY[decision.scope] < SPECIFICITY[box.scope]:
            continue
        box.xyxy = decision.user_xyxy or box.xyxy
        box.scope, box.is_person, box.duplicate_of = decision.scope, decision.is_person, None
        if decision.is_person and decision.scope != "box":
            _mark_duplicates(box, [other for other in by_id.values() if other is not box])
    return list(by_id.values())


def _mark_duplicates(accepted: ReviewedBox, others: Sequence[ReviewedBox]) -> None:
    """Keep the acceptance of a whole cluster or track from giving one person two labels."""
    labeled = [other for other in others if other.is_label]
    if not accepted.is_promoted and not any(other.is_promoted for other in labeled):
        return
    accepted_xyxy, labeled_xyxy = stack_xyxy([accepted]), stack_xyxy(labeled)
    inside = boxes.compute_ioa(accepted_xyxy, labeled_xyxy)[0]
    around = boxes.compute_ioa(labeled_xyxy, accepted_xyxy)[:, 0]
    for index, other in enumerate(labeled):
        surrounds = around[index] >= AROUND_IOA_THRESHOLD and not other.is_promoted
        if accepted.is_promoted and (inside[index] >= INSIDE_IOA_THRESHOLD or surrounds):
            accepted.duplicate_of = other.box_id
            return
    for index, other in enumerate(labeled):
        if other.is_promoted and around[index] >= INSIDE_IOA_THRESHOLD:
            other.duplicate_of = accepted.box_id


def convert_to_labels(model_labels: Labels, reviewed: Sequence[ReviewedBox]) -> Labels:
    """Return `model_labels` as `apply_decisions` changed and extended them in `reviewed`."""
    updated, drawn = reviewed[: len(model_labels)], reviewed[len(model_labels) :]
    is_decided = np.array([box.is_decided for box in updated], bool)
    labels = replace(
        model_labels,
        xyxy=stack_xyxy(updated),
        scores=np.array([box.score for box in updated]),
        origins=np.where(is_decided, "user", model_labels.origins),
    )
    detections = Detections(stack_xyxy(drawn), np.array([box.score for box in drawn]))
    return Labels.concatenate(labels, Labels.from_detections(detections, "user"))
