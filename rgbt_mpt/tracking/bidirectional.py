"""Tracking forward and backward in time, for recorded frames."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel

START_SCORE = 0.3
MATCH_IOU_THRESHOLD = 0.4


def track_bidirectionally(times_s: Array, frames: Sequence[Detections]) -> Array:
    """Return a track ID, or 0, for each detection of `frames`, concatenated in order.

    The backward pass extends a track to the low-score detections before its confirmation.
    """
    ids = np.concatenate(_assign_track_ids(times_s, frames))
    backward_ids = np.concatenate(_assign_track_ids(-times_s[::-1], frames[::-1])[::-1])
    frame_indices = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    for backward_id in np.unique(backward_ids[backward_ids > 0]):
        rows = backward_ids == backward_id
        votes = Counter(ids[rows & (ids > 0)].tolist()).most_common(1)
        track_id = votes[0][0] if votes else ids.max() + 1
        ids[rows & (ids == 0) & ~np.isin(frame_indices, frame_indices[ids == track_id])] = track_id
    return ids


def _assign_track_ids(times_s: Array, frames: Sequence[Detections]) -> list[Array]:
    tracker = ByteTracker(TrackingSettings(predict_s=0))
    sensor = SensorModel("teacher", START_SCORE)
    ids_by_frame = []
    for time_s, detections in zip(times_s, frames, strict=True):
        tracks = tracker.update(time_s, detections, sensor)
        iou = boxes.compute_iou(tracks.xyxy, detections.xyxy)
        rows, columns = boxes.solve_assignment(iou, MATCH_IOU_THRESHOLD)
        ids = np.zeros(len(detections), int)
        ids[columns] = tracks.ids[rows]
        ids_by_frame.append(ids)
    return ids_by_frame
