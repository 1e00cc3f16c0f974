"""The state of the one person who is followed."""

from __future__ import annotations

from enum import Enum

from rgbt_mpt.geometry.boxes import Tracks
from rgbt_mpt.tracking.bytetrack import TARGET_PREDICTION_S, ByteTracker


class TargetState(str, Enum):
    """The values are those of the `FollowState` message."""

    IDLE = "idle"
    SEEN = "seen"
    PREDICTED = "predicted"
    LOST = "lost"


class TargetSelector:
    """Follows one track ID. The tracker retains that person's gallery, and restores the ID."""

    def __init__(self, tracker: ByteTracker) -> None:
        self._tracker = tracker
        self._tracks = Tracks()
        self._time_s = 0.0
        self._seen_time_s = 0.0
        self.state = TargetState.IDLE

    @property
    def target_id(self) -> int:
        return self._tracker.target_id

    def select_target(self, track_id: int) -> bool:
        """Follow `track_id`, or stop for 0. Return False if it is not in the last tracks."""
        if track_id and track_id not in self._tracks.ids:
            return False
        if track_id != self.target_id:
            self._tracker.set_target(track_id)
            self._seen_time_s = self._time_s
            self.update(self._time_s, self._tracks)
        return True

    def update(self, time_s: float, tracks: Tracks) -> int | None:
        """Update `state`, and return the target's row in `tracks` unless it is idle or lost."""
        self._time_s, self._tracks = time_s, tracks
        if self.target_id not in tracks.ids:
            self.state = TargetState.LOST if self.target_id else TargetState.IDLE
            return None
        row: int = tracks.ids.tolist().index(self.target_id)
        if tracks.seen[row]:
            self._seen_time_s = time_s
        # While no camera delivers images, the tracker coasts for longer than a robot may follow.
        if abs(time_s - self._seen_time_s) >= TARGET_PREDICTION_S:
            self.state = TargetState.LOST
            return None
        self.state = TargetState.PREDICTED if tracks.missed[row] else TargetState.SEEN
        return row
