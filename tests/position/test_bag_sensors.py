from types import SimpleNamespace

import pytest
from position.sensor_bag import DEPTH_TOPIC, write_sensor_bag

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.position.bag_sensors import find_sensor_topics
from rgbt_mpt.position.sensor_check import describe_sensors
from rgbt_mpt.settings import PositionTopicSettings, Settings
from rgbt_mpt.sources.factory import open_source

TOPICS_BY_TYPE = {
    "sensor_msgs/msg/Image": [
        "/r1/camera/color/image_raw",
        "/r1/camera/depth/image_rect_raw",
        "/r1/camera/aligned_depth_to_color/image_raw",
        "/depth_cam/ir/image_raw",
    ],
    "sensor_msgs/msg/CameraInfo": [
        "/r1/camera/color/camera_info",
        "/r1/camera/aligned_depth_to_color/camera_info",
    ],
    "sensor_msgs/msg/LaserScan": ["/r1/scan_rear", "/r1/scan"],
    "sensor_msgs/msg/PointCloud2": ["/cloud_map", "/persons/points", "/r1/velodyne_points"],
    "tf2_msgs/msg/TFMessage": ["/tf", "/r1/tf", "/r1/tf_static", "/r2/tf"],
}
SOURCE = SimpleNamespace(
    path="bag",
    topics={"rgb": "/r1/camera/color/image_raw"},
    topic_types={topic: name for name, topics in TOPICS_BY_TYPE.items() for topic in topics},
)


def test_sensor_topics_are_detected_by_type_and_name():
    topics = find_sensor_topics(SOURCE, PositionTopicSettings())
    assert list(topics.range_sensors) == [
        "/r1/camera/aligned_depth_to_color/image_raw",
        "/r1/scan",
        "/r1/velodyne_points",
    ]
    assert sorted(topics.camera_infos) == sorted(TOPICS_BY_TYPE["sensor_msgs/msg/CameraInfo"])
    assert topics.transforms == {"/r1/tf": False, "/r1/tf_static": True}


def test_settings_select_or_disable_a_topic():
    settings = PositionTopicSettings(
        depth_topic="none", scan_topic="r1/scan_rear", points_topic="none"
    )
    assert list(find_sensor_topics(SOURCE, settings).range_sensors) == ["/r1/scan_rear"]


def test_unknown_topic_lists_the_candidates():
    with pytest.raises(BadInputError, match=r"scan_topic is /laser.*/r1/scan, /r1/scan_rear"):
        find_sensor_topics(SOURCE, PositionTopicSettings(scan_topic="/laser"))


def test_check_reports_the_sensors_and_the_missing_transforms(tmp_path):
    source = open_source(write_sensor_bag(tmp_path / "robot"), Settings(), None)
    facts, problems = describe_sensors(source, Settings(fixed_frame="odom"))
    assert facts == [
        f"depth image: {DEPTH_TOPIC}",
        "laser scan: /base_scan",
        "TF: /tf, /tf_static",
        "rgb camera: positions in odom",
        "thermal camera without a rig: bearings only; "
        "fixed_frame is odom: no transform from thermal to odom",
    ]
    assert not problems
    _, problems = describe_sensors(source, Settings(fixed_frame="map"))
    assert problems == ["fixed_frame is map: no transform from rgb to map"]
