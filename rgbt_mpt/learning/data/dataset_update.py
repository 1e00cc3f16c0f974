"""Relabeling: the user's work on a data set moves into the one that replaces it."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.detection.model_directory import RIG_FILE
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Camera
from rgbt_mpt.learning.data.dataset import (
    DATASET_FILE,
    ULTRALYTICS_CONFIG,
    ULTRALYTICS_FILE,
    Dataset,
    Sample,
)
from rgbt_mpt.learning.data.dataset_files import (
    get_details_path,
    get_label_path,
    has_generated_layout,
)
from rgbt_mpt.learning.data.review_log import DECISIONS_FILE, ReviewLog
from rgbt_mpt.learning.data.review_matching import BoxMatcher
from rgbt_mpt.learning.data.review_state import ReviewState
from rgbt_mpt.learning.data.review_transfer import DecisionTransfer

MIN_IMAGE_CORRELATION = 0.8
MAX_COMPARED_FRAME_COUNT = 9
MAX_STAMP_DIFFERENCE_S = 0.5
MAX_SEGMENT_DISTANCE_S = 1.5
_THUMBNAIL_SIZE = (32, 24)


@dataclass(frozen=True)
class UpdateSummary:
    carried_decision_count: int = 0
    unmatched_decision_count: int = 0
    """Review steps that apply to no box of the new data set."""
    retained_frame_count: int = 0
    """Frames that keep their labels because the user edited them."""


class DatasetUpdate:
    """Replaces the data set in `directory`, if there is one, without losing the user's work."""

    def __init__(self, directory: Path, camera: Camera) -> None:
        """Raise `BadInputError`, before any labeling, if that work cannot be carried over."""
        self._old = Dataset(directory) if (directory / DATASET_FILE).exists() else None
        self._generated_paths = set(map(Path, (DATASET_FILE, RIG_FILE, DECISIONS_FILE)))
        if self._old is None:
            return
        state = self._old.load_review_state()
        has_user_work = any(_is_retained(state, frame) for frame in state.samples)
        if self._old.info.camera != camera and (
            has_user_work or state.log.steps or state.log.format_1_steps
        ):
            raise BadInputError(
                f"{directory} has reviewed or edited {self._old.info.camera} labels, which do not "
                f"apply to camera={camera}; choose another output"
            )

    def is_generated(self, relative_path: Path) -> bool:
        """True for an old file that `carry_over` has made obsolete. The user added the others."""
        return relative_path in self._generated_paths

    def carry_over(self, new: Dataset, tags: Sequence[str]) -> UpdateSummary:
        """Move the decisions and edited frames into `new`, whose frame names start with `tags`."""
        if self._old is None:
            return UpdateSummary()
        state = self._old.load_review_state()  # Again: the user may have reviewed meanwhile.
        state.synchronize()
        generated = [s for s in state.samples.values() if get_details_path(s.path).exists()]
        self._register_generated_paths(self._old.directory, generated)
        retained = [sample for sample in generated if _is_retained(state, sample.path.stem)]
        if not (retained or state.log.steps):
            return UpdateSummary()

        new_samples = new.load_samples(reviewed=False)
        transfer, matchers = DecisionTransfer(state.log.steps), {}
        for tag in tags:
            old_part, new_part = (_select_recording(s, tag, tags) for s in (generated, new_samples))
            pairs = _pair_by_name(old_part, new_part)
            if _is_same_recording(pairs):
                is_synchronized = all(
                    abs(a.stamp_s - b.stamp_s) <= MAX_STAMP_DIFFERENCE_S for a, b in pairs
                )
                transfer.add_recording(old_part, new_part, is_synchronized)
                matcher = BoxMatcher(new_part, is_synchronized)
                matchers.update(dict.fromkeys(old_part, (matcher, new_part)))
        by_name = {sample.path.stem: sample for sample in new_samples}
        for sample in retained:
            matcher, neighbors = matchers.get(sample, (BoxMatcher([], False), []))
            _retain_frame(sample, new, by_name.get(sample.path.stem), matcher, neighbors)

        ReviewLog(new.directory).replace_steps([], transfer.steps)
        new_state = new.load_review_state()
        new_state.synchronize()
        for sample in retained:
            if sample.has_rgb_labels:  # Byte for byte, with the user's comments.
                new_path = new_state.samples[sample.path.stem].path
                shutil.copyfile(get_label_path(sample.path), get_label_path(new_path))
        user_frames = set(state.samples) - {sample.path.stem for sample in generated}
        return replace(_count_decisions(new_state, user_frames), retained_frame_count=len(retained))

    def _register_generated_paths(self, directory: Path, samples: Sequence[Sample]) -> None:
        for sample in samples:
            paths = [sample.path, get_details_path(sample.path)]
            paths += [get_label_path(sample.path)] if sample.has_rgb_labels else []
            self._generated_paths.update(path.relative_to(directory) for path in paths)
        config_path = directory / ULTRALYTICS_FILE
        if config_path.is_file() and config_path.read_bytes() == ULTRALYTICS_CONFIG.encode():
            self._generated_paths.add(Path(ULTRALYTICS_FILE))


