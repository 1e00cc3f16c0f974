"""A bag's sensor topics, played to the tracker node."""

import time
from importlib.util import find_spec

import numpy as np
import pytest
from position import sensor_bag
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image, LaserScan

import rgbt_mpt
from rgbt_mpt.frames import CAMERAS, Frame
from rgbt_mpt.nodes.common.conversions import create_time, msg
from rgbt_mpt.nodes.player import SensorPublisher
from rgbt_mpt.position.bag_sensors import find_sensor_topics
from rgbt_mpt.position.person_positions import PositionSource
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

DELIVERY_WAIT_S = 0.02


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return sensor_bag.write_sensor_bag(tmp_path_factory.mktemp("replay") / "bag")


def play_in_lockstep(robot, source, settings, range_topic, awaited_stamps_ns):
    """Publish as the player does, but wait for each result, so that no frame is dropped."""
    sensors = SensorPublisher(robot.node, source, find_sensor_topics(source, settings))
    clock = robot.node.create_publisher(Clock, "/clock", 1)
    robot.cameras.camera_models = {camera: source.get_camera_model(camera) for camera in CAMERAS}
    topics = ("rgb/image", "thermal/image", range_topic)
    robot.wait_until(lambda: all(map(robot.node.count_subscribers, topics)), timeout_s=60)
    time.sleep(1)  # DDS matches the endpoints after it has listed them.
    for event in source.read_events(topics=sensors.topics, as_recorded=True):
        clock.publish(Clock(clock=create_time(event.received_ns)))
        time.sleep(DELIVERY_WAIT_S)
        if not isinstance(event, Frame):
            sensors.publish(event)
            continue
        robot.cameras.publish(event)
        if event.camera == "thermal" and event.stamp_ns in awaited_stamps_ns:
            robot.wait_until(lambda e=event: e.stamp_ns in map(get_header_stamp_ns, robot.persons))


def get_measurements(message):
    """Return x, y, z and the bearing of each person, ordered by bearing."""
    rows = [(p.position.x, p.position.y, p.position.z, p.bearing) for p in message.persons]
    return np.array(sorted(rows, key=lambda row: row[3]))


def test_live_and_offline_runs_of_a_bag_agree(robot, settings, bag, tmp_path):
    parameters = {"rig": str(bag.with_name("rig.yaml"))}
    if find_spec("tf2_msgs"):
        parameters["fixed_frame"] = "odom"
        expected_sources = PositionSource.DEPTH_IMAGE | PositionSource.LASER_SCAN
    else:  # The ROS wheels have no TF messages, so the offline run must not use them either.
        parameters |= {"floor_frame": "unused", "scan_topic": "none"}
        expected_sources = PositionSource.DEPTH_IMAGE
    robot.start("tracker", use_sim_time=True, **parameters)
    settings = settings.with_overrides(**parameters)
    rgbt_mpt.track(bag, tmp_path / "offline.mcap", settings)
    offline = [m for m in sensor_bag.read_persons_messages(tmp_path / "offline.mcap") if m.persons]

    source, stamps_ns = open_source(bag, settings, None), set(map(get_header_stamp_ns, offline))
    play_in_lockstep(robot, source, settings, "depth/image/compressedDepth", stamps_ns)

    live = {(m.camera, get_header_stamp_ns(m)): m for m in robot.persons}
    for camera in CAMERAS:
        differences, sources = [], []
        for expected in (message for message in offline if message.camera == camera):
            actual = live.get((camera, get_header_stamp_ns(expected)))
            if actual and actual.position_frame and len(actual.persons) == len(expected.persons):
                assert actual.position_frame == expected.position_frame
                differences.extend(np.abs(get_measurements(actual) - get_measurements(expected)))
                sources += [person.position_sources & expected_sources for person in actual.persons]
        assert len(differences) >= 14
        assert np.mean(np.equal(sources, expected_sources)) > 0.7
        # DDS does not order messages across topics, so single frames can use an older scan.
        *position_m, bearing_rad = np.median(differences, axis=0)
        assert max(position_m) < 0.02 and bearing_rad < 0.002


def test_player_publishes_range_sensors_on_the_default_topics(robot, bag):
    scans = robot.subscribe(LaserScan, "scan")
    depth_images = robot.subscribe(CompressedImage, "depth/image/compressedDepth")
    robot.subscribe(Image, "thermal/image")
    robot.node.create_publisher(msg.TrackedPersons, "persons", 1)  # The player waits for this.
    robot.start("player", source=bag, rate=4.0)
    robot.wait_until(lambda: min(len(scans), len(depth_images)) > 10, timeout_s=60)
    assert (scans[0].header.frame_id, len(scans[0].ranges)) == ("laser", 400)
    assert depth_images[0].format == "16UC1; compressedDepth png"
