"""Clients of the two Nav2 actions that can follow a moving pose."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ament_index_python.packages import PackageNotFoundError, get_package_share_directory
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient
from rclpy.parameter import Parameter

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.following.behavior_tree import write_behavior_tree
from rgbt_mpt.nodes.common.base_node import BaseNode

PARAMETER_RETRY_S = 2.0


class Nav2Action(ABC):
    def __init__(self, node: BaseNode, action_type: Any, name: str) -> None:
        self.name = name
        self.client = ActionClient(node, action_type, name)
        self.error_message = ""
        """Why `prepare` returns False."""
        self._goal_type = action_type.Goal

    @abstractmethod
    def prepare(self) -> bool:
        """Polled while the server is running. Return whether a goal may be sent."""

    @abstractmethod
    def create_goal(self, pose: PoseStamped) -> Any:
        """Create the goal, given the newest pose of the person."""


class FollowObjectAction(Nav2Action):
    """Nav2's following server, which subscribes to the poses itself."""

    def __init__(self, node: BaseNode, action_type: Any) -> None:
        super().__init__(node, action_type, "follow_object")
        self._pose_topic = node.resolve_topic_name("followed/pose")
        self._distance_m = node.settings.follow_distance_m
        self._parameters = node.create_client(SetParameters, "following_server/set_parameters")
        self._future: Any = None
        self._request_s = 0.0

    def prepare(self) -> bool:
        """Set the server's `desired_distance`, which it holds constant during a goal."""
        if not self._distance_m:
            return True
        if self._future and self._future.done() and self._future.result().results[0].successful:
            self.error_message = ""
            return True
        if self._future is None or time.monotonic() - self._request_s > PARAMETER_RETRY_S:
            if self._future:
                self._parameters.remove_pending_request(self._future)
                self.error_message = (
                    f"{self._parameters.srv_name} has not accepted "
                    f"desired_distance {self._distance_m}"
                )
            parameter = Parameter("desired_distance", value=float(self._distance_m))
            request = SetParameters.Request(parameters=[parameter.to_parameter_msg()])
            self._future, self._request_s = self._parameters.call_async(request), time.monotonic()
        return False

    def create_goal(self, pose: PoseStamped) -> Any:
        self._future = None  # the server may restart before the next goal
        return self._goal_type(pose_topic=self._pose_topic)


class NavigateToPoseAction(Nav2Action):
    """`navigate_to_pose` with the behavior tree `follow_point.xml`, which reads `goal_update`."""

    def __init__(self, node: BaseNode, action_type: Any) -> None:
        super().__init__(node, action_type, "navigate_to_pose")
        try:
            share_directory = Path(get_package_share_directory("nav2_bt_navigator"))
        except PackageNotFoundError:
            self.error_message = "navigate_to_pose needs follow_point.xml from nav2_bt_navigator"
            return
        self._tree_path = share_directory / "behavior_trees/follow_point.xml"
        if distance_m := node.settings.follow_distance_m:
            self._tree_path = write_behavior_tree(self._tree_path, distance_m, node.state.directory)

    def prepare(self) -> bool:
        return not self.error_message

    def create_goal(self, pose: PoseStamped) -> Any:
        # GoalUpdater keeps its last pose between goals, and uses it unless the goal is newer.
        return self._goal_type(pose=pose, behavior_tree=str(self._tree_path))


def create_nav2_actions(node: BaseNode) -> list[Nav2Action]:
    """Create the clients that the setting `follow_action` allows, in order of preference."""
    try:
        from nav2_msgs import action as action_types
    except ImportError:
        raise BadInputError(
            "nav2_follower needs nav2_msgs: sudo apt install ros-$ROS_DISTRO-navigation2"
        ) from None
    requested_name = node.settings.follow_action
    actions: list[Nav2Action] = []
    if requested_name != "navigate_to_pose" and hasattr(action_types, "FollowObject"):
        actions.append(FollowObjectAction(node, action_types.FollowObject))
    if requested_name != "follow_object":
        actions.append(NavigateToPoseAction(node, action_types.NavigateToPose))
    if not actions:
        raise BadInputError(
            "follow_action is follow_object, but this nav2_msgs has no FollowObject"
        )
    return actions
