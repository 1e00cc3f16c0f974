"""The reasons for which a camera cannot be used."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum

from rgbt_mpt.frames import Camera


class CameraFault(str, Enum):
    """Each value is the text in the `reason` field of the published messages."""

    NO_FRAMES = "no frames"
    NO_SIGNAL = "no signal"
    FROZEN = "frozen"
    DARK = "dark"
    GLARE = "glare"
    LOW_CONTRAST = "no contrast"
    NOISY = "noisy"
    MISSED_DETECTIONS = "misses people whom thermal sees"

    def __str__(self) -> str:
        return self.value


Faults = Mapping[Camera, CameraFault]
"""The fault of each camera that has one."""


def format_faults(faults: Faults) -> str:
    return "; ".join(f"{camera}: {fault.value}" for camera, fault in faults.items())
