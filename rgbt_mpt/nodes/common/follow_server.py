"""The tracker's service `follow`, and the topics and TF frame of the followed person."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from geometry_msgs.msg import PoseStamped, TransformStamped, Vector3
from rclpy.node import Node

from rgbt_mpt.following.heading import HeadingEstimator
from rgbt_mpt.following.nearest_person import find_nearest_person
from rgbt_mpt.nodes.common.conversions import create_header, create_message, msg, srv
from rgbt_mpt.nodes.common.standard_messages import create_pose
from rgbt_mpt.pipeline import Result
from rgbt_mpt.tracking.target_selector import TargetSelector

TARGET_FRAME = "followed_person"


class FollowServer:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._selector: TargetSelector | None = None
        self._last_result: Result | None = None
        self._headings = HeadingEstimator()
        self._request_count = 0
        self._pose = node.create_publisher(PoseStamped, "followed/pose", 10)
        self._state = node.create_publisher(msg.FollowState, "followed/state", 10)
        self._tf_publishers: dict[str, Any] = {}
        with suppress(ImportError):  # without tf2_msgs there is no subscriber either
            from tf2_msgs.msg import TFMessage

            self._tf_publishers = {
                topic: node.create_publisher(TFMessage, topic, 100)
                for topic in {node.resolve_topic_name("tf"), node.resolve_topic_name("/tf")}
            }
        node.create_service(srv.Follow, "follow", self._handle_request)

    def start(self, selector: TargetSelector) -> None:
        self._selector = selector

    def stop(self, ros_stamp_ns: int) -> None:
        """Stop following, and reject requests until `start`."""
        if self._selector:
            self._selector.select_target(0)
        self._selector = self._last_result = None
        header = create_header(ros_stamp_ns, "")
        self._state.publish(
            msg.FollowState(header=header, state="idle", request_count=self._request_count)
        )

    def publish(self, result: Result, ros_stamp_ns: int, has_frame: bool) -> None:
        """Update the target. No pose is published for a result that answers no frame."""
        if self._selector is None:
            return
        self._last_result, positions = result, result.positions
        row = self._selector.update(result.time_s, result.tracks)
        header = create_header(ros_stamp_ns, positions.frame_id if positions else "")
        if self._state.get_subscription_count():
            state = msg.FollowState(
                header=header,
                id=self._selector.target_id,
                state=self._selector.state.value,
                request_count=self._request_count,
            )
            self._state.publish(state)
        if has_frame and row is not None and positions and positions.has_position[row]:
            yaw_rad = self._headings.update(result.tracks.ids, positions)[row]
            pose = PoseStamped(header=header, pose=create_pose(positions.states[row, :3], yaw_rad))
            self._pose.publish(pose)
            self._broadcast_transform(pose)

    def _broadcast_transform(self, pose: PoseStamped) -> None:
        """Publish on the namespace's `tf` if the robot's tree is there, as with Nav2."""
        node, child_frame = self._node, TARGET_FRAME
        topic, static_topic = node.resolve_topic_name("tf"), node.resolve_topic_name("tf_static")
        global_topic = node.resolve_topic_name("/tf")
        other_publisher_count = (
            node.count_publishers(topic) - 1 + node.count_publishers(static_topic)
        )
        if topic != global_topic and other_publisher_count < 1:
            # Robots that share the global tree need distinct frame names.
            topic, child_frame = global_topic, f"{node.get_namespace()[1:]}/{TARGET_FRAME}"
        publisher = self._tf_publishers.get(topic)
        if publisher and publisher.get_subscription_count():
            transform = TransformStamped(header=pose.header, child_frame_id=child_frame)
            position = pose.pose.position
            transform.transform.translation = Vector3(x=position.x, y=position.y, z=position.z)
            transform.transform.rotation = pose.pose.orientation
            publisher.publish(create_message("tf2_msgs/msg/TFMessage", transforms=[transform]))

    def _handle_request(self, request: Any, response: Any) -> Any:
        selector, result = self._selector, self._last_result
        if selector is None:
            response.message = "the tracker is not active"
            return response
        track_id: int | None = request.id
        if request.nearest:
            positions = result.positions if result and result.status != "blind" else None
            track_id = (
                find_nearest_person(result.tracks, positions) if result and positions else None
            )
        if request.nearest and request.id:
            response.message = f"id is {request.id} and nearest is true; give only one of them"
        elif track_id is None:
            response.message = "no person is detected"
        elif selector.select_target(track_id):
            self._request_count += 1
            response.success, response.message = True, selector.state.value
        else:
            response.message = f"no tracked person has the ID {track_id}"
        response.id = selector.target_id
        return response
