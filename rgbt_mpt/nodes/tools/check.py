"""`check` on live topics."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

import rclpy

from rgbt_mpt.api.check import CheckReport, inspect_frames
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import CAMERAS, Camera, Frame
from rgbt_mpt.nodes.common.base_node import OK, BaseNode
from rgbt_mpt.nodes.common.camera_subscriber import CameraSubscriber
from rgbt_mpt.nodes.common.image_subscriber import list_image_topics
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.topics import select_topics

DISCOVERY_POLL_S = 2.0
MAX_DISCOVERY_POLL_COUNT = 4
CAPTURE_DURATION_S = 8.0


def check_live(settings: Settings, output_path: Path | None) -> CheckReport:
    """Inspect the live camera topics, and write sample images to `output_path`."""
    rclpy.init(args=[])
    try:
        node = BaseNode("check")
        for _ in range(MAX_DISCOVERY_POLL_COUNT):  # DDS repeats a missed announcement after 3 s
            time.sleep(DISCOVERY_POLL_S)
            if len(list_image_topics(node)) >= len(CAMERAS):
                break
        requested_topics: dict[Camera, str] = {
            "rgb": settings.rgb_topic,
            "thermal": settings.thermal_topic,
        }
        topics = select_topics("the ROS graph", list_image_topics(node), requested_topics)
        topic_settings = {f"{camera}_topic": topic for camera, topic in topics.items()}
        node.settings = settings.with_overrides(**topic_settings)
        received_frames: list[Frame] = []
        subscribers = [
            CameraSubscriber(node, camera, received_frames.append, depth=10) for camera in topics
        ]

        def receive_frames() -> Iterator[Frame]:
            deadline_s = time.monotonic() + CAPTURE_DURATION_S
            while time.monotonic() < deadline_s:
                rclpy.spin_once(node, timeout_sec=0.1)
                yield from received_frames
                received_frames.clear()
            healths = [subscriber.get_health() for subscriber in subscribers]
            faults.extend(health[1] for health in healths if health[0] != OK)

        faults: list[str] = []
        inspection, output_path = inspect_frames(receive_frames(), settings, output_path)
    finally:
        rclpy.try_shutdown()
    if not inspection.facts:
        raise BadInputError("; ".join(faults))
    arguments = topic_settings | {"preset": settings.preset}
    command = [
        "ros2",
        "launch",
        "rgbt_mpt",
        "learn.launch.py",
        *(f"{name}:={value}" for name, value in arguments.items() if value),
    ]
    if inspection.required_arguments:
        command = ["rgbt-mpt", "check", *inspection.required_arguments]
    return CheckReport(
        inspection.facts, faults + inspection.problems, output_path, shlex.join(command)
    )
