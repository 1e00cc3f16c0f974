"""Correspondence between the boxes of two labelings of one recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import LABEL_SCORE

SAME_FRAME_IOU_THRESHOLD = 0.5
MOTION_IOU_THRESHOLD = 0.3
"""For boxes of different frames, between which the person may have moved."""
MAX_EXTRAPOLATION_S = 0.25
MAX_MOVING_GAP_S = 1.0
STATIC_IOU_THRESHOLD = 0.7
MAX_STATIC_GAP_S = 10.0
"""Tracks end with their segment. They are linked over a longer gap if the box did not move."""


@dataclass(frozen=True)
class BoxReference:
    sample: Sample
    row: int

    @property
    def xyxy(self) -> Array:
        return self.sample.labels.xyxy[self.row]

    @property
    def is_positive(self) -> bool:
        return bool(self.sample.labels.scores[self.row] >= LABEL_SCORE)


Track = list[BoxReference]


def group_tracks(samples: Sequence[Sample]) -> list[Track]:
    """Return the tracks of `samples` in the order of their start, without untracked boxes."""
    tracks: dict[tuple[str, int], Track] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.stamp_s):
        for row in np.flatnonzero(sample.labels.ids > 0).tolist():
            tracks[sample.segment_id, sample.labels.ids[row]].append(BoxReference(sample, row))
    return list(tracks.values())


def link_tracks(tracks: Sequence[Track]) -> list[Track]:
    """Concatenate the `tracks` that continue each other in different segments."""
    chains: list[Track] = []
    open_chains: list[Track] = []
    for track in tracks:
        start = track[0]
        open_chains = [
            chain
            for chain in open_chains
            if start.sample.stamp_s - chain[-1].sample.stamp_s <= MAX_STATIC_GAP_S
        ]
        scores = [_score_link(chain[-1], start) for chain in open_chains]
        if any(scores):
            open_chains[int(np.argmax(scores))].extend(track)
        else:
            chains.append(list(track))
            open_chains.append(chains[-1])
    return chains


def _score_link(end: BoxReference, start: BoxReference) -> float:
    gap_s = start.sample.stamp_s - end.sample.stamp_s
    if gap_s <= 0 or start.sample.segment_id == end.sample.segment_id:
        return 0.0
    iou = float(boxes.compute_iou(end.xyxy[None], start.xyxy[None])[0, 0])
    threshold = MOTION_IOU_THRESHOLD if gap_s <= MAX_MOVING_GAP_S else STATIC_IOU_THRESHOLD
    return iou if iou >= threshold else 0.0


class BoxMatcher:
    """Finds the boxes of `samples` that show the same objects as those of another labeling."""

    def __init__(self, samples: Sequence[Sample], is_synchronized: bool) -> None:
        """`is_synchronized` is False if the labelings' timestamps are not comparable."""
        self._samples = {sample.path.stem: sample for sample in samples}
        self._tracks = group_tracks(samples) if is_synchronized else []
        self._starts_s = np.array([track[0].sample.stamp_s for track in self._tracks])
        self._ends_s = np.array([track[-1].sample.stamp_s for track in self._tracks])

    def match_boxes(self, query: Sample) -> dict[int, BoxReference]:
        """Map rows of `query` one-to-one to boxes of the same frame, or else of nearby frames."""
        if sample := self._samples.get(query.path.stem):
            references = [BoxReference(sample, row) for row in range(len(sample.labels))]
            candidates = [(box, box.xyxy) for box in references]
        else:
            is_active = (self._starts_s - MAX_EXTRAPOLATION_S <= query.stamp_s) & (
                query.stamp_s <= self._ends_s + MAX_EXTRAPOLATION_S
            )
            candidates = [
                _interpolate_track(self._tracks[index], query.stamp_s)
                for index in np.flatnonzero(is_active)
            ]
        scaled_xyxy = [
            xyxy * np.tile(np.divide(query.size, box.sample.size), 2) for box, xyxy in candidates
        ]
        iou = boxes.compute_iou(query.labels.xyxy, np.reshape(scaled_xyxy, (-1, 4)))
        threshold = SAME_FRAME_IOU_THRESHOLD if sample else MOTION_IOU_THRESHOLD
        return {
            int(row): candidates[column][0]
            for row, column in zip(*boxes.solve_assignment(iou, threshold), strict=True)
        }


def _interpolate_track(track: Track, stamp_s: float) -> tuple[BoxReference, Array]:
    """Return the box of `track` nearest to `stamp_s`, and the track's xyxy at that time."""
    stamps_s = np.array([box.sample.stamp_s for box in track])
    columns = np.array([box.xyxy for box in track]).T
    xyxy = np.array([np.interp(stamp_s, stamps_s, column) for column in columns])
    return track[int(np.abs(stamps_s - stamp_s).argmin())], xyxy
