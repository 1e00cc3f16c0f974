"""Real nodes in their own processes. The test process publishes and subscribes over real DDS."""

import itertools
import subprocess
import threading
import time
from dataclasses import replace
from functools import cache

import pytest

from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig

pytest.importorskip("rclpy")
DEFAULT_SCENE = Scene(seconds=12, seed=3, people=2, furniture=False, rgb_hz=15, ranges_m=(3, 6))
EXIT_TIMEOUT_S = 20
NAMESPACES = (f"robot{index}" for index in itertools.count())


@cache
def render_frames(scene):
    return [frame for frame in SimulatedRig(scene).read_frames() if frame.image is not None]


def loop_frames(scene):
    """Alternate forward and reverse playback, so that motion is continuous. Stamps start now."""
    frames, start_ns = render_frames(scene), time.time_ns()
    duration_ns = round(scene.seconds * 1e9)
    for lap in itertools.count():
        for frame in frames[:: -1 if lap % 2 else 1]:
            delay_ns = round(scene.thermal_delay_s * 1e9) * (frame.camera == "thermal")
            offset_ns = frame.stamp_ns - frames[0].stamp_ns - delay_ns
            offset_ns = duration_ns - offset_ns - 10**6 if lap % 2 else offset_ns
            yield replace(frame, stamp_ns=start_ns + lap * duration_ns + offset_ns + delay_ns)


class Robot:
    """One namespace. `frame_filter` maps each frame before it is published; None drops it."""

    def __init__(self, directory, settings):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray

        from rgbt_mpt.nodes.common.conversions import msg
        from rgbt_mpt.nodes.player import CameraPublisher

        self.namespace, self.directory, self.processes = next(NAMESPACES), directory, {}
        self.simulated = SimulatedRig(DEFAULT_SCENE)
        self.simulated.rig.save(rig_path := directory / f"{self.namespace}.yaml")
        self.parameters = {
            "detector": settings.detector,
            "rgb_input": 320,
            "state_dir": directory,
            "rig": rig_path,
        }
        self.killed_names = []
        self.state_directory = directory / self.namespace
        self.node = rclpy.create_node("test", namespace=self.namespace)
        self.cameras, self.frame_filter = CameraPublisher(self.node), lambda frame: frame
        self.persons = self.subscribe(msg.TrackedPersons, "persons")
        self._diagnostics = self.subscribe(DiagnosticArray, "/diagnostics")
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._stop_event, self._threads = threading.Event(), []
        self._start_thread(self._spin)

    def start(self, *names, **parameters):
        from rgbt_mpt.nodes.common.node_process import start_node

        for name in names:
            self.processes[name] = start_node(
                name, self.directory / "log", self.namespace, **self.parameters | parameters
            )

    def play(self, scene=DEFAULT_SCENE, rate=1.0):
        from rgbt_mpt.nodes.player import iterate_in_real_time

        def publish_frames():
            for frame, _ in iterate_in_real_time(loop_frames(scene), rate):
                if self._stop_event.is_set():
                    return
                if filtered_frame := self.frame_filter(frame):
                    self.cameras.publish(filtered_frame)

        render_frames(scene)
        self._start_thread(publish_frames)

    def turn_lights_off(self):
        self.frame_filter = lambda frame: (
            replace(frame, decode=lambda _: frame.image // 64) if frame.camera == "rgb" else frame
        )

    def subscribe(self, message_type, topic, qos=100):
        """Return the list to which received messages are appended."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def wait_until(self, condition, timeout_s=30):
        deadline_s = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline_s, self.log
            time.sleep(0.02)
        return value

    def wait_for_persons(self, condition=lambda message: message.persons):
        """Return the next `persons` message that satisfies `condition`."""
        start_index = len(self.persons)
        return self.wait_until(lambda: next(filter(condition, self.persons[start_index:]), None))

    def wait_for_diagnostic(self, text, timeout_s=30):
        """Return the next status whose message contains `text`."""
        return self._wait_for_status(lambda status: text in status.message, timeout_s)

    def wait_for_diagnostic_values(self, name, timeout_s=30):
        """Return the values of the next status whose name contains `name`."""
        status = self._wait_for_status(lambda status: name in status.name, timeout_s)
        return {pair.key: pair.value for pair in status.values}

    def call_service(self, service_type, service_name, **request):
        client = self.node.create_client(service_type, service_name)
        self.wait_until(client.service_is_ready)
        future = client.call_async(service_type.Request(**request))
        self.wait_until(future.done)
        return future.result()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def close(self):
        self._stop_event.set()
        for process in self.processes.values():
            process.terminate()
        for name, process in self.processes.items():
            try:
                process.wait(EXIT_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                self.killed_names.append(name)
        for thread in self._threads:
            thread.join()
        self._executor.shutdown()
        self.node.destroy_node()

    def _wait_for_status(self, condition, timeout_s):
        start_index = len(self._diagnostics)

        def find_status():
            statuses = (s for report in self._diagnostics[start_index:] for s in report.status)
            return next(
                (s for s in statuses if f"/{self.namespace}/" in s.name and condition(s)), None
            )

        return self.wait_until(find_status, timeout_s)

    def _spin(self):
        while not self._stop_event.is_set():
            self._executor.spin_once(0.05)

    def _start_thread(self, target):
        self._threads.append(threading.Thread(target=target))
        self._threads[-1].start()


@pytest.fixture(scope="session")
def _ros_context():
    import rclpy

    from rgbt_mpt.nodes.common.node_process import isolate_ros_domain

    isolate_ros_domain()
    rclpy.init(args=[], signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def create_robot(_ros_context, settings, tmp_path):
    robots = []
    (tmp_path / "log").touch()
    yield lambda: robots.append(Robot(tmp_path, settings)) or robots[-1]
    for robot in robots:
        robot.close()
    assert "Traceback" not in robots[0].log and "XMLPARSER" not in robots[0].log
    assert not any(robot.killed_names for robot in robots), "a node ignored SIGTERM"


@pytest.fixture
def robot(create_robot):
    return create_robot()
