"""The reviewed labels of a data set, kept consistent with `decisions.jsonl` and `labels/`.

A label file is an output and an input: decisions are exported to it, and edits that another tool
made to it are imported as box decisions. An edit is a difference from the last export.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data import dataset_files
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.data.review_boxes import (
    ReviewedBox,
    apply_decisions,
    convert_to_labels,
    create_drawn_box,
    stack_xyxy,
)
from rgbt_mpt.learning.data.review_log import ReviewDecision, ReviewLog, ReviewStep
from rgbt_mpt.learning.data.review_migration import migrate_steps

if TYPE_CHECKING:
    from rgbt_mpt.learning.data.dataset import Sample

MOVED_BOX_IOU_THRESHOLD = 0.3
"""A removed and an added row of a label file that overlap this much are one corrected box."""


class ReviewState:
    """The constructor only reads, so a read-only data set can be trained on."""

    def __init__(self, directory: Path, samples: Iterable[Sample]) -> None:
        """`samples` have the model's labels."""
        self.log = ReviewLog(directory)
        self.samples: dict[str, Sample] = {}
        for sample in samples:
            # Only a replay buffer, or images that the user added, repeat a name in both splits.
            name, relative_path = sample.path.stem, sample.path.relative_to(directory)
            self.samples[str(relative_path) if name in self.samples else name] = sample
        self._box_cache: dict[str, tuple[list[ReviewDecision], list[ReviewedBox]]] = {}
        self._decisions = group_by_frame(self.log.steps)
        self._exported_decisions = group_by_frame(self.log.exported_steps)
        self._unsaved_file_edits = self._find_file_edits(self.samples)
        steps = [*self.log.steps, *self._unsaved_file_edits]
        self._migrated_steps = migrate_steps(self.log.format_1_steps, self.samples, steps)
        self._decisions = group_by_frame([*steps, *self._migrated_steps])

    def get_boxes(self, frame: str) -> list[ReviewedBox]:
        """Return the boxes as `apply_decisions` orders them. Callers must not modify them."""
        decisions, cached = self._decisions.get(frame, []), self._box_cache.get(frame)
        if cached is None or cached[0] != decisions:
            cached = decisions, apply_decisions(self.samples[frame].labels, decisions)
        self._box_cache[frame] = decisions, cached[1]
        return cached[1]

    def get_labels(self, frame: str) -> Labels:
        labels = self.samples[frame].labels
        if frame not in self._decisions:
            return labels
        return convert_to_labels(labels, self.get_boxes(frame))

    def is_edited(self, frame: str) -> bool:
        """True if the user decided on, drew or corrected a single box of `frame`."""
        return any(
            decision.scope == "box" or decision.user_xyxy
            for decision in self._decisions.get(frame, ())
        )

    def synchronize(self, frames: Iterable[str] = ()) -> None:
        """Import the edits to the label files of `frames`, and export all pending decisions."""
        if self.log.format_1_steps:
            exported_steps = [*self.log.steps, *self._unsaved_file_edits]
            self.log.replace_steps(exported_steps, self._migrated_steps)
            self._exported_decisions = group_by_frame(exported_steps)
        else:
            for step in self._unsaved_file_edits:
                self.log.append_step(step)
        self._unsaved_file_edits = []
        for step in self._find_file_edits([*frames, *self._list_unexported_frames()]):
            self.log.append_step(step)
            self._decisions = group_by_frame(self.log.steps)
        self._export_labels()

    def record_step(self, step: ReviewStep) -> bool:
        """Save and export `step`. Return False, and save nothing, if it changes no box."""
        new_decisions = group_by_frame([step])
        self.synchronize(new_decisions)
        if not any(self._changes_frame(*item) for item in new_decisions.items()):
            return False
        self.log.append_step(step)
        self._decisions = group_by_frame(self.log.steps)
        self._export_labels()
        return True

    def undo_step(self) -> ReviewStep | None:
        """Revert and return the last step that was made on the review page, if there is one."""
        self.synchronize()
        if step := self.log.undoable_step:
            self.synchronize(group_by_frame([step]))
            self.log.append_undo()
            self._decisions = group_by_frame(self.log.steps)
            self._export_labels()
        return step

    def _changes_frame(self, frame: str, decisions: Sequence[ReviewDecision]) -> bool:
        all_decisions = [*self._decisions.get(frame, ()), *decisions]
        return apply_decisions(self.samples[frame].labels, all_decisions) != self.get_boxes(frame)

    def _list_unexported_frames(self) -> list[str]:
        return [
            frame
            for frame in {**self._decisions, **self._exported_decisions}
            if self._decisions.get(frame) != self._exported_decisions.get(frame)
        ]

    def _read_label_files(self, frames: Iterable[str]) -> Iterable[tuple[str, Path, Array]]:
        """Yield the name, path and boxes of each label file that differs from the state."""
        for frame in dict.fromkeys(frames):
            sample = self.samples.get(frame)
            # On a robot, the teacher may have removed the frame since it was loaded.
            if sample and sample.has_rgb_labels and sample.path.exists():
                path = dataset_files.get_label_path(sample.path)
                xyxy = dataset_files.read_label_file(path, sample.size)
                if not dataset_files.are_boxes_equal(xyxy, self.get_labels(frame).people.xyxy):
                    yield frame, path, xyxy

    def _find_file_edits(self, frames: Iterable[str]) -> list[ReviewStep]:
        """Return a step with the edits to the label files of `frames`, or no step."""
        decisions = []
        for frame, _, xyxy in self._read_label_files(frames):
            exported_decisions = self._exported_decisions.get(frame, ())
            exported_boxes = apply_decisions(self.samples[frame].labels, exported_decisions)
            decisions += _convert_edits_to_decisions(frame, exported_boxes, xyxy)
        step = ReviewStep(description="edit labels/", decisions=tuple(decisions), is_file_edit=True)
        return [step] if decisions else []

    def _export_labels(self) -> None:
        if frames := self._list_unexported_frames():
            for frame, path, _ in self._read_label_files(frames):
                xyxy = self.get_labels(frame).people.xyxy
                dataset_files.write_label_file(path, xyxy, self.samples[frame].size)
            self.log.mark_exported()
            self._exported_decisions = self._decisions


