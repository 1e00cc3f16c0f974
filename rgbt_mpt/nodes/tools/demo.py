"""The demo's live part: node processes calibrate, label and train while a bag plays."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import rclpy
from rclpy.action import ActionClient
from tqdm import tqdm

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common.conversions import LATCHED, action, msg
from rgbt_mpt.nodes.common.node_process import isolate_ros_domain, start_node
from rgbt_mpt.nodes.player import CameraPublisher, iterate_in_real_time
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source

NODE_NAMES = ("brightness", "tracker", "aligner", "teacher", "student")
START_TIMEOUT_S = 90.0
SETTLE_TIME_S = 2.0
"""For the nodes to process their queues, or to load a new model."""


class DemoRobot:
    def __init__(self, node: Any, processes: dict[str, Any], log_path: Path) -> None:
        self._node, self._processes, self._log_path = node, processes, log_path
        self._cameras = CameraPublisher(node)
        self._train_client = ActionClient(node, action.Train, "train")
        self._persons_messages: list[Any] = []
        node.create_subscription(msg.TrackedPersons, "persons", self._persons_messages.append, 100)
        node.create_subscription(msg.Rig, "rig", self._print_rig, LATCHED)
        self._wait_until(
            lambda: (
                self._train_client.server_is_ready()
                and node.count_subscribers("pairs")
                and self._cameras.images["rgb"].get_subscription_count() >= 3
            ),
            START_TIMEOUT_S,
        )

    def play_source(self, source: Source, task: str) -> Counter[str]:
        """Play in real time, and count the tracker's messages by camera."""
        self._persons_messages.clear()
        stamp_offset_ns = None
        for frame, _ in iterate_in_real_time(source.read_frames(task=task)):
            stamp_offset_ns = stamp_offset_ns or time.time_ns() - frame.stamp_ns
            self._cameras.publish(replace(frame, stamp_ns=frame.stamp_ns + stamp_offset_ns))
            rclpy.spin_once(self._node, timeout_sec=0)
        counts = Counter(message.camera for message in self._persons_messages)
        self._wait_until(lambda: False, SETTLE_TIME_S)
        return counts

    def train_student(self) -> tuple[str, str]:
        """Run the `train` action, and return its verdict and message."""
        with tqdm(desc="train", total=100, unit="%", disable=None) as bar:
            goal_future = self._train_client.send_goal_async(
                action.Train.Goal(),
                lambda message: bar.update(int(100 * message.feedback.progress) - bar.n),
            )
            self._wait_until(goal_future.done)
            result_future = goal_future.result().get_result_async()
            self._wait_until(result_future.done)
        self._wait_until(lambda: False, SETTLE_TIME_S)
        return result_future.result().result.verdict, result_future.result().result.message

    def _print_rig(self, rig: Any) -> None:
        tqdm.write(f"The aligner calibrated the rig; thermal_delay is {rig.thermal_delay:.3f} s.")

    def _wait_until(self, condition: Callable[[], object], timeout_s: float = float("inf")) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not condition() and time.monotonic() < deadline_s:
            rclpy.spin_once(self._node, timeout_sec=0.1)
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise BadInputError(
                        f"the {name} node exited with status {process.returncode}; "
                        f"see {self._log_path}"
                    )


@contextmanager
def start_demo_robot(settings: Settings, log_path: Path) -> Iterator[DemoRobot]:
    isolate_ros_domain()
    parameters = settings.model_dump(exclude_defaults=True)
    processes = {name: start_node(name, log_path, **parameters) for name in NODE_NAMES}
    rclpy.init(args=[], signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    try:
        yield DemoRobot(rclpy.create_node("demo"), processes, log_path)
    finally:
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            process.wait()
        rclpy.try_shutdown()
