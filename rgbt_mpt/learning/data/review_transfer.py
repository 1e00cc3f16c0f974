"""Transfer of cluster and track decisions to a new labeling of the same recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.data.review_boxes import ReviewedBox, apply_decisions
from rgbt_mpt.learning.data.review_log import ReviewDecision, ReviewStep
from rgbt_mpt.learning.data.review_matching import (
    BoxMatcher,
    BoxReference,
    group_tracks,
    link_tracks,
)

IndexedDecision = tuple[int, ReviewDecision]
"""A decision and the index of its step."""


class DecisionTransfer:
    """Extends each of `steps` to the new boxes that show the objects that it decided on.

    The old decisions stay in their steps: they have no effect while their boxes are absent.
    """

    def __init__(self, steps: Sequence[ReviewStep]) -> None:
        self._steps = steps
        self._added: dict[int, list[ReviewDecision]] = defaultdict(list)
        self._decisions: dict[str, dict[str, list[IndexedDecision]]] = defaultdict(dict)
        for index, step in enumerate(steps):
            for decision in step.decisions:
                by_box = self._decisions[decision.frame]
                by_box.setdefault(decision.box_id, []).append((index, decision))
        self._boxes: dict[Sample, list[ReviewedBox]] = {}

    @property
    def steps(self) -> list[ReviewStep]:
        return [
            step.model_copy(update={"decisions": (*step.decisions, *self._added[index])})
            for index, step in enumerate(self._steps)
        ]

    def add_recording(
        self, old_samples: Sequence[Sample], new_samples: Sequence[Sample], is_synchronized: bool
    ) -> None:
        """Transfer the decisions on `old_samples` to `new_samples`, both of one recording."""
        old_names = {sample.path.stem for sample in old_samples}
        dropped_samples = {
            dropped
            for sample in new_samples
            if sample.path.stem not in old_names and (dropped := self._reconstruct_sample(sample))
        }
        matcher = BoxMatcher([*old_samples, *dropped_samples], is_synchronized)
        matches = {
            BoxReference(sample, row): old_box
            for sample in new_samples
            for row, old_box in matcher.match_boxes(sample).items()
        }
        for new_box, old_box in matches.items():
            if old_box.sample in dropped_samples:
                self._add_decisions(new_box, self._get_decisions(old_box))
        rejections = dict(self._find_track_rejections(old_samples))
        inherited = {
            old_box: [
                *(entry for entry in self._get_decisions(old_box) if entry[1].scope != "box"),
                *rejections.get(old_box, []),
            ]
            for old_box in matches.values()
        }
        for new_box, old_box in _extend_along_tracks(matches, inherited, new_samples).items():
            is_same_frame = new_box.sample.path.stem == old_box.sample.path.stem
            # An acceptance must not turn a low-score box that the user never saw into a label.
            may_accept = is_same_frame or new_box.is_positive or not old_box.is_positive
            entries = inherited[old_box]
            if may_accept or not any(decision.is_person for _, decision in entries):
                self._add_decisions(new_box, entries)

    def _get_box(self, reference: BoxReference) -> ReviewedBox:
        if reference.sample not in self._boxes:
            self._boxes[reference.sample] = apply_decisions(reference.sample.labels, ())
        return self._boxes[reference.sample][reference.row]

    def _get_decisions(self, reference: BoxReference) -> list[IndexedDecision]:
        by_box = self._decisions[reference.sample.path.stem]
        return by_box.get(self._get_box(reference).box_id, [])

    def _add_decisions(self, reference: BoxReference, entries: Sequence[IndexedDecision]) -> None:
        frame, box = reference.sample.path.stem, self._get_box(reference)
        for index, old in list(entries):
            existing = self._decisions[frame].setdefault(box.box_id, [])
            if all(index != existing_index for existing_index, _ in existing):
                user_xyxy = old.user_xyxy if old.scope == "box" else None
                decision = box.make_decision(frame, old.scope, old.is_person, user_xyxy)
                existing.append((index, decision))
                self._added[index].append(decision)

    def _find_track_rejections(
        self, old_samples: Sequence[Sample]
    ) -> Iterator[tuple[BoxReference, list[IndexedDecision]]]:
        """Treat a track whose labels were all deleted one at a time as a rejected track."""
        for track in group_tracks(old_samples):
            positives = [box for box in track if box.is_positive]
            last_entries = [
                entry
                for box in positives
                for entry in [e for e in self._get_decisions(box) if e[1].scope == "box"][-1:]
                if not entry[1].is_person
            ]
            if len(last_entries) == len(positives) > 1:
                index, decision = max(last_entries, key=lambda entry: entry[0])
                rejection = index, decision.model_copy(update={"scope": "track"})
                yield from ((box, [rejection]) for box in positives)

    def _reconstruct_sample(self, sample: Sample) -> Sample | None:
        """Return the decided boxes of a frame that an earlier relabeling dropped, if it has any."""
        histories = self._decisions[sample.path.stem].values()
        xyxy = [entries[0][1].model_xyxy for entries in histories if entries[0][1].model_xyxy]
        if not xyxy:
            return None
        detections = Detections(np.array(xyxy), np.ones(len(xyxy)))
        return replace(sample, labels=Labels.from_detections(detections, "user"))


def _extend_along_tracks(
    matches: Mapping[BoxReference, BoxReference],
    inherited: Mapping[BoxReference, Sequence[IndexedDecision]],
    new_samples: Sequence[Sample],
) -> dict[BoxReference, BoxReference]:
    """Give each unmatched box the match of the box of its track that is nearest in time.

    A track's positive and low-score boxes are reviewed separately, so a match of the same kind is
    preferred, and replaces an undecided match of the other kind.
    """
    extended = dict(matches)
    for track in link_tracks(group_tracks(new_samples)):
        anchors = [box for box in track if box in matches]
        stamps_s = np.array([box.sample.stamp_s for box in anchors])
        is_positive = np.array([matches[box].is_positive for box in anchors])
        is_rejected = np.array(
            [any(not entry[1].is_person for entry in inherited[matches[box]]) for box in anchors]
        )
        for box in track if anchors else ():
            match = matches.get(box)
            if match and (match.is_positive == box.is_positive or inherited[match]):
                continue
            is_same_kind = is_positive == box.is_positive
            candidates = np.flatnonzero(is_same_kind if is_same_kind.any() else is_rejected)
            if len(candidates):
                nearest = candidates[np.abs(stamps_s[candidates] - box.sample.stamp_s).argmin()]
                extended[box] = matches[anchors[nearest]]
    return extended
