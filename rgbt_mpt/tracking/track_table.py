"""The tracker's per-track state, except for the Kalman filters."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.columns import Columns


class TrackState(IntEnum):
    TENTATIVE = 0
    """Not confirmed yet: it has no ID and is not reported."""
    TRACKED = 1
    """Confirmed, and matched in the last detection pass."""
    LOST = 2
    """Confirmed, and not matched in the last detection pass."""
    DORMANT = 3
    """Lost for longer than `max_lost_s`, or out of view: only appearance can re-identify it."""


@dataclass(frozen=True, eq=False)
class TrackTable(Columns):
    """One track in each row. The columns are updated in place."""

    ids: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """0 for a tentative track."""
    states: Array = field(default_factory=lambda: np.zeros(0, np.int8))
    start_times_s: Array = field(default_factory=lambda: np.zeros(0))
    last_update_times_s: Array = field(default_factory=lambda: np.zeros(0))
    tracked_durations_s: Array = field(default_factory=lambda: np.zeros(0))
    scores: Array = field(default_factory=lambda: np.zeros(0))
    """The score of the last matched detection."""
    confirmation_scores: Array = field(default_factory=lambda: np.zeros(0))
    last_xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))
    """The box at the last update, moved with the camera since. NaN if it is unknown."""
    mean_velocities: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Box heights per second, smoothed: a box slows down as an occluder truncates it."""
    is_at_border: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Whether the last box was leaving the field of view."""
    is_retained: Array = field(default_factory=lambda: np.zeros(0, bool))
    """True for the followed person and those seen beside them, whose galleries do not expire."""
    galleries: Array = field(default_factory=lambda: np.zeros(0, object))
    """A `PersonGalleries` for each track."""

    @classmethod
    def create_tentative(cls, time_s: float, detections: Detections) -> TrackTable:
        count = len(detections)
        return cls(
            ids=np.zeros(count, np.int64),
            states=np.full(count, TrackState.TENTATIVE, np.int8),
            start_times_s=np.full(count, float(time_s)),
            last_update_times_s=np.full(count, float(time_s)),
            tracked_durations_s=np.zeros(count),
            scores=detections.scores.astype(float),
            confirmation_scores=np.zeros(count),
            last_xyxy=detections.xyxy.astype(float),
            mean_velocities=np.zeros((count, 2)),
            is_at_border=np.zeros(count, bool),
            is_retained=np.zeros(count, bool),
            galleries=np.array([{} for _ in range(count)], object),
        )

    def has_state(self, state: TrackState) -> Array:
        return np.asarray(self.states == state.value)
