"""The tracker: ByteTrack's life cycle in seconds, with re-identification."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections, Tracks
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking import association, reidentification
from rgbt_mpt.tracking.gallery import AppearanceModel
from rgbt_mpt.tracking.sensor_model import SensorModel
from rgbt_mpt.tracking.track_set import TrackSet, get_valid_mask
from rgbt_mpt.tracking.track_table import TrackState

MIN_SCORE = 0.1
"""Detections below this score are ignored."""
MAX_BLIND_S = 4.0
"""Time without images that does not count as lost time. A flat-field correction takes up to 3 s."""
SENSOR_CHANGE_DEVIATION_HEIGHTS = 0.15
CONFIRMATION_THRESHOLD = 1.3
CONFIRMATION_PER_DETECTION = 0.1
CONFIRMATION_PERIOD_S = 0.07
"""Detections further apart are less correlated, so each counts for more, up to three times."""
TENTATIVE_TIMEOUT_S = 0.25
BORDER_TIMEOUT_S = 0.3
"""A track that was leaving the field of view becomes dormant after this time."""
REIDENTIFICATION_INTERVAL_S = 0.09
OCCLUDED_IOA_THRESHOLD = 0.5
DROPOUT_S = 0.1
"""A missed track is reported for this long even if no other person occludes it."""
TARGET_PREDICTION_S = 0.9
"""The same for the followed person."""
TARGET_ABSENCE_S = 0.3
"""After this time, the followed person is accepted only by re-identification."""


class ByteTracker:
    def __init__(self, settings: TrackingSettings, first_id: int = 1) -> None:
        self.settings = settings
        self.next_track_id = first_id
        self.target_id = 0
        self.galleries = AppearanceModel()
        self._tracks = TrackSet()
        self.reset()

    def reset(self) -> None:
        """End all tracks. IDs are not reused, except that a followed person can be reacquired."""
        self._tracks.clear()
        self._time_s: float | None = None
        self._blind_s = 0.0
        self._is_motion_compensated = False
        self._reidentification_time_s = -np.inf
        self._reported = Tracks()
        self.sensor_name = ""

    @property
    def xyxy(self) -> Array:
        """The boxes of all tracks that are not dormant."""
        return self._tracks.xyxy

    @property
    def time_s(self) -> float:
        return self._time_s or 0.0

    @property
    def has_tentative_tracks(self) -> bool:
        """Whether a tentative track needs another detection pass."""
        return bool(self._tracks.table.has_state(TrackState.TENTATIVE).any())

    def set_target(self, track_id: int) -> None:
        """Retain the galleries of `track_id` and of everyone seen beside it; 0 releases them."""
        self.target_id = track_id
        for table in (self._tracks.table, self._tracks.dormant):
            table.is_retained[:] = (table.ids == track_id) & (track_id > 0)

    def transform_tracks(self, mapping: Callable[[Array], Array]) -> None:
        """Apply `mapping` (xyxy to xyxy) to all tracks, for camera motion or a new rig."""
        self._tracks.transform(mapping)
        self._is_motion_compensated = True

    def shift_clock(self, offset_s: float) -> None:
        """Add `offset_s` to all stored times, as when the thermal delay becomes known."""
        for table in (self._tracks.table, self._tracks.dormant):
            table.start_times_s[:] += offset_s
            table.last_update_times_s[:] += offset_s
        if self._time_s is not None:
            self._time_s += offset_s

    def coast_tracks(self, time_s: float) -> Tracks:
        """Advance the tracks to `time_s` while no camera has a usable image."""
        paused_s = max(0.0, min(self._advance_time(time_s), MAX_BLIND_S - self._blind_s))
        self._blind_s += paused_s
        tracks = self._tracks
        tracks.table.last_update_times_s[:] += paused_s
        tracks.retire(time_s - tracks.table.last_update_times_s > self.settings.max_lost_s)
        table = tracks.table
        table.states[table.has_state(TrackState.TRACKED)] = TrackState.LOST
        is_recent = time_s - table.last_update_times_s <= self.settings.predict_s
        self._reported = tracks.extrapolate(table.has_state(TrackState.LOST) & is_recent, time_s)
        return self._reported

    def predict_tracks(self, time_s: float) -> Tracks:
        """Extrapolate the last reported tracks to `time_s` without updating the filter state."""
        rows = np.isin(self._tracks.table.ids, self._reported.ids)
        tracks = self._tracks.extrapolate(rows, time_s, time_s - self.time_s)
        return replace(tracks, seen=np.zeros(len(tracks), bool))

    def update_galleries(self, time_s: float, detections: Detections, sensor: SensorModel) -> None:
        """Fill the galleries of a standby camera from its `detections`, in the reference frame."""
        is_tracked = self._tracks.table.has_state(TrackState.TRACKED)
        xyxy = self._tracks.extrapolate(is_tracked, time_s, time_s - self.time_s).xyxy
        detections = _filter_detections(detections, sensor)
        rows, columns = association.match_standby_detections(xyxy, detections, sensor.bounds)
        people = self._tracks.table.galleries[is_tracked][rows]
        self.galleries.add_samples(sensor.embedding_camera, time_s, people, detections[columns])

    def update(self, time_s: float, detections: Detections, sensor: SensorModel) -> Tracks:
        """Associate one frame's `detections`, in the reference frame, and return the tracks."""
        is_first_frame, tracks = self._time_s is None, self._tracks
        dt_s = self._advance_time(time_s)
        self._retire_expired_tracks(time_s, dt_s)
        self._blind_s = 0.0
        if sensor.name != self.sensor_name:
            tracks.filters.inflate_covariance(SENSOR_CHANGE_DEVIATION_HEIGHTS)
            self.sensor_name = sensor.name
        detections = _filter_detections(detections, sensor)

        rows, columns = self._associate(time_s, dt_s, detections, sensor)
        tracks.correct(time_s, rows, detections[columns], sensor.bounds)
        new = association.select_new_detections(detections, columns, sensor)
        rows = np.append(rows, tracks.start(time_s, new))
        matched = Detections.concatenate(detections[columns], new)
        people = tracks.table.galleries[rows]
        self.galleries.add_samples(sensor.embedding_camera, time_s, people, matched)

        confirmation = _compute_confirmation(matched.scores, sensor)
        confirmation[: len(columns)] *= min(max(dt_s / CONFIRMATION_PERIOD_S, 1), 3)
        self._update_states(rows, confirmation + is_first_frame * CONFIRMATION_THRESHOLD)
        self._reidentify_tracks(time_s, sensor)
        self._assign_ids()
        self._reported = tracks.extrapolate(self._select_reported_rows(time_s, sensor), time_s)
        return self._reported

    def _advance_time(self, time_s: float) -> float:
        if not np.isfinite(time_s):
            raise ValueError(f"time_s must be finite, got {time_s}")
        dt_s = 0.0 if self._time_s is None else time_s - self._time_s
        if not -MAX_BLIND_S <= dt_s <= MAX_BLIND_S + self.settings.max_lost_s:
            self.reset()
            dt_s = 0.0
        if self._time_s is None:  # tracks that survive a reset may be from another clock
            dormant = self._tracks.dormant
            dormant.start_times_s[:] = dormant.last_update_times_s[:] = time_s - MAX_BLIND_S
        self._time_s = time_s
        self._tracks.filters.predict(dt_s)
        self._tracks.expire_dormant(time_s - self.settings.gallery_timeout_s, self.target_id)
        return dt_s

    def _retire_expired_tracks(self, time_s: float, dt_s: float) -> None:
        table = self._tracks.table
        timeouts_s = np.where(table.is_at_border, BORDER_TIMEOUT_S, np.inf)
        timeouts_s[table.has_state(TrackState.TENTATIVE)] = TENTATIVE_TIMEOUT_S
        # A track survives one frame period, even if that is longer than its timeout.
        timeouts_s = np.minimum(timeouts_s, self.settings.max_lost_s).clip(min(dt_s, 1) * 1.01)
        self._tracks.retire(time_s - table.last_update_times_s > timeouts_s)

    def _associate(
        self, time_s: float, dt_s: float, detections: Detections, sensor: SensorModel
    ) -> tuple[Array, Array]:
        table, filters = self._tracks.table, self._tracks.filters
        lost_s = np.maximum(time_s - dt_s - table.last_update_times_s, 0)
        appearance = self.galleries.compare_embeddings(
            sensor.embedding_camera, table.galleries, detections.embeddings
        )
        weights = association.compute_weights(table, lost_s, detections.scores, appearance)
        if self.target_id:
            is_absent_target = (table.ids == self.target_id) & (lost_s > TARGET_ABSENCE_S)
            is_absent_target &= (
                self.galleries.get_sample_counts(sensor.embedding_camera, table.galleries)
                >= reidentification.MIN_SAMPLE_COUNT
            )
            weights[is_absent_target] = 0

        def match() -> tuple[Array, Array]:
            similarity = association.compute_box_similarity(filters, detections.xyxy, sensor.bounds)
            return association.match_detections(similarity * weights, detections.scores, sensor)

        rows, columns = match()
        is_motion_compensated, self._is_motion_compensated = self._is_motion_compensated, False
        if is_motion_compensated:
            return rows, columns
        is_reliable = table.has_state(TrackState.TRACKED)[rows]
        is_reliable &= detections.scores[columns] >= sensor.start_score
        centers = boxes.get_box_centers(detections.xyxy[columns[is_reliable]])
        has_moved = filters.apply_shared_motion(rows[is_reliable], centers, dt_s)
        return match() if has_moved else (rows, columns)

    def _update_states(self, matched_rows: Array, confirmation: Array) -> None:
        table = self._tracks.table
        table.confirmation_scores[matched_rows] += confirmation
        is_confirmed = (table.ids > 0) | (table.confirmation_scores >= CONFIRMATION_THRESHOLD)
        table.states[table.ids > 0] = TrackState.LOST
        table.states[matched_rows[is_confirmed[matched_rows]]] = TrackState.TRACKED

    def _reidentify_tracks(self, time_s: float, sensor: SensorModel) -> None:
        table = self._tracks.table
        needs_id = table.has_state(TrackState.TRACKED) & (table.ids == 0)
        elapsed_s = abs(time_s - self._reidentification_time_s)
        if needs_id.any() or elapsed_s >= REIDENTIFICATION_INTERVAL_S:
            self._reidentification_time_s = time_s
            reidentification.reidentify_tracks(
                self._tracks, self.galleries, sensor.embedding_camera, time_s, self.target_id
            )

    def _assign_ids(self) -> None:
        table = self._tracks.table
        is_tracked = table.has_state(TrackState.TRACKED)
        rows = np.flatnonzero(is_tracked & (table.ids == 0))
        table.ids[rows] = self.next_track_id + np.arange(len(rows))
        self.next_track_id += len(rows)
        if self.target_id in table.ids[is_tracked]:
            table.is_retained[is_tracked] = True

    def _select_reported_rows(self, time_s: float, sensor: SensorModel) -> Array:
        """Return the tracked rows, and lost rows that are briefly missed or behind a person."""
        table, xyxy = self._tracks.table, self.xyxy
        lost_s = time_s - table.last_update_times_s
        is_reported = table.has_state(TrackState.TRACKED)
        is_lost = table.has_state(TrackState.LOST)
        is_missed = is_lost & (lost_s <= table.tracked_durations_s.clip(0, self.settings.predict_s))
        if is_missed.any():
            ioa = boxes.compute_ioa(xyxy[is_missed], xyxy[lost_s <= 0]).sum(axis=1)
            is_present = (ioa >= OCCLUDED_IOA_THRESHOLD) | (lost_s[is_missed] <= DROPOUT_S)
            if sensor.bounds is not None:
                is_truncated = boxes.find_truncated_edges(xyxy[is_missed], sensor.bounds)
                is_present &= ~is_truncated[:, ::2].any(axis=1)
            is_reported[is_missed] = is_present
        is_target = is_lost & (table.ids == self.target_id)
        return np.asarray(is_reported | (is_target & (lost_s < TARGET_PREDICTION_S)))


def _filter_detections(detections: Detections, sensor: SensorModel) -> Detections:
    is_usable = detections.scores >= min(MIN_SCORE, sensor.start_score)
    detections = detections[is_usable & get_valid_mask(detections.xyxy)]
    is_finite = np.isfinite(detections.embeddings).all(axis=1, keepdims=True)
    embeddings = np.where(is_finite, detections.embeddings, 0)
    return replace(detections, scores=np.minimum(detections.scores, 1.0), embeddings=embeddings)


def _compute_confirmation(scores: Array, sensor: SensorModel) -> Array:
    """Return each detection's contribution: small at `start_score`, and negative far below it."""
    margin = (scores - sensor.start_score) / (1 - sensor.start_score)
    return np.asarray(CONFIRMATION_PER_DETECTION + margin * np.abs(margin))
