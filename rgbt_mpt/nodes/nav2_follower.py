"""The `nav2_follower` node: keeps one Nav2 goal active while the followed person has a pose."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped

from rgbt_mpt.following.goal_controller import GoalCommand, GoalController, GoalOutcome, GoalState
from rgbt_mpt.nodes.common.base_node import ERROR, OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import msg
from rgbt_mpt.nodes.common.nav2_actions import Nav2Action, create_nav2_actions
from rgbt_mpt.nodes.common.runner import run_node

CONTROL_PERIOD_S = 0.1
_OUTCOMES = {
    GoalStatus.STATUS_SUCCEEDED: GoalOutcome.SUCCEEDED,
    GoalStatus.STATUS_CANCELED: GoalOutcome.CANCELED,
}


class Nav2FollowerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("nav2_follower")
        self._actions = create_nav2_actions(self)
        self._controller = GoalController()
        self._pose = PoseStamped()
        self._follow_state = msg.FollowState(state=msg.FollowState.IDLE)
        self._is_stopping = False
        self._action = self._actions[0]
        self._goal_handle: Any = None
        self._goal_index = 0
        """Identifies the current goal, so that the events of an abandoned goal are ignored."""
        self._goal_update = self.create_publisher(PoseStamped, "goal_update", 10)
        self.create_subscription(PoseStamped, "followed/pose", self._handle_pose, 1)
        self.create_subscription(msg.FollowState, "followed/state", self._handle_state, 1)
        self.create_steady_timer(CONTROL_PERIOD_S, self._update_goal)
        self.add_diagnostic("following", self._get_health)

    def prepare_shutdown(self) -> bool:
        self._is_stopping = True
        self._controller.handle_target_loss()
        self._update_goal()
        return self._controller.state is GoalState.NONE

    def destroy_node(self) -> None:
        for action in self._actions:
            action.client.destroy()
        super().destroy_node()

    def _handle_pose(self, pose: PoseStamped) -> None:
        if not self._is_stopping:
            self._pose = pose
            self._controller.handle_pose(time.monotonic())
            self._goal_update.publish(pose)

    def _handle_state(self, message: Any) -> None:
        if message.request_count != self._follow_state.request_count:
            self._controller.handle_follow_request()
        self._follow_state = message
        if message.state in (message.LOST, message.IDLE):
            self._controller.handle_target_loss()
            self._update_goal()

    def _find_running_action(self) -> Nav2Action | None:
        return next((action for action in self._actions if action.client.server_is_ready()), None)

    def _update_goal(self) -> None:
        action = self._find_running_action()
        is_ready = action is not None and action.prepare()
        command = self._controller.get_next_command(time.monotonic(), is_ready)
        if command is GoalCommand.SEND and action:
            self._send_goal(action)
        elif command is not None and self._goal_handle:
            self._goal_handle.cancel_goal_async()
        if command is GoalCommand.ABANDON:
            self._goal_index += 1

    def _send_goal(self, action: Nav2Action) -> None:
        self._goal_index += 1
        self._action, self._goal_handle = action, None
        future = action.client.send_goal_async(
            action.create_goal(self._pose), partial(self._handle_feedback, self._goal_index)
        )
        future.add_done_callback(partial(self._handle_goal_response, self._goal_index))

    def _handle_goal_response(self, goal_index: int, future: Any) -> None:
        goal_handle = future.result()
        if goal_index != self._goal_index:
            if goal_handle.accepted:
                goal_handle.cancel_goal_async()
        elif goal_handle.accepted:
            self._goal_handle = goal_handle
            self._controller.handle_acceptance(time.monotonic())
            result_future = goal_handle.get_result_async()
            result_future.add_done_callback(partial(self._handle_result, goal_index))
        else:
            self._controller.handle_outcome(GoalOutcome.REJECTED, time.monotonic())

    def _handle_feedback(self, goal_index: int, _feedback: Any) -> None:
        if goal_index == self._goal_index:
            self._controller.handle_feedback(time.monotonic())

    def _handle_result(self, goal_index: int, future: Any) -> None:
        if goal_index == self._goal_index:
            self._goal_index += 1
            outcome = _OUTCOMES.get(future.result().status, GoalOutcome.ABORTED)
            self._controller.handle_outcome(outcome, time.monotonic())

    def _get_health(self) -> Health:
        controller, follow_state = self._controller, self._follow_state
        has_target = controller.has_target(time.monotonic())
        if controller.state is GoalState.CANCELING:
            return WARN, f"stopping: canceling the {self._action.name} goal"
        if controller.is_suspended:
            return WARN, "stopped: another client canceled the goal; call follow to resume"
        if controller.failure and has_target:
            outcome = controller.failure.name.lower().replace("_", " ")
            return ERROR, f"retrying: the last {self._action.name} goal ended as {outcome}"
        if controller.state is GoalState.ACTIVE:
            return OK, f"following person {follow_state.id} with {self._action.name}"
        if (action := self._find_running_action()) is None:
            names = " or ".join(action.name for action in self._actions)
            return ERROR if has_target else WARN, f"stopped: no {names} action server is running"
        if action.error_message:
            return ERROR, f"stopped: {action.error_message}"
        if has_target:
            return OK, f"starting: waiting for {action.name} to accept the goal"
        if follow_state.state == follow_state.IDLE:
            return OK, "stopped: no person is selected"
        if follow_state.state == follow_state.LOST:
            return WARN, f"stopped: person {follow_state.id} is lost"
        return WARN, f"stopped: no pose of person {follow_state.id} arrives on followed/pose"


def main() -> None:
    run_node(Nav2FollowerNode)


if __name__ == "__main__":
    main()
