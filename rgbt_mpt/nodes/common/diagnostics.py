"""A node's entries on `/diagnostics`."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

log = logging.getLogger(__name__)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

Health = tuple[bytes, str] | tuple[bytes, str, Mapping[str, float]]
"""The level, the message and, optionally, numeric values by key."""


class DiagnosticsPublisher:
    """Publishes one status for each entry of `callbacks`, and logs faults and their end once."""

    def __init__(self, node: Node) -> None:
        self.callbacks: dict[str, Callable[[], Health]] = {}
        self._node = node
        self._previous: dict[str, tuple[bytes, str]] = {}
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish(self) -> None:
        report = DiagnosticArray()
        report.header.stamp = self._node.get_clock().now().to_msg()
        report.status = [self._create_status(name, get()) for name, get in self.callbacks.items()]
        self._publisher.publish(report)

    def _create_status(self, name: str, health: Health) -> DiagnosticStatus:
        level, message = health[0], health[1]
        # A message in which only a measured number changes is logged once.
        current = level, re.sub(r"\d+\.\d+", "", message)
        previous = self._previous.get(name, (OK, ""))
        if current != previous and (level != OK or previous[0] != OK):
            log.log(logging.INFO if level == OK else logging.WARNING, "%s: %s", name, message)
        self._previous[name] = current
        numbers = health[2] if len(health) == 3 else {}
        values = {name: message} | {key: str(round(value, 2)) for key, value in numbers.items()}
        node_name = self._node.get_fully_qualified_name()
        return DiagnosticStatus(
            level=level,
            name=f"{node_name}: {name}",
            message=message,
            hardware_id=node_name,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
