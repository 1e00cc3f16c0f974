"""Monotonic stamps for the tracker's messages."""

from __future__ import annotations

MAX_CLAMPED_NS = 10**9
"""A larger step back is a reset of ROS time, as when a bag restarts, and is passed on."""


class OutputStamps:
    def __init__(self) -> None:
        self._header_stamp_ns = 0
        self._ros_stamp_ns = 0

    def get_timeout_stamp_ns(self) -> int:
        """Return the header stamp for a message that answers no frame: the last one plus 1 ns.

        A stamp that advanced with the clock could overtake the next frame, which arrives with
        latency, or from a paused bag.
        """
        return self._header_stamp_ns + 1

    def register(self, header_stamp_ns: int, ros_stamp_ns: int) -> int:
        """Record a message's stamps, and return `ros_stamp_ns` moved after the previous one."""
        if 0 <= self._ros_stamp_ns - ros_stamp_ns <= MAX_CLAMPED_NS:
            ros_stamp_ns = self._ros_stamp_ns + 1
        self._header_stamp_ns, self._ros_stamp_ns = header_stamp_ns, max(ros_stamp_ns, 0)
        return self._ros_stamp_ns
