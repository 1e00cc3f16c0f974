import math
import signal
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data

from rgbt_mpt.frames import Frame
from rgbt_mpt.nodes.common.conversions import (
    LATCHED,
    convert_to_byte_array,
    create_image_message,
    msg,
    srv,
)
from rgbt_mpt.nodes.player import CameraPublisher
from rgbt_mpt.online import model_transfer
from rgbt_mpt.sources.timestamps import get_header_stamp_ns


def get_ids(message):
    return {person.id for person in message.persons}


def tracks_both_persons_with(camera):
    return lambda message: message.camera == camera and len(message.persons) == 2


def test_ids_survive_darkness_on_one_of_two_robots(create_robot):
    robot, other_robot = create_robot(), create_robot()
    lighting = robot.subscribe(msg.Lighting, "lighting", LATCHED)
    for each_robot in (robot, other_robot):
        each_robot.start("brightness", "tracker")
        each_robot.play()
    other_robot.wait_for_persons(tracks_both_persons_with("rgb"))
    robot.wait_until(lambda: lighting)
    lit = robot.wait_for_persons(tracks_both_persons_with("rgb"))
    robot.turn_lights_off()
    dark = robot.wait_for_persons(
        lambda m: tracks_both_persons_with("thermal")(m) and m.reason == "rgb: dark"
    )
    assert get_ids(dark) == get_ids(lit) and (dark.reference, dark.width) == ("rgb", 640)
    assert not dark.persons[0].has_position and math.isnan(dark.persons[0].position.x)
    robot.wait_until(lambda: not lighting[-1].usable)
    robot.wait_for_diagnostic("OpenVINO on CPU")
    assert "dark" not in other_robot.wait_for_persons(tracks_both_persons_with("rgb")).reason


def test_cameras_stop_resume_and_change_their_format(robot):
    def convert_frame(frame):
        image = (
            cv2.resize(frame.image, None, fx=0.5, fy=0.5)
            if frame.camera == "rgb"
            else np.float32(frame.image) / 100
        )
        return Frame.of(frame.camera, frame.stamp_s, image)

    robot.start("tracker", rig="", aligned=True)
    robot.play()
    robot.wait_for_persons(tracks_both_persons_with("rgb"))
    robot.frame_filter = lambda frame: frame if frame.camera == "thermal" else None
    robot.wait_for_persons(tracks_both_persons_with("thermal"))
    robot.wait_for_diagnostic("rgb/image has stopped")
    robot.frame_filter = lambda frame: None
    robot.wait_for_persons(lambda message: message.status == "blind" and message.camera == "none")
    robot.frame_filter = lambda frame: convert_frame(frame) if frame.camera == "thermal" else None
    robot.wait_for_persons(tracks_both_persons_with("thermal"))
    robot.frame_filter = convert_frame
    assert robot.wait_for_persons(tracks_both_persons_with("rgb")).width == 320
    bad_image = create_image_message(np.zeros((48, 64), np.uint8), time.time_ns(), "")
    bad_image.encoding = "h264"
    robot.frame_filter = lambda frame: robot.cameras.images["thermal"].publish(bad_image) or frame
    robot.wait_for_diagnostic("h264")
    robot.wait_for_persons()


def test_no_id_is_reused_after_a_time_jump_and_zero_stamps_are_replaced(robot):
    robot.start("tracker")
    robot.play()
    before = robot.wait_for_persons(tracks_both_persons_with("rgb"))
    robot.frame_filter = lambda frame: replace(frame, stamp_ns=frame.stamp_ns - 10**12)
    after = robot.wait_for_persons(
        lambda m: (
            tracks_both_persons_with("rgb")(m)
            and get_header_stamp_ns(m) < get_header_stamp_ns(before)
        )
    )
    assert min(get_ids(after)) > max(get_ids(before))
    robot.frame_filter = lambda frame: replace(frame, stamp_ns=0)
    robot.wait_for_diagnostic("stamps are zero")
    robot.wait_for_persons()


def test_overload_drops_and_counts_frames_without_a_backlog(robot):
    robot.start("tracker", rgb_input=1280, threads=1, mode="rgb")
    robot.play(rate=5)
    stamps_ns = []
    robot.frame_filter = lambda frame: stamps_ns.append(frame.stamp_ns) or frame
    robot.wait_until(lambda: sum(m.camera == "rgb" for m in robot.persons) > 20, 60)
    newest_ns, start_index = stamps_ns[-1], len(robot.persons)
    robot.wait_until(lambda: len(robot.persons) > start_index + 3)
    assert get_header_stamp_ns(robot.persons[start_index + 3]) >= newest_ns - 2 * 10**8
    values = robot.wait_for_diagnostic_values("tracker: tracking")
    assert float(values["dropped_frames"]) > 0 and 0 < float(values["rate_hz"]) < 75
    assert float(values["max_latency_ms"]) >= float(values["latency_ms"])


def test_diagnostics_explain_a_silent_camera(robot):
    for publisher in robot.cameras.images.values():
        robot.node.destroy_publisher(publisher)
    robot.cameras = CameraPublisher(robot.node, qos_profile_sensor_data)
    override = {f"qos_overrides./{robot.namespace}/rgb/image.subscription.reliability": "reliable"}
    robot.start("brightness", **override)
    robot.wait_for_diagnostic("QoS mismatch")
    robot.start("tracker", rgb_topic="typo")
    robot.play()
    status = robot.wait_for_diagnostic("typo; the image topics are: ")
    assert f"/{robot.namespace}/thermal/image" in status.message
    assert robot.wait_for_persons().camera == "thermal" and "typo" in robot.log


