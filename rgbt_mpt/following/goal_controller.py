"""When to send and when to cancel the navigation goal. Times are seconds on a steady clock."""

from __future__ import annotations

from enum import Enum, auto
from math import inf

POSE_TIMEOUT_S = 1.0
SERVER_TIMEOUT_S = 5.0
"""Both Nav2 actions send feedback on every cycle. The following server can pause for 2 s."""
RETRY_DELAY_S = 1.0
CANCEL_REPEAT_S = 0.5


class GoalState(Enum):
    NONE = auto()
    PENDING = auto()
    """Sent, and not yet accepted."""
    ACTIVE = auto()
    CANCELING = auto()


class GoalOutcome(Enum):
    SUCCEEDED = auto()
    CANCELED = auto()
    ABORTED = auto()
    REJECTED = auto()
    TIMED_OUT = auto()
    """The server has sent nothing for `SERVER_TIMEOUT_S`."""


class GoalCommand(Enum):
    SEND = auto()
    CANCEL = auto()
    ABANDON = auto()
    """Cancel the goal if the server still exists, and ignore its later events."""


class GoalController:
    """Keeps one goal active exactly while poses of the target arrive."""

    def __init__(self) -> None:
        self.state = GoalState.NONE
        self.failure: GoalOutcome | None = None
        """How the last goal ended, if it ended without our request and no goal has run since."""
        self.is_suspended = False
        """Another client canceled our goal: no goal is sent until the next `follow` request."""
        self._pose_s = self._server_event_s = self._cancel_s = self._retry_s = -inf

    def has_target(self, now_s: float) -> bool:
        return now_s - self._pose_s <= POSE_TIMEOUT_S

    def handle_pose(self, now_s: float) -> None:
        self._pose_s = now_s

    def handle_target_loss(self) -> None:
        self._pose_s = -inf

    def handle_follow_request(self) -> None:
        self.is_suspended = False

    def handle_acceptance(self, now_s: float) -> None:
        self.state, self._server_event_s = GoalState.ACTIVE, now_s

    def handle_feedback(self, now_s: float) -> None:
        self.failure, self._server_event_s = None, now_s

    def handle_outcome(self, outcome: GoalOutcome, now_s: float) -> None:
        was_canceling, self.state = self.state is GoalState.CANCELING, GoalState.NONE
        if was_canceling and outcome is not GoalOutcome.TIMED_OUT:
            return
        self.is_suspended = outcome is GoalOutcome.CANCELED
        self.failure = None if outcome is GoalOutcome.SUCCEEDED else outcome
        self._retry_s = now_s + RETRY_DELAY_S

    def get_next_command(self, now_s: float, is_server_ready: bool) -> GoalCommand | None:
        """Advance the state. The caller must carry out the returned command."""
        if self.state is GoalState.NONE:
            may_send = is_server_ready and not self.is_suspended and now_s >= self._retry_s
            if may_send and self.has_target(now_s):
                self.state, self._server_event_s = GoalState.PENDING, now_s
                return GoalCommand.SEND
        elif now_s - self._server_event_s > SERVER_TIMEOUT_S:
            self.handle_outcome(GoalOutcome.TIMED_OUT, now_s)
            return GoalCommand.ABANDON
        elif (self.state is GoalState.ACTIVE and not self.has_target(now_s)) or (
            self.state is GoalState.CANCELING and now_s - self._cancel_s >= CANCEL_REPEAT_S
        ):
            self.state, self._cancel_s = GoalState.CANCELING, now_s
            return GoalCommand.CANCEL
        return None
