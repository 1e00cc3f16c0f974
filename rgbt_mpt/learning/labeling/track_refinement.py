"""Refinement of a burst's detections by bidirectional tracking."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.tracking.bidirectional import track_bidirectionally

MIN_TRACK_LENGTH = 3
UNTRACKED_SCORE_WEIGHT = 0.5
MAX_INTERPOLATION_S = 0.5
INTERPOLATED_SCORE = 0.25


def refine_labels_by_track(
    times_s: Sequence[float],
    frames: Sequence[Detections],
    origin: str,
    target_times_s: Sequence[float],
    first_id: int,
) -> list[Labels]:
    """Return each frame's labels, with track IDs from `first_id` and boxes at `target_times_s`.

    Low scores rise toward the mean of their track, and short gaps become ignore regions.
    """
    times = np.array(times_s)
    ids = track_bidirectionally(times, frames)
    frame_indices = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    detections = Detections.concatenate(*frames)
    track_lengths = np.bincount(ids, minlength=1)
    ids[track_lengths[ids] < min(MIN_TRACK_LENGTH, len(frames))] = 0
    scores = detections.scores * np.where(ids > 0, 1, UNTRACKED_SCORE_WEIGHT)
    xyxy = detections.xyxy.copy()
    interpolated: list[list[Labels]] = [[] for _ in frames]
    for track_id in np.unique(ids[ids > 0]):
        rows = np.flatnonzero(ids == track_id)
        track_frames = frame_indices[rows]
        track_times, track_xyxy = times[track_frames], detections.xyxy[rows]
        scores[rows] = np.maximum(scores[rows], (scores[rows] + scores[rows].mean()) / 2)
        if len(rows) > 1:
            offsets_s = np.take(target_times_s, track_frames) - track_times
            xyxy[rows] += np.gradient(track_xyxy, track_times, axis=0) * offsets_s[:, None]
        for start, end in zip(track_frames, track_frames[1:], strict=False):
            if times[end] - times[start] > MAX_INTERPOLATION_S:
                continue
            for index in range(start + 1, end):
                box = [np.interp(target_times_s[index], track_times, edge) for edge in track_xyxy.T]
                gap = Detections(xyxy=np.array([box]), scores=np.array([INTERPOLATED_SCORE]))
                interpolated[index].append(
                    Labels.from_detections(gap, origin, np.array([track_id]))
                )
    labels = Labels.from_detections(replace(detections, xyxy=xyxy, scores=scores), origin, ids)
    labels_by_frame = [
        Labels.concatenate(labels[frame_indices == index], *gaps)
        for index, gaps in enumerate(interpolated)
    ]
    return [
        replace(entry, ids=np.where(entry.ids > 0, entry.ids - 1 + first_id, -1))
        for entry in labels_by_frame
    ]