def group_by_frame(steps: Iterable[ReviewStep]) -> dict[str, list[ReviewDecision]]:
    """Return the decisions of `steps` for each frame name, oldest first."""
    by_frame = defaultdict(list)
    for step in steps:
        for decision in step.decisions:
            by_frame[decision.frame].append(decision)
    return dict(by_frame)


def _convert_edits_to_decisions(
    frame: str, exported_boxes: Sequence[ReviewedBox], file_xyxy: Array
) -> list[ReviewDecision]:
    """Return the box decisions that turn the labels among `exported_boxes` into `file_xyxy`."""
    labeled = [box for box in exported_boxes if box.is_label]
    file_xyxy = np.unique(np.round(file_xyxy, 3), axis=0)
    equal_rows, equal_file_rows = dataset_files.match_equal_boxes(stack_xyxy(labeled), file_xyxy)
    removed = [box for row, box in enumerate(labeled) if row not in equal_rows]
    added_xyxy = np.delete(file_xyxy, equal_file_rows, axis=0)
    added_xyxy = added_xyxy[(boxes.get_box_sizes(added_xyxy) > 0).all(axis=1)]  # Stray clicks.
    iou = boxes.compute_iou(added_xyxy, stack_xyxy(removed))
    moved_from = dict(zip(*boxes.solve_assignment(iou, MOVED_BOX_IOU_THRESHOLD), strict=True))
    decisions = [
        box.make_decision(frame, "box", False)
        for row, box in enumerate(removed)
        if row not in moved_from.values()
    ]
    for row, xyxy in enumerate(map(tuple, added_xyxy.tolist())):
        is_moved = row in moved_from
        box = removed[moved_from[row]] if is_moved else create_drawn_box(xyxy, exported_boxes)
        decisions.append(box.make_decision(frame, "box", True, xyxy))
    return decisions
