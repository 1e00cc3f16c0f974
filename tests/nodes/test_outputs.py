"""The topics that derive from `persons`: following, standard messages and visualization."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PoseArray, PoseStamped, TransformStamped
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from rgbt_mpt.nodes.common.conversions import msg, srv
from rgbt_mpt.sources.timestamps import get_header_stamp_ns


def has_two_positions(message):
    return message.status == "ok" and [p.has_position for p in message.persons] == [True, True]


def wait_for_answer(robot, messages):
    """Return a new `persons` message with two positions, and its counterpart in `messages`."""
    robot.wait_until(lambda: messages)
    persons = robot.wait_for_persons(has_two_positions)
    return persons, robot.wait_until(
        lambda: next((m for m in list(messages) if m.header.stamp == persons.ros_stamp), None)
    )


def test_late_camera_positions_following_and_a_paused_stream(robot):
    poses = robot.subscribe(PoseStamped, "followed/pose")
    states = robot.subscribe(msg.FollowState, "followed/state")
    masks = robot.subscribe(Image, "mask", 1)
    clouds = robot.subscribe(PointCloud2, "persons/points")
    pose_arrays = robot.subscribe(PoseArray, "persons/poses")
    robot.start("tracker", camera_height_m=1.0, rgb_fov_deg=62, mode="rgb")
    robot.wait_for_persons(lambda message: message.status == "blind")
    assert "no person" in robot.call_service(srv.Follow, "follow", nearest=True).message
    assert not clouds

    robot.play()
    located, cloud = wait_for_answer(robot, clouds)
    person = located.persons[0]
    assert 2.7 < person.position.z < 6.6 and person.position_covariance[8] > 0
    assert located.position_frame == cloud.header.frame_id == "rgb"
    expected_bearing = -math.atan2(person.position.x, person.position.z)
    assert person.bearing == pytest.approx(expected_bearing, abs=0.03)
    points = np.frombuffer(cloud.data, "<f4").reshape(2, cloud.width // 2, 3)[0]
    radii_m = np.hypot(points[:, 0] - person.position.x, points[:, 2] - person.position.z)
    heights_m = person.position.y - points[:, 1]
    assert radii_m == pytest.approx(0.25, abs=1e-3)
    assert (heights_m.min(), heights_m.max()) == pytest.approx((0.2, 1.6), abs=1e-3)
    located, pose_array = wait_for_answer(robot, pose_arrays)
    assert [pose.position for pose in pose_array.poses] == [p.position for p in located.persons]
    assert 0.01 < np.mean(robot.wait_until(lambda: masks)[-1].data) / 255 < 0.4

    assert not robot.call_service(srv.Follow, "follow", id=999).success
    assert not robot.call_service(srv.Follow, "follow", id=person.id, nearest=True).success
    response = robot.call_service(srv.Follow, "follow", nearest=True)
    assert response.success and response.id in {p.id for p in robot.persons[-1].persons}
    robot.wait_until(lambda: poses and states[-1].state == "seen")
    assert (states[-1].id, states[-1].request_count) == (response.id, 1)

    dropped_stamps_ns = []
    robot.frame_filter = lambda frame: dropped_stamps_ns.append(frame.stamp_ns)
    robot.wait_until(lambda: states[-1].state == "lost")
    last_answer = next(m for m in reversed(robot.persons) if m.status != "blind")
    assert get_header_stamp_ns(poses[-1]) <= Time.from_msg(last_answer.ros_stamp).nanoseconds

    # As from a paused bag, the stamps resume where they stopped.
    pause_ns = dropped_stamps_ns[-1] - dropped_stamps_ns[0] - 10**8
    robot.frame_filter = lambda frame: replace(frame, stamp_ns=frame.stamp_ns - pause_ns)
    robot.wait_for_persons(has_two_positions)
    messages = list(robot.persons)
    assert (np.diff([Time.from_msg(m.ros_stamp).nanoseconds for m in messages]) > 0).all()
    assert (np.diff([get_header_stamp_ns(m) for m in messages]) > 0).all()


def test_3d_detections_and_the_followed_frame_on_the_global_tf(robot):
    tf2_ros = pytest.importorskip("tf2_ros")
    vision_msgs = pytest.importorskip("vision_msgs.msg")
    broadcaster = tf2_ros.TransformBroadcaster(robot.node)
    listener = tf2_ros.TransformListener(tf2_ros.Buffer(), robot.node)
    detections = robot.subscribe(vision_msgs.Detection3DArray, "detections_3d")
    mount = TransformStamped(child_frame_id=robot.namespace)
    mount.header.frame_id, rotation = "odom", mount.transform.rotation
    mount.transform.translation.x, mount.transform.translation.z = 10.0, 1.0
    rotation.x, rotation.y, rotation.z, rotation.w = -0.5, 0.5, -0.5, 0.5

    def publish_transform(frame):
        mount.header.stamp = robot.node.get_clock().now().to_msg()
        broadcaster.sendTransform(mount)
        return replace(frame, stamp_ns=frame.stamp_ns - 50 * 10**9, frame_id=robot.namespace)

    robot.frame_filter = publish_transform
    robot.start("tracker", fixed_frame="odom", rgb_fov_deg=62, camera_height_m=1.0, mode="rgb")
    robot.play()
    located, detection_array = wait_for_answer(robot, detections)
    position, box = located.persons[0].position, detection_array.detections[0].bbox
    assert located.position_frame == "odom" and 12.5 < position.x < 17
    assert located.ros_stamp.sec - located.header.stamp.sec in (49, 50, 51)
    assert box.center.position.x == pytest.approx(position.x)
    assert box.center.position.z == pytest.approx(position.z + box.size.z / 2)

    poses = robot.subscribe(PoseStamped, "followed/pose")
    robot.wait_until(lambda: robot.call_service(srv.Follow, "follow", nearest=True).success)
    robot.wait_until(lambda: poses)
    frame_name = f"{robot.namespace}/followed_person"
    robot.wait_until(lambda: listener.buffer.can_transform("odom", frame_name, Time()))
    pose = poses[-1]
    robot.wait_until(lambda: listener.buffer.can_transform("odom", frame_name, pose.header.stamp))
    transform = listener.buffer.lookup_transform("odom", frame_name, pose.header.stamp).transform
    assert transform.translation.x == pytest.approx(pose.pose.position.x)


def test_visualizer_publishes_overlays_markers_and_detections(robot):
    pytest.importorskip("message_filters")
    vision_msgs = pytest.importorskip("vision_msgs.msg")
    overlays = robot.subscribe(Image, "overlay/image", 1)
    compressed_overlays = robot.subscribe(CompressedImage, "overlay/image/compressed", 1)
    markers = robot.subscribe(MarkerArray, "markers")
    detections = robot.subscribe(vision_msgs.Detection2DArray, "detections")
    robot.start("tracker", "visualizer", camera_height_m=1.0, rgb_fov_deg=62)
    robot.play()
    robot.wait_until(lambda: overlays and markers and len(markers[-1].markers) == 6 and detections)
    expected_ids = {str(person.id) for person in robot.persons[-1].persons}
    assert {detection.id for detection in detections[-1].detections} == expected_ids
    robot.turn_lights_off()
    robot.wait_until(lambda: overlays[-1].header.frame_id == "thermal")
    assert (np.ptp(np.reshape(overlays[-1].data, (600, 800, 3)), axis=2) > 100).any()
    jpeg = np.array(robot.wait_until(lambda: compressed_overlays)[-1].data)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape == (600, 800, 3)
    robot.frame_filter = lambda frame: None
    robot.wait_until(
        lambda: sum(m.action == Marker.DELETE for array in markers for m in array.markers) >= 6
    )
