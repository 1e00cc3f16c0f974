"""All tracks: their table, their Kalman filters, and the dormant tracks that have no filter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry import boxes
from rgbt_mpt.geometry.boxes import Detections, Tracks
from rgbt_mpt.tracking.gallery import merge_galleries
from rgbt_mpt.tracking.kalman import BoxFilters
from rgbt_mpt.tracking.track_table import TrackState, TrackTable

MAX_COORDINATE = 1e6
LOW_SCORE_NOISE = 4.0
"""The measurement noise of a detection grows by this factor times (1 - score)."""
MAX_FRAME_PERIOD_S = 0.35
VELOCITY_TIME_CONSTANT_S = 1.0
MAX_DORMANT_COUNT = 100


def get_valid_mask(xyxy: Array) -> Array:
    """Return False for boxes that are NaN, infinite, empty or inverted."""
    is_bounded = (np.abs(xyxy) < MAX_COORDINATE).all(axis=1)
    return np.asarray(is_bounded & (xyxy[:, 2:] > xyxy[:, :2] + 1e-3).all(axis=1))


class TrackSet:
    """Row i of `table` belongs to row i of `filters`."""

    def __init__(self) -> None:
        self.table = TrackTable()
        self.filters = BoxFilters()
        self.dormant = TrackTable()

    @property
    def xyxy(self) -> Array:
        return boxes.cxcywh_to_xyxy(self.filters.cxcywh)

    def clear(self) -> None:
        """Remove all tracks. Retained ones stay dormant, with an unknown box."""
        self.retire(self.table.is_retained)
        self.table, self.filters = TrackTable(), BoxFilters()
        self.dormant = self.dormant[self.dormant.is_retained]
        self.dormant.last_xyxy[:] = np.nan

    def start(self, time_s: float, detections: Detections) -> Array:
        """Add a tentative track for each detection, and return their rows."""
        rows = len(self.table) + np.arange(len(detections))
        if len(rows):
            tentative = TrackTable.create_tentative(time_s, detections)
            self.table = TrackTable.concatenate(self.table, tentative)
            self.filters.add_boxes(boxes.xyxy_to_cxcywh(detections.xyxy))
        return rows

    def correct(
        self, time_s: float, rows: Array, matched: Detections, bounds: Array | None
    ) -> None:
        """Update `rows` with their `matched` detections; `bounds` is the field of view."""
        table, filters = self.table, self.filters
        noise_factors = 1 + LOW_SCORE_NOISE * (1 - matched.scores[:, None])
        filters.correct(rows, boxes.xyxy_to_cxcywh(matched.xyxy), noise_factors)
        elapsed_s = np.clip(time_s - table.last_update_times_s[rows], 0, MAX_FRAME_PERIOD_S)
        table.tracked_durations_s[rows] += elapsed_s
        table.last_update_times_s[rows] = np.maximum(table.last_update_times_s[rows], time_s)
        table.scores[rows] = matched.scores

        cxcywh = filters.cxcywh[rows]
        table.last_xyxy[rows] = boxes.cxcywh_to_xyxy(cxcywh)
        window_s = np.clip(table.tracked_durations_s[rows], 1e-3, VELOCITY_TIME_CONSTANT_S)
        change = filters.velocities[rows, :2] / cxcywh[:, 3:] - table.mean_velocities[rows]
        table.mean_velocities[rows] += (elapsed_s / window_s)[:, None] * change
        if bounds is not None:
            left, _, right, _ = boxes.find_truncated_edges(matched.xyxy, bounds).T
            table.is_at_border[rows] = np.where(table.mean_velocities[rows, 0] < 0, left, right)

    def transform(self, mapping: Callable[[Array], Array]) -> None:
        """Apply `mapping` (xyxy to xyxy) to all boxes, and retire tracks that it invalidates."""
        count = len(self.table)
        xyxy = np.concatenate([self.xyxy, self.table.last_xyxy, self.dormant.last_xyxy])
        is_known = np.isfinite(xyxy[:, 0])
        xyxy[is_known] = mapping(xyxy[is_known])
        is_valid = get_valid_mask(xyxy)
        xyxy[~is_valid] = np.nan
        self.table.last_xyxy[:] = xyxy[count : 2 * count]
        self.dormant.last_xyxy[:] = xyxy[2 * count :]
        self.retire(~is_valid[:count])
        self.filters.replace_boxes(boxes.xyxy_to_cxcywh(xyxy[:count][is_valid[:count]]))

    def retire(self, mask: Array) -> None:
        """Remove the rows of `mask`. Those with an ID and a gallery become dormant."""
        if mask.any():
            retired = self.table[mask & (self.table.ids > 0) & self.table.galleries.astype(bool)]
            retired.states[:] = TrackState.DORMANT
            self.dormant = TrackTable.concatenate(self.dormant, retired)
            self._keep_rows(~mask)

    def expire_dormant(self, oldest_time_s: float, target_id: int) -> None:
        """Delete dormant tracks last updated before `oldest_time_s`, unless they are retained."""
        dormant = self.dormant
        keep = (dormant.last_update_times_s >= oldest_time_s) | dormant.is_retained
        keep[:-MAX_DORMANT_COUNT] = dormant.ids[:-MAX_DORMANT_COUNT] == target_id
        if not keep.all():
            self.dormant = dormant[keep]

    def get_absent(self, time_s: float) -> TrackTable:
        """Return a copy of the lost and the dormant tracks."""
        is_lost = self.table.has_state(TrackState.LOST)
        lost = self.table[is_lost]
        # The filter of a lost track includes camera motion that was shared with other tracks.
        last = boxes.xyxy_to_cxcywh(lost.last_xyxy)
        travel = (self.filters.cxcywh[is_lost, :2] - last[:, :2]) / last[:, 3:]
        lost_s = np.maximum(time_s - lost.last_update_times_s, 1e-3)[:, None]
        return TrackTable.concatenate(replace(lost, mean_velocities=travel / lost_s), self.dormant)

    def merge(self, rows: Array, absent: TrackTable) -> None:
        """Let each of `rows` continue the corresponding row of `absent`, which is removed."""
        table = self.table
        is_replaced = np.isin(table.ids, absent.ids)
        for target, source in zip(absent.galleries, table.galleries[rows], strict=True):
            merge_galleries(target, source)
        table.ids[rows] = absent.ids
        table.galleries[rows] = absent.galleries
        table.start_times_s[rows] = absent.start_times_s
        table.tracked_durations_s[rows] += absent.tracked_durations_s
        table.is_retained[rows] |= absent.is_retained
        self.dormant = self.dormant[~np.isin(self.dormant.ids, absent.ids)]
        self._keep_rows(~is_replaced)

    def extrapolate(self, rows: Array, time_s: float, dt_s: float = 0.0) -> Tracks:
        """Return `rows` at `time_s`, which is `dt_s` after the time of the filters."""
        table, filters = self.table, self.filters
        return Tracks(
            ids=table.ids[rows],
            xyxy=boxes.cxcywh_to_xyxy(filters.cxcywh[rows] + filters.velocities[rows] * dt_s),
            scores=table.scores[rows],
            ages_s=np.maximum(time_s - table.start_times_s[rows], 0),
            seen=table.has_state(TrackState.TRACKED)[rows],
            missed=table.has_state(TrackState.LOST)[rows],
        )

    def _keep_rows(self, mask: Array) -> None:
        self.table = self.table[mask]
        self.filters.keep_rows(mask)
