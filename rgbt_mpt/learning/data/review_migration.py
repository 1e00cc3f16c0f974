"""Conversion of format 1 review decisions, which had neither box IDs nor scopes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.review_boxes import (
    ReviewedBox,
    apply_decisions,
    compute_box_id,
    create_drawn_box,
    stack_xyxy,
)
from rgbt_mpt.learning.data.review_log import (
    SPECIFICITY,
    Format1Decision,
    ReviewDecision,
    ReviewStep,
    Scope,
)

if TYPE_CHECKING:
    from rgbt_mpt.learning.data.dataset import Sample

SAME_BOX_IOU_THRESHOLD = 0.5
"""The threshold with which format 1 matched a decision to a box."""


def migrate_steps(
    format_1_steps: Sequence[Sequence[Format1Decision]],
    samples: Mapping[str, Sample],
    earlier_steps: Sequence[ReviewStep],
) -> list[ReviewStep]:
    """Return one step for each of `format_1_steps`, to be applied after `earlier_steps`.

    In format 1 the last decision on a box won. To keep that result, a decision gets at least the
    scope of the one that it overrode.
    """
    by_frame: dict[str, list[ReviewDecision]] = defaultdict(list)
    for step in earlier_steps:
        for decision in step.decisions:
            by_frame[decision.frame].append(decision)
    steps = []
    for old_decisions in filter(None, format_1_steps):
        scope, decisions = _infer_scope(old_decisions, samples), []
        for old in old_decisions:
            sample = samples.get(old.frame)
            reviewed = apply_decisions(sample.labels, by_frame[old.frame]) if sample else None
            decisions.append(_migrate_decision(old, scope, reviewed))
            by_frame[old.frame].append(decisions[-1])
        verb = "accept" if old_decisions[0].is_person else "reject"
        steps.append(ReviewStep(description=f"{verb} a {scope}", decisions=tuple(decisions)))
    return steps


def _infer_scope(decisions: Sequence[Format1Decision], samples: Mapping[str, Sample]) -> Scope:
    if len(decisions) == 1:
        return "box"
    tracks = set()
    for decision in decisions:
        sample = samples.get(decision.frame)
        if sample and len(sample.labels):
            row = boxes.compute_iou(np.array([decision.xyxy]), sample.labels.xyxy).argmax()
            tracks.add((sample.segment_id, int(sample.labels.ids[row])))
    return "track" if len(tracks) == 1 and tracks.pop()[1] > 0 else "cluster"


def _migrate_decision(
    old: Format1Decision, scope: Scope, reviewed: Sequence[ReviewedBox] | None
) -> ReviewDecision:
    """`reviewed` is the frame's boxes before `old`, or None if the data set lacks the frame."""
    box, user_xyxy = _find_box(old, reviewed or []), old.fixed_xyxy
    if box is None and reviewed is not None and old.is_person:
        box, user_xyxy = create_drawn_box(old.xyxy, reviewed), user_xyxy or old.xyxy
    elif box is None:  # Kept for a later relabeling, which may have this box.
        box = ReviewedBox(compute_box_id(old.xyxy), old.xyxy, old.xyxy)
    elif old.is_person and not box.is_decided and box.model_xyxy != old.xyxy:
        user_xyxy = user_xyxy or old.xyxy
    scope = max(scope, box.scope or scope, key=SPECIFICITY.__getitem__)
    return box.make_decision(old.frame, scope, old.is_person, user_xyxy)


def _find_box(old: Format1Decision, reviewed: Sequence[ReviewedBox]) -> ReviewedBox | None:
    for box in reviewed:
        if old.xyxy in (box.model_xyxy, box.xyxy):
            return box
    iou = boxes.compute_iou(np.array([old.xyxy]), stack_xyxy(reviewed))[0]
    return reviewed[int(iou.argmax())] if iou.max(initial=0) >= SAME_BOX_IOU_THRESHOLD else None
