import glob
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fixtures.models import create_untrained_model
from rclpy.action import ActionClient
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool, Trigger

from rgbt_mpt.detection.model_directory import Model
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.nodes.common.conversions import (
    LATCHED,
    action,
    convert_to_byte_array,
    msg,
    parse_rig_message,
)
from rgbt_mpt.nodes.common.node_process import start_node
from rgbt_mpt.online.model_transfer import compute_digest, serialize_model
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.settings import RobotSettings

NO_DELAYS = {"burst_interval_s": 0, "train_after_frames": 0}


def open_state(state_dir, namespace=""):
    return StateDirectory(RobotSettings(state_dir=str(state_dir)), namespace)


@pytest.fixture
def state(robot):
    return open_state(robot.directory, robot.namespace)


def list_images(state):
    return set(state.dataset.glob("images/*/*.png"))


def list_child_pids(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def is_process_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def kill_node(robot, name):
    robot.processes[name].kill()
    robot.processes[name].wait()


def test_aligner_calibrates_detects_drift_and_recalibrates(robot, state):
    rigs = robot.subscribe(msg.Rig, "rig", LATCHED)
    aligned_images = robot.subscribe(Image, "aligned/image", 1)
    robot.start("aligner", "teacher", rig="", **NO_DELAYS)
    robot.play()
    robot.wait_until(lambda: rigs and aligned_images and list_images(state), 120)
    first_rig, center = parse_rig_message(rigs[-1]), np.array([[320.0, 240]])
    assert first_rig == state.rig
    expected = robot.simulated.rig.points_to_thermal(center)
    assert first_rig.points_to_thermal(center) == pytest.approx(expected, abs=1)
    robot.frame_filter = lambda frame: (
        replace(frame, decode=lambda _: np.roll(frame.image, 12, 1))
        if frame.camera == "thermal"
        else frame
    )
    robot.wait_for_diagnostic("labeling is paused")
    robot.wait_until(lambda: parse_rig_message(rigs[-1]) != first_rig, 120)
    shift = parse_rig_message(rigs[-1]).points_to_thermal(center) - first_rig.points_to_thermal(
        center
    )
    assert shift == pytest.approx(np.array([[12, 0]]), abs=1)


def test_student_survives_cancel_and_crash_then_passes_and_rolls_back(robot, state, dataset):
    def send_goal():
        feedback.clear()
        future = client.send_goal_async(action.Train.Goal(), feedback.append)
        robot.wait_until(future.done)
        robot.wait_until(lambda: feedback and list_child_pids(robot.processes["student"]))
        return future.result()

    def wait_for_verdict(goal):
        future = goal.get_result_async()
        robot.wait_until(future.done, 240)
        return future.result().result.verdict

    feedback, models = [], robot.subscribe(msg.Model, "model", LATCHED)
    shutil.copytree(dataset, state.dataset)
    # One segment for each frame, because the gate needs as many as a longer recording has.
    for sample in Dataset(state.dataset).load_samples():
        Dataset(state.dataset).add(
            sample.path.stem,
            sample.load_image(),
            sample.labels,
            has_rgb_labels=sample.has_rgb_labels,
            is_validation=sample.is_validation,
            segment_id=sample.path.stem,
            stamp_s=sample.stamp_s,
        )
    robot.start("student", "tracker", epochs=6, int8=False, **NO_DELAYS)
    client = ActionClient(robot.node, action.Train, "train")
    robot.wait_until(client.server_is_ready)
    (goal := send_goal()).cancel_goal_async()
    assert wait_for_verdict(goal) == "cancelled"
    goal = send_goal()
    os.kill(list_child_pids(robot.processes["student"])[0], signal.SIGKILL)
    assert wait_for_verdict(goal) == "failed" and not models
    assert wait_for_verdict(send_goal()) == "passed" and feedback[-1].feedback.progress > 0.9
    robot.wait_for_diagnostic("a student")

    kill_node(robot, "tracker")
    robot.start("tracker")
    robot.play()
    robot.wait_until(lambda: "tracking with a student" in robot.log)
    assert robot.call_service(Trigger, "rollback").success
    assert not robot.call_service(Trigger, "rollback").success
    robot.wait_for_diagnostic("the base detector")
    robot.wait_for_persons()
    send_goal()
    training_pid = list_child_pids(robot.processes["student"])[0]
    kill_node(robot, "student")
    robot.wait_until(lambda: not is_process_alive(training_pid))


def test_training_starts_automatically_and_unproven_model_is_not_promoted(robot, state, dataset):
    shutil.copytree(dataset, state.dataset)
    robot.start("student", epochs=1, int8=False, train_after_frames=20)
    robot.wait_for_diagnostic("unproven", 180)
    assert state.trained.current is None and (state.directory / "candidate/report.html").exists()


def test_second_teacher_is_refused_and_stopped_recording_survives_a_restart(robot, state):
    pairs = robot.subscribe(msg.ImagePair, "pairs")
    robot.start("teacher")
    assert robot.call_service(SetBool, "teacher/record", data=False).success
    duplicate = start_node("teacher", robot.directory / "log", robot.namespace, **robot.parameters)
    assert duplicate.wait(60) == 2 and "another teacher node" in robot.log
    robot.processes["teacher"].terminate()
    robot.processes["teacher"].wait()
    robot.start("teacher", "aligner", **NO_DELAYS)
    robot.play()
    robot.wait_until(lambda: robot.node.count_subscribers("pairs") == 2 and pairs, 60)
    robot.wait_for_diagnostic("stopped")
    pairs.clear()
    robot.wait_until(lambda: sum(pair.last_of_burst for pair in pairs) >= 2, 60)
    assert not state.dataset.exists()
    assert robot.call_service(SetBool, "teacher/record", data=True).success
    robot.wait_until(lambda: list_images(state), 60)


def test_full_disk_pauses_only_the_recording(robot, state):
    state.directory.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=4k", "none", state.directory]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("needs permission to mount a tmpfs")
    try:
        (state.directory / "filler").write_bytes(bytes(4096))
        robot.start("tracker", "aligner", "teacher", quota_mb=0.3, **NO_DELAYS)
        robot.play()
        robot.wait_for_diagnostic("is full")
        robot.wait_for_persons()
        subprocess.run(["mount", "-o", "remount,size=1g", state.directory], check=True)
        first_images = robot.wait_until(lambda: list_images(state), 60)
        robot.wait_until(lambda: len(list_images(state) - first_images) > 2, 60)
        assert "stopped" in robot.call_service(SetBool, "teacher/record", data=False).message
        with state.lock_dataset():
            assert sum(file.stat().st_size for file in state.dataset.rglob("*.*")) < 0.3 * 2**20
    finally:
        subprocess.run(["umount", "--lazy", state.directory], check=True)


# For each node: the paths that appear when it writes, and the longest delay before the kill.
KILL_TRIGGERS = {
    "teacher": (["dataset/*/*/.partial-*", "dataset/images/*/*.png"], 0.02),
    "tracker": (["received/.partial-*", "received/[0-9]*"], 0.5),
    "student": ([".training-data", "training-data"], 0.005),
    "aligner": ([".partial-*", "rig.yaml"], 0.0),
}


def test_state_stays_consistent_when_each_node_is_killed_while_writing(robot, state, settings):
    """RGBT_MPT_KILLS sets the number of kills, for a longer trial."""

    def list_written_paths(name):  # unlike Path.glob, glob tolerates directories that disappear
        patterns = KILL_TRIGGERS[name][0]
        return {
            path for pattern in patterns for path in glob.glob(pattern, root_dir=state.directory)
        }

    def publish_new_model(index):
        bundle = [
            (name, data + b"#" * index * (name == "model.yaml")) for name, data in model_bundle
        ]
        files = [
            msg.ModelFile(name=name, data=convert_to_byte_array(data)) for name, data in bundle
        ]
        model_publisher.publish(msg.Model(files=files, digest=compute_digest(bundle)))
        return bundle

    model_bundle = serialize_model(create_untrained_model(robot.directory / "model", settings))
    model_publisher, generator = (
        robot.node.create_publisher(msg.Model, "model", LATCHED),
        random.Random(0),
    )
    snapshot = state.directory / "training-data"
    robot.start("aligner", "teacher", **NO_DELAYS)
    robot.play()
    robot.wait_until(lambda: list_images(state), 60)
    kill_node(robot, "teacher")
    for index in range(int(os.environ.get("RGBT_MPT_KILLS", len(KILL_TRIGGERS)))):
        name, parameters = list(KILL_TRIGGERS)[index % len(KILL_TRIGGERS)], {}
        # Give the node something new to write.
        if name == "teacher":
            for path in sorted(list_images(state))[2:]:
                Dataset(state.dataset).remove(path)
        elif name == "tracker":
            publish_new_model(index)
        elif name == "student":
            shutil.rmtree(snapshot, ignore_errors=True)
            parameters = {"train_after_frames": 1}
        else:
            kill_node(robot, "aligner")
            state.rig_file.unlink(missing_ok=True)
            parameters = {"rig": ""}
        old_paths, deadline_s = list_written_paths(name), time.monotonic() + 120
        robot.start(name, **parameters)
        while not list_written_paths(name) - old_paths:
            assert time.monotonic() < deadline_s, f"the {name} node wrote nothing\n{robot.log}"
            time.sleep(0.001)
        time.sleep(generator.uniform(0, KILL_TRIGGERS[name][1]))
        kill_node(robot, name)

        samples = Dataset(state.dataset).load_samples()
        assert samples and all(sample.load_image().shape == (120, 160) for sample in samples)
        assert state.received.current is None or Model.open(state.received.current).rig
        assert state.rig is None or state.rig.thermal_size == (160, 120)
        if name == "student" and snapshot.exists():
            assert len(Dataset(snapshot).load_samples()) == len(samples)
        if name == "aligner":
            robot.start("aligner", **NO_DELAYS)

    # The nodes resume from what the kills left behind.
    old_images, bundle = list_images(state), publish_new_model(index + 1)
    robot.start("teacher", "tracker")
    robot.wait_until(lambda: list_images(state) - old_images, 60)
    robot.wait_until(lambda: serialize_model(state.received.current) == bundle, 60)
    robot.wait_for_persons()


@pytest.fixture
def two_hosts(tmp_path):
    """Yield a command prefix for each of two network namespaces, and a link state setter."""
    names = [f"rgbt{os.getpid()}{suffix}" for suffix in "ab"]

    def run_ip(arguments):
        return subprocess.run(["ip", *arguments.split()], capture_output=True).returncode

    def create_prefix(name):
        # Each host has its own /dev/shm, or messages would bypass the link.
        (shared_memory := tmp_path / name).mkdir()
        script = 'mount --bind "$0" /dev/shm && exec "$@"'
        mount_namespace = ["unshare", "--mount", "sh", "-c", script, shared_memory]
        discovery = ["env", "-u", "ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET"]
        return ["ip", "netns", "exec", name, *mount_namespace, *discovery]

    if not shutil.which("ip") or run_ip(f"netns add {names[0]}"):
        pytest.skip("needs network namespaces")
    run_ip(f"netns add {names[1]}")
    run_ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
    for host_number, name in enumerate(names, 1):
        run_ip(f"-n {name} address add 10.77.0.{host_number}/24 dev wire")
        for device in ("lo", "wire"):
            run_ip(f"-n {name} link set {device} up")
    yield map(create_prefix, names), lambda state: run_ip(f"-n {names[1]} link set wire {state}")
    for name in names:
        run_ip(f"netns delete {name}")


WAIT_FOR_PERSONS_PROGRAM = """
import rclpy
from rgbt_mpt.nodes.common.conversions import msg
rclpy.init()
node, messages = rclpy.create_node("subscriber"), []
node.create_subscription(msg.TrackedPersons, "persons", messages.append, 10)
while sum(bool(message.persons) for message in messages) < 100:
    rclpy.spin_once(node)
"""


def test_robot_and_workstation_work_without_a_shared_disk(robot, two_hosts, recordings, settings):
    (robot_prefix, workstation_prefix), set_link_state = two_hosts
    robot_state = open_state(robot.directory / "robot")
    workstation_state = open_state(robot.directory / "workstation")
    workstation_state.trained.promote_model(
        create_untrained_model(robot.directory / "model", settings)
    )
    for name in ("player", "tracker", "aligner", "teacher", "student"):
        host = "workstation" if name in ("teacher", "student") else "robot"
        parameters = robot.parameters | NO_DELAYS | {"state_dir": robot.directory / host}
        if name == "player":
            parameters |= {"source": recordings / "lit", "loop": True}
        prefix = robot_prefix if host == "robot" else workstation_prefix
        robot.processes[name] = start_node(name, robot.directory / "log", "", prefix, **parameters)
    robot.wait_until(lambda: robot_state.received.current and list_images(workstation_state), 120)
    expected_bundle = serialize_model(workstation_state.trained.current)
    assert serialize_model(robot_state.received.current) == expected_bundle
    assert not robot_state.dataset.exists()

    set_link_state("down")
    command = [*robot_prefix, sys.executable, "-c", WAIT_FOR_PERSONS_PROGRAM]
    subprocess.run(command, check=True, timeout=90)
    shutil.rmtree(workstation_state.dataset)
    set_link_state("up")
    robot.wait_until(lambda: list_images(workstation_state), 120)
