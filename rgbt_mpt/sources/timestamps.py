"""Header stamps, with a fallback for drivers that set none."""

from __future__ import annotations

from typing import Any

MAX_REPEAT_COUNT = 2


def get_header_stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


class TimestampResolver:
    """Returns one camera's header stamps, or the receive time if they are zero or constant."""

    def __init__(self) -> None:
        self.uses_receive_time = False
        self._last_stamp_ns = 0
        self._repeat_count = 0
        self._offset_ns = 0

    def __call__(self, message: Any, received_ns: int) -> int:
        stamp_ns = get_header_stamp_ns(message)
        self._repeat_count = self._repeat_count + 1 if stamp_ns == self._last_stamp_ns else 0
        self._last_stamp_ns = stamp_ns
        self.uses_receive_time = not stamp_ns or self._repeat_count > MAX_REPEAT_COUNT
        if self.uses_receive_time:
            return received_ns + self._offset_ns
        if not self._repeat_count:
            self._offset_ns = stamp_ns - received_ns
        return stamp_ns
