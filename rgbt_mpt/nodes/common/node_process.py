"""Nodes as child processes, for the demo, the tests and the benchmarks."""

from __future__ import annotations

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rgbt_mpt.nodes.common.node_settings import drop_unused_settings

_PR_SET_PDEATHSIG = 1


def isolate_ros_domain() -> None:
    """Select a random domain ID and restrict discovery to this machine, before `rclpy.init`."""
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        ROS_DOMAIN_ID=str(random.SystemRandom().randint(30, 100)),
    )
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def start_node(
    name: str, log_path: Path, namespace: str = "", prefix: Sequence[str] = (), **parameters: Any
) -> subprocess.Popen[bytes]:
    """Start the node `name` under the command `prefix`. It gets SIGTERM when this process ends.

    `parameters` may be shared between nodes: the settings that this node does not use are dropped.
    """
    arguments = ["--ros-args", "-r", f"__ns:=/{namespace}"]
    for key, value in drop_unused_settings(name, parameters).items():
        arguments += ["-p", f"{key}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    prctl = ctypes.CDLL(None).prctl
    with log_path.open("ab") as log_file:
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", f"rgbt_mpt.nodes.{name}", *arguments],
            stdout=log_file,
            stderr=log_file,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
        )