def test_settings_are_validated_at_start_up_and_at_run_time(robot):
    def set_parameter(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        response = robot.call_service(
            SetParameters, "tracker/set_parameters", parameters=parameters
        )
        return response.results[0]

    robot.start("brightness", dark_levl=3)
    assert robot.processes["brightness"].wait(30) == 2 and "did you mean dark_level" in robot.log
    command = [sys.executable, "-m", "rgbt_mpt.nodes.tracker", "--ros-args", "-p", "epochs:=3"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode == 2 and "epochs is not a setting of the tracker" in process.stderr
    robot.start("tracker")
    robot.play()
    assert "less than 1" in set_parameter("rgb_score", 7.0).reason
    assert not set_parameter("detector", "x").successful
    assert not set_parameter("epochs", 3).successful
    assert set_parameter("dark_level", 250).successful
    robot.wait_for_persons(tracks_both_persons_with("thermal"))


def test_model_swaps_keep_ids_and_an_explicit_model_takes_precedence(robot, model):
    def publish_model(bundle):
        files = [msg.ModelFile(name=n, data=convert_to_byte_array(data)) for n, data in bundle]
        publisher.publish(msg.Model(files=files, digest=model_transfer.compute_digest(bundle)))

    publisher = robot.node.create_publisher(msg.Model, "model", LATCHED)
    robot.start("tracker")
    robot.play(replace(robot.simulated.scene, people=1))
    before = robot.wait_for_persons()
    publish_model(model_transfer.serialize_model(model))
    robot.wait_for_diagnostic("a student")
    publish_model([("../model.yaml", b"x")])
    robot.wait_for_diagnostic("still on a student")
    publish_model([])
    robot.wait_for_diagnostic("the base detector")
    assert get_ids(robot.wait_for_persons()) == get_ids(before)

    robot.processes["tracker"].terminate()
    robot.processes["tracker"].wait()
    robot.start("tracker", model=model)
    robot.wait_for_diagnostic("the topic model is ignored")
    robot.wait_for_persons()
    assert "a student" in robot.wait_for_diagnostic("is ignored").message
    assert publisher.get_subscription_count() == 0


def test_lifecycle_releases_the_inputs_and_no_id_repeats_after_a_restart(robot):
    def change_state(transition_id):
        transition = Transition(id=transition_id)
        return robot.call_service(
            ChangeState, "tracker/change_state", transition=transition
        ).success

    def get_state():
        return robot.call_service(GetState, "tracker/get_state").current_state.id

    def get_subscribed_topics():
        topics = robot.node.get_subscriber_names_and_types_by_node("tracker", f"/{robot.namespace}")
        return {name.removeprefix(f"/{robot.namespace}/") for name, _ in topics}

    robot.start("tracker")
    robot.play()
    robot.wait_for_persons()
    assert get_state() == State.PRIMARY_STATE_ACTIVE
    assert not change_state(Transition.TRANSITION_ACTIVATE)
    assert change_state(Transition.TRANSITION_DEACTIVATE)
    robot.wait_until(lambda: get_subscribed_topics() == {"model", "rig"})
    robot.wait_until(lambda: robot.persons[-1].status == "blind")
    assert "not active" in robot.call_service(srv.Follow, "follow", nearest=True).message
    assert change_state(Transition.TRANSITION_ACTIVATE)
    robot.wait_for_persons(lambda message: message.persons and message.status == "ok")

    robot.processes["tracker"].terminate()
    robot.processes["tracker"].wait()
    robot.wait_until(lambda: not robot.node.count_publishers(f"/{robot.namespace}/persons"))
    robot.start("tracker", start_active=False)
    assert get_state() == State.PRIMARY_STATE_UNCONFIGURED
    old_ids = set().union(*map(get_ids, robot.persons))
    for name in ("CONFIGURE", "CLEANUP", "CONFIGURE", "ACTIVATE"):
        assert change_state(getattr(Transition, f"TRANSITION_{name}"))
    assert min(get_ids(robot.wait_for_persons())) > max(old_ids)
    assert change_state(Transition.TRANSITION_ACTIVE_SHUTDOWN)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_every_node_exits_cleanly(robot, signal_number):
    robot.start("brightness", "tracker", "aligner", "teacher", "student")
    robot.play()
    robot.wait_for_persons()
    for name in ("student", "teacher", "aligner"):
        robot.wait_for_diagnostic_values(f"{name}: ")
    for process in robot.processes.values():
        process.send_signal(signal_number)
    # ros2 launch escalates to SIGKILL after 10 s.
    assert [process.wait(10) for process in robot.processes.values()] == [0] * 5


def test_check_on_live_topics(robot, options, tmp_path):
    robot.play()
    command = [sys.executable, "-m", "rgbt_mpt", "check", "-o", tmp_path / "check.png", *options]
    output = subprocess.check_output(command, text=True)
    assert "160x120 mono16" in output
    assert f"thermal_topic:=/{robot.namespace}/thermal/image" in output.splitlines()[-1]
