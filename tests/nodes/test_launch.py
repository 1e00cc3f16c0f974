"""The launch files, started by the real `ros2 launch`."""

import os
import re
import shutil
import signal
import subprocess
from itertools import islice

import pytest
from geometry_msgs.msg import PoseStamped, TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile

from rgbt_mpt.nodes.common.conversions import srv
from rgbt_mpt.nodes.player import iterate_in_real_time
from rgbt_mpt.settings import PositionSettings, PositionTopicSettings, Settings
from rgbt_mpt.sources.factory import open_source

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")


@pytest.fixture
def launch(robot, settings):
    processes = []

    def start_launch(name, **arguments):
        defaults = {
            "namespace": robot.namespace,
            "detector": settings.detector,
            "state_dir": robot.directory,
        }
        command = ["ros2", "launch", "rgbt_mpt", f"{name}.launch.py"]
        command += [f"{key}:={value}" for key, value in (defaults | arguments).items()]
        environment = os.environ | {"ROS_LOG_DIR": str(robot.directory / "ros")}
        with (robot.directory / "log").open("ab") as log_file:
            process = subprocess.Popen(
                command, stdout=log_file, stderr=log_file, env=environment, start_new_session=True
            )
        processes.append(process)
        return process

    yield start_launch
    for process in processes:
        if process.poll() is None:
            death_count = robot.log.count("process has died")
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(20) == 0 and robot.log.count("process has died") == death_count


def test_track_switches_to_thermal_when_a_real_clip_goes_dark(robot, launch, data, coco):
    launch("track", aligned="true", rgb_input=320)
    robot.wait_until(lambda: robot.cameras.images["rgb"].get_subscription_count() == 2, 60)
    frames = open_source(data / "m3svd/0111_1716", Settings(), None).read_frames()
    # The first pair has the stamp 0, which means "unset". The next ones warm the networks up.
    for frame in islice(frames, 2, 6):
        robot.cameras.publish(frame)
    robot.wait_until(lambda: any(message.status != "blind" for message in robot.persons), 60)
    for frame, _ in iterate_in_real_time(frames):
        if frame.sequence_number == 75:
            robot.turn_lights_off()
        robot.cameras.publish(robot.frame_filter(frame))
    messages = [message for message in robot.persons if message.persons]
    lit, dark = ([m for m in messages if m.camera == camera] for camera in ("rgb", "thermal"))
    assert len(lit) > 10 and len(dark) > 10
    assert {p.id for p in lit[-1].persons} & {p.id for p in dark[5].persons}
    assert [path.name for path in robot.state_directory.iterdir()] == ["next_track_id"]
    assert "process has died" not in robot.log


def test_learn_starts_every_node_with_other_topics_and_a_shared_params_file(robot, launch):
    robot.cameras.images = {
        camera: robot.node.create_publisher(publisher.msg_type, f"driver/{camera}", 5)
        for camera, publisher in robot.cameras.images.items()
    }
    params_path = robot.directory / "params.yaml"
    params_path.write_text("/**:\n  ros__parameters:\n    rgb_input: 320\n    epochs: 3\n")
    launch(
        "learn",
        rgb_topic="driver/rgb",
        thermal_topic="driver/thermal",
        rig=robot.parameters["rig"],
        params_file=params_path,
        visualizer="true",
        log_level="info",
    )
    robot.play()
    robot.wait_until(lambda: any(robot.state_directory.glob("dataset/images/*/*.png")), 120)
    robot.wait_for_persons()
    nodes = robot.node.get_node_names_and_namespaces()
    names = {name for name, namespace in nodes if namespace == f"/{robot.namespace}"}
    assert {"brightness", "tracker", "aligner", "teacher", "student", "visualizer"} <= names
    assert "process has died" not in robot.log


def test_replay_uses_the_clock_of_the_bag(robot, launch, recordings):
    launch("replay", bag=recordings / "dark", rig=recordings / "rig.yaml", loop="true")
    robot.wait_until(lambda: robot.persons, 60)
    message = robot.wait_for_persons(lambda m: m.camera == "thermal" and m.persons)
    assert abs(message.ros_stamp.sec - 1_700_000_003) < 5 and message.persons[0].has_bearing
    assert "process has died" not in robot.log


def test_follow_uses_namespaced_tf_and_position_arguments_and_respawns(robot, launch):
    pytest.importorskip("nav2_msgs", reason="needs Nav2's nav2_msgs")
    from tf2_msgs.msg import TFMessage

    mount = TransformStamped(child_frame_id="rgb")
    mount.header.frame_id, mount.transform.translation.x = "odom", 10.0
    rotation = mount.transform.rotation
    rotation.x, rotation.y, rotation.z, rotation.w = -0.5, 0.5, -0.5, 0.5
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    robot.node.create_publisher(TFMessage, "tf_static", qos).publish(TFMessage(transforms=[mount]))
    transforms, poses = (
        robot.subscribe(TFMessage, "tf"),
        robot.subscribe(PoseStamped, "goal_update"),
    )
    launch("follow", camera_height_m=1, rgb_fov_deg=62.0, rgb_input=320, mode="rgb")
    robot.play()
    robot.wait_until(lambda: robot.persons, 60)
    before = robot.wait_for_persons(lambda m: m.persons and m.persons[0].has_position)
    assert before.position_frame == "odom" and 12.5 < before.persons[0].position.x < 17
    robot.wait_until(lambda: robot.call_service(srv.Follow, "follow", nearest=True).success)
    robot.wait_until(lambda: poses and transforms)
    assert transforms[0].transforms[0].child_frame_id == "followed_person"
    robot.wait_for_diagnostic("no follow_object or navigate_to_pose action server")

    os.kill(int(re.search(r"tracker-\d\]: process started with pid \[(\d+)", robot.log)[1]), 9)
    robot.wait_until(lambda: robot.log.count("tracking with") == 2, 60)
    robot.wait_for_persons(lambda m: m.persons and m.persons[0].id > 1000)


def test_a_node_that_refuses_its_settings_is_not_respawned(robot, launch):
    launch("track", dark_level=999).wait(60)
    assert robot.log.count("process started") == robot.log.count("exit code 2") == 2


def test_a_setting_of_no_launched_node_is_an_error(robot, launch):
    assert launch("track", epochs=3).wait(60) == 1
    assert "epochs is not a setting of brightness, tracker" in robot.log


@pytest.mark.skipif(bool(shutil.which("rviz2")), reason="needs an installation without rviz2")
def test_a_missing_rviz_is_named_before_any_node_starts(robot, launch):
    assert launch("track", rviz="true").wait(60) == 1
    assert "rviz:=true needs rviz2" in robot.log and "process started" not in robot.log


def test_drivers_get_the_dds_profile_and_keep_their_own_defaults(robot, launch):
    (drivers_path := robot.directory / "drivers.launch.xml").write_text(
        '<launch><arg name="model" default="d435"/>'
        '<log message="$(var model) $(env FASTRTPS_DEFAULT_PROFILES_FILE none)"/></launch>'
    )
    launch("track", drivers=drivers_path, dark_level=999).wait(60)
    has_space = shutil.disk_usage("/dev/shm").free >= 512 << 20
    assert re.search(r"d435 \S+large_images.xml" if has_space else "d435 none", robot.log)


def test_every_position_setting_is_a_launch_argument():
    command = ["ros2", "launch", "rgbt_mpt", "replay.launch.py", "--show-args"]
    output = subprocess.check_output(command, text=True)
    names = PositionSettings.model_fields | PositionTopicSettings.model_fields
    assert [name for name in names if f"'{name}':" not in output] == []
