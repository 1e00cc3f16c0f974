"""Scores of tracks against ground truth, by the MOTChallenge protocol."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.evaluation.tracking_metrics import (
    HOTA_IOU_THRESHOLDS,
    FrameOverlaps,
    OverlapGraph,
    count_clear_matches,
    match_boxes,
)
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.boxes import compute_iou
from rgbt_mpt.sources.mot import BoxTable

PERSON_CLASSES = (1, -1)
DISTRACTOR_CLASSES = (2, 7, 8, 12)
"""MOT17's riders, static people, distractors and reflections. Tracks on them are ignored."""


@dataclass(frozen=True)
class Scores:
    """HOTA, MOTA and IDF1 are percentages; the other fields are counts."""

    HOTA: float
    MOTA: float
    IDF1: float
    IDSW: int
    TP: int
    FP: int
    FN: int

    def __str__(self) -> str:
        return "  ".join(f"{name} {round(value, 1)}" for name, value in vars(self).items())


def evaluate_sequences(sequences: Iterable[tuple[BoxTable, BoxTable]]) -> Scores:
    """Return the combined scores of (tracks, ground truth) pairs."""
    clear_counts, hota_sums = np.zeros(2, int), np.zeros((2, len(HOTA_IOU_THRESHOLDS)))
    ground_truth_count = track_box_count = identity_match_count = 0
    for tracks, ground_truth in sequences:
        frames = list(_compute_overlaps(tracks, ground_truth))
        ground_truth_count += sum(len(frame.ground_truth_ids) for frame in frames)
        track_box_count += sum(len(frame.track_ids) for frame in frames)
        clear_counts += count_clear_matches(frames)
        graph = OverlapGraph(frames)
        hota_sums += graph.compute_hota_sums()
        identity_match_count += graph.count_identity_matches()
    match_count, switch_count = clear_counts.tolist()
    false_positive_count, box_count = (
        track_box_count - match_count,
        track_box_count + ground_truth_count,
    )
    # HOTA is sqrt(DetA * AssA), in which the number of true positives cancels.
    hota = np.sqrt(hota_sums[1] / (box_count - hota_sums[0]))
    return Scores(
        HOTA=100 * float(hota.mean()),
        MOTA=100 * (match_count - false_positive_count - switch_count) / ground_truth_count,
        IDF1=100 * 2 * identity_match_count / box_count,
        IDSW=switch_count,
        TP=match_count,
        FP=false_positive_count,
        FN=ground_truth_count - match_count,
    )


def _compute_overlaps(tracks: BoxTable, ground_truth: BoxTable) -> Iterator[FrameOverlaps]:
    """Yield each frame, without the distractors and the track boxes that match them."""
    is_person = (ground_truth.scores != 0) & np.isin(ground_truth.classes, PERSON_CLASSES)
    is_distractor = np.isin(ground_truth.classes, DISTRACTOR_CLASSES)
    if not is_person.any():
        raise BadInputError(f"{ground_truth.path} has no ground truth boxes of people")
    for table in (tracks, ground_truth):
        _validate_table(table)
    frame_numbers = np.union1d(tracks.frames, ground_truth.frames)
    for track_rows, ground_truth_rows in zip(
        _split_rows(tracks, frame_numbers), _split_rows(ground_truth, frame_numbers), strict=True
    ):
        ious = compute_iou(ground_truth.xyxy[ground_truth_rows], tracks.xyxy[track_rows])
        rows, columns = match_boxes(ious)
        track_mask, person_mask = np.ones(ious.shape[1], bool), is_person[ground_truth_rows]
        track_mask[columns[is_distractor[ground_truth_rows][rows]]] = False
        yield FrameOverlaps(
            ground_truth.ids[ground_truth_rows][person_mask],
            tracks.ids[track_rows][track_mask],
            ious[person_mask][:, track_mask],
        )


def _split_rows(table: BoxTable, frame_numbers: Array) -> Iterator[slice]:
    starts, stops = (table.frames.searchsorted(frame_numbers + offset) for offset in (0, 1))
    return map(slice, starts, stops)


def _validate_table(table: BoxTable) -> None:
    is_invalid = ~np.isfinite(table.xyxy).all(axis=1)
    if is_invalid.any():
        frame_number = table.frames[is_invalid][0]
        raise BadInputError(f"{table.path}: a box in frame {frame_number} is not finite")
    pairs, counts = np.unique(np.stack([table.frames, table.ids], 1), axis=0, return_counts=True)
    if (counts > 1).any():
        frame_number, track_id = pairs[counts > 1][0]
        raise BadInputError(
            f"{table.path}: frame {frame_number} has the ID {track_id} more than once"
        )
