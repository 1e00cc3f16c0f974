"""Frame-to-frame association of tracks with detections, in ByteTrack's two stages."""

from __future__ import annotations

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.tracking.kalman import BoxFilters
from rgbt_mpt.tracking.sensor_model import SensorModel
from rgbt_mpt.tracking.track_table import TrackTable

BUFFER_DEVIATIONS = 0.4
MAX_BUFFER_HEIGHTS = 0.25
HEIGHT_EXPONENT = 2.0
MIN_SIMILARITY = 0.2
LOW_SCORE_FACTOR = 0.45
SCORE_PENALTY = 0.25
SCORE_CHANGE_PENALTY = 0.1
NEUTRAL_APPEARANCE = 0.3
APPEARANCE_EXPONENT = 2.0
APPEARANCE_EXPONENT_PER_S = 2.0
DUPLICATE_IOU_THRESHOLD = 0.45
CROWDED_IOA_THRESHOLD = 0.3
STANDBY_IOU_THRESHOLD = 0.4


def match_detections(similarity: Array, scores: Array, sensor: SensorModel) -> tuple[Array, Array]:
    """Match high-score detections first, then the rest. Return (track, detection) indices."""
    is_high_score = scores >= sensor.high_score_threshold
    rows, columns = boxes.solve_assignment(similarity * is_high_score, MIN_SIMILARITY)
    remaining = similarity * np.where(
        scores >= sensor.start_score, ~is_high_score, LOW_SCORE_FACTOR
    )
    remaining[rows] = 0
    second_rows, second_columns = boxes.solve_assignment(remaining, MIN_SIMILARITY)
    return np.concatenate([rows, second_rows]), np.concatenate([columns, second_columns])


def match_standby_detections(
    track_xyxy: Array, detections: Detections, bounds: Array | None
) -> tuple[Array, Array]:
    """Return (track, detection) indices, without detections that overlap more than one track."""
    if bounds is not None:
        track_xyxy = boxes.clip_boxes(track_xyxy, bounds)
    iou = boxes.compute_iou(track_xyxy, detections.xyxy)
    is_match = iou > STANDBY_IOU_THRESHOLD
    is_match &= is_match.sum(axis=0) == 1
    return boxes.solve_assignment(is_match * iou * detections.scores, 0)


def compute_box_similarity(filters: BoxFilters, xyxy: Array, bounds: Array | None) -> Array:
    """Return tracks x detections IoU, with both boxes buffered by the track's uncertainty."""
    predicted = boxes.cxcywh_to_xyxy(filters.cxcywh)
    is_in_view: Array | float = 1.0
    if bounds is not None:
        # A detection covers only the part of a person that is inside the field of view.
        is_in_view = boxes.compute_visible_fraction(predicted, bounds)[:, None] > 0.1
        predicted, xyxy = boxes.clip_boxes(predicted, bounds), boxes.clip_boxes(xyxy, bounds)
    buffers = np.minimum(
        BUFFER_DEVIATIONS * np.sqrt(filters.variances[:, :2]),
        MAX_BUFFER_HEIGHTS * filters.cxcywh[:, 3:],
    )
    intersection, track_area, detection_area = 1.0, 1.0, 1.0
    for axis in (0, 1):
        padding = 2 * buffers[:, axis, None] + 1e-6
        start, end = predicted[:, axis, None], predicted[:, axis + 2, None]
        span = np.minimum(end, xyxy[:, axis + 2]) - np.maximum(start, xyxy[:, axis])
        track_length = end - start + padding
        detection_length = xyxy[:, axis + 2] - xyxy[:, axis] + padding
        overlap = np.maximum(span + padding, 0)
        intersection = intersection * overlap
        track_area, detection_area = track_area * track_length, detection_area * detection_length
    # The vertical extent separates near from far people where they cross.
    height_iou = overlap / (track_length + detection_length - overlap)
    iou = intersection / (track_area + detection_area - intersection)
    return np.asarray(iou * height_iou**HEIGHT_EXPONENT * is_in_view)


def compute_weights(table: TrackTable, lost_s: Array, scores: Array, appearance: Array) -> Array:
    """Return tracks x detections factors for the box similarity.

    `appearance` is the similarity of each track's gallery to each embedding, or NaN. It counts
    more the longer a track has been lost (`lost_s`), because its box is then less reliable.
    """
    score_changes = np.abs(table.scores[:, None] - scores)
    penalties = SCORE_PENALTY * (1 - scores) + SCORE_CHANGE_PENALTY * score_changes
    evidence = np.minimum(np.nan_to_num(appearance - NEUTRAL_APPEARANCE), NEUTRAL_APPEARANCE)
    exponents = APPEARANCE_EXPONENT + APPEARANCE_EXPONENT_PER_S * np.minimum(lost_s, 0.5)
    return np.asarray((1 - penalties) * np.exp(exponents[:, None] * evidence))


def select_new_detections(
    detections: Detections, matched_indices: Array, sensor: SensorModel
) -> Detections:
    """Return the unmatched detections that start tentative tracks."""
    is_new = detections.scores >= sensor.start_score
    is_new[matched_indices] = False
    new = detections[is_new]
    if len(new) and len(matched_indices):
        # In a crowd, a medium-score box is more often a body part or two people than a person.
        matched_xyxy = detections.xyxy[matched_indices]
        is_isolated = boxes.compute_ioa(new.xyxy, matched_xyxy).max(axis=1) < CROWDED_IOA_THRESHOLD
        is_distinct = (
            boxes.compute_iou(new.xyxy, matched_xyxy).max(axis=1) < DUPLICATE_IOU_THRESHOLD
        )
        new = new[is_isolated | (is_distinct & (new.scores >= sensor.high_score_threshold))]
    return boxes.apply_nms(new, 1 - DUPLICATE_IOU_THRESHOLD / 2) if len(new) > 1 else new