def _is_retained(state: ReviewState, frame: str) -> bool:
    sample = state.samples[frame]
    return state.is_edited(frame) or (
        sample.has_rgb_labels and not has_generated_layout(get_label_path(sample.path), sample.size)
    )


def _select_recording(samples: Sequence[Sample], tag: str, tags: Sequence[str]) -> list[Sample]:
    longer_prefixes = tuple(f"{other}_" for other in tags if other.startswith(f"{tag}_"))
    return [
        sample
        for sample in samples
        if sample.path.stem.startswith(f"{tag}_")
        and not sample.path.stem.startswith(longer_prefixes)
    ]


def _pair_by_name(old: Sequence[Sample], new: Sequence[Sample]) -> list[tuple[Sample, Sample]]:
    by_name = {sample.path.stem: sample for sample in new}
    return [(sample, by_name[sample.path.stem]) for sample in old if sample.path.stem in by_name]


def _is_same_recording(pairs: Sequence[tuple[Sample, Sample]]) -> bool:
    """Detect another recording of the same name from the frames that both data sets have."""
    compared = pairs[:: len(pairs) // MAX_COMPARED_FRAME_COUNT + 1]
    return 2 * sum(_is_same_image(*pair) for pair in compared) >= len(compared)


def _is_same_image(first: Sample, second: Sample) -> bool:
    """Compare by correlation, which a change of normalization or polarity preserves."""
    first_thumbnail, second_thumbnail = (
        cv2.resize(sample.load_image(), _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        for sample in (first, second)
    )
    correlation = cv2.matchTemplate(first_thumbnail, second_thumbnail, cv2.TM_CCOEFF_NORMED)
    return bool(abs(correlation[0, 0]) >= MIN_IMAGE_CORRELATION)


def _retain_frame(
    old: Sample,
    dataset: Dataset,
    relabeled: Sample | None,
    matcher: BoxMatcher,
    neighbors: Sequence[Sample],
) -> None:
    """Write `old` into `dataset` with its old boxes, instead of `relabeled`.

    It takes the split, segment and track IDs of `neighbors`, the new frames of its recording, so
    that no segment is in both splits.
    """
    nearest = min(neighbors, key=lambda new: abs(new.stamp_s - old.stamp_s), default=None)
    if nearest and abs(nearest.stamp_s - old.stamp_s) > MAX_SEGMENT_DISTANCE_S:
        nearest = None
    nearest = relabeled if relabeled in neighbors else nearest
    track_ids = np.full(len(old.labels), -1)
    for row, box in matcher.match_boxes(old).items():
        if nearest and box.sample.segment_id == nearest.segment_id:
            track_ids[row] = box.sample.labels.ids[box.row]
    is_same_image = relabeled and relabeled.size == old.size and _is_same_image(old, relabeled)
    image = (relabeled if relabeled and is_same_image else old).load_image()
    if relabeled:
        dataset.remove(relabeled.path)
    dataset.add(
        old.path.stem,
        image,
        replace(old.labels, ids=track_ids),
        has_rgb_labels=old.has_rgb_labels,
        is_validation=(nearest or old).is_validation,
        segment_id=(nearest or old).segment_id,
        stamp_s=old.stamp_s,
    )


def _count_decisions(state: ReviewState, user_frames: set[str]) -> UpdateSummary:
    """`user_frames` are the images that the user added, which join the data set later."""
    existing = {(frame, box.box_id) for frame in state.samples for box in state.get_boxes(frame)}
    is_carried = [
        any((d.frame, d.box_id) in existing or d.frame in user_frames for d in step.decisions)
        for step in state.log.steps
        if not step.is_file_edit
    ]
    return UpdateSummary(sum(is_carried), len(is_carried) - sum(is_carried))
