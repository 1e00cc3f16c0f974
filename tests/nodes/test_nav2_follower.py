"""The follower against Nav2's real action definitions. The servers are mocks of Nav2's."""

import itertools
import signal
import time
from pathlib import Path

import pytest
from action_msgs.msg import GoalStatus
from action_msgs.srv import CancelGoal
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from rgbt_mpt.nodes.common.conversions import create_header, msg

nav2_actions = pytest.importorskip("nav2_msgs.action", reason="needs Nav2's nav2_msgs")


class MockServer:
    """Runs each goal until it is canceled or aborted, and sends feedback meanwhile."""

    def __init__(self, node, action_type, name):
        self.goals, self.goal_to_abort = [], None
        futures = {}

        async def execute(goal):
            self.goals.append(goal)
            futures[len(self.goals) - 1] = future = Future()
            await future
            return action_type.Result()

        def update_goals():
            for index, future in list(futures.items()):
                goal = self.goals[index]
                if goal.is_cancel_requested or goal is self.goal_to_abort:
                    goal.abort() if goal is self.goal_to_abort else goal.canceled()
                    del futures[index]
                    future.set_result(None)
                else:
                    goal.publish_feedback(action_type.Feedback())

        self._server = ActionServer(
            node,
            action_type,
            name,
            execute,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )
        node.create_timer(0.05, update_goals)

    def count_active_goals(self):
        return sum(goal.is_active for goal in self.goals)


class MockTracker:
    def __init__(self, node):
        self.state, self.request_count, self.is_running = "seen", 1, True
        poses = node.create_publisher(PoseStamped, "followed/pose", 10)
        states = node.create_publisher(msg.FollowState, "followed/state", 10)
        x_values = itertools.count(2.0, 0.01)

        def publish():
            header = create_header(time.time_ns(), "odom")
            if self.is_running:
                fields = {"id": 7, "state": self.state, "request_count": self.request_count}
                states.publish(msg.FollowState(header=header, **fields))
            if self.is_running and self.state == "seen":
                pose = PoseStamped(header=header)
                pose.pose.position.x = next(x_values)
                poses.publish(pose)

        node.create_timer(0.1, publish)


def test_navigate_to_pose_stops_on_loss_and_resumes_with_a_new_pose(robot):
    server = MockServer(robot.node, nav2_actions.NavigateToPose, "navigate_to_pose")
    tracker, updates = MockTracker(robot.node), robot.subscribe(PoseStamped, "goal_update")
    robot.start("nav2_follower", follow_distance_m=1.5)
    robot.wait_for_diagnostic("following person 7 with navigate_to_pose")
    tree = Path(server.goals[0].request.behavior_tree).read_text()
    assert "GoalUpdater" in tree and '<TruncatePath distance="1.5"' in tree

    client = ActionClient(robot.node, nav2_actions.NavigateToPose, "navigate_to_pose")
    robot.wait_until(client.server_is_ready)
    client.send_goal_async(nav2_actions.NavigateToPose.Goal())
    robot.wait_until(lambda: server.count_active_goals() == 2)
    tracker.state = "lost"
    robot.wait_for_diagnostic("stopped: person 7 is lost")
    assert server.goals[0].status == GoalStatus.STATUS_CANCELED and server.goals[1].is_active

    stale_x = updates[-1].pose.position.x
    tracker.state = "seen"
    robot.wait_until(lambda: len(server.goals) == 3)
    pose = server.goals[2].request.pose
    assert pose.pose.position.x > stale_x and pose.header.stamp.sec > 0

    tracker.is_running = False
    robot.wait_for_diagnostic("stopped: no pose of person 7")
    assert not server.goals[2].is_active


def test_follow_object_is_preferred_retried_suspended_and_canceled_at_exit(robot):
    tracker = MockTracker(robot.node)
    fallback = MockServer(robot.node, nav2_actions.NavigateToPose, "navigate_to_pose")
    server = MockServer(robot.node, nav2_actions.FollowObject, "follow_object")
    parameter_requests = []

    def set_parameters(request, response):
        parameter_requests.extend(request.parameters)
        response.results = [SetParametersResult(successful=True)]
        return response

    robot.node.create_service(SetParameters, "following_server/set_parameters", set_parameters)
    tracker.state = "idle"
    robot.start("nav2_follower", follow_distance_m=2)
    robot.wait_for_diagnostic("no person is selected")
    robot.wait_until(lambda: parameter_requests)
    tracker.state = "seen"
    robot.wait_for_diagnostic("following person 7 with follow_object")
    assert server.goals[0].request.pose_topic == f"/{robot.namespace}/followed/pose"
    parameter = parameter_requests[0]
    assert (parameter.name, parameter.value.double_value) == ("desired_distance", 2.0)

    server.goal_to_abort = server.goals[0]
    robot.wait_for_diagnostic("goal ended as aborted")
    robot.wait_for_diagnostic("following person 7")
    robot.call_service(CancelGoal, "follow_object/_action/cancel_goal")
    for _ in range(4):
        robot.wait_for_diagnostic("another client canceled")
    assert len(server.goals) == 2

    tracker.request_count += 1
    robot.wait_for_diagnostic("following person 7")
    robot.processes["nav2_follower"].send_signal(signal.SIGINT)
    assert robot.processes["nav2_follower"].wait(10) == 0
    assert not server.count_active_goals() and not fallback.goals
