"""The faults that each camera's own stream shows: timeout, signal loss, freeze and lighting."""

from __future__ import annotations

import math

import numpy as np

from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, get_other_camera
from rgbt_mpt.settings import LightingSettings
from rgbt_mpt.sources.stream_monitor import StreamMonitor, TimestampOrder
from rgbt_mpt.switching.faults import CameraFault
from rgbt_mpt.switching.lighting_classifier import Lighting, LightingClassifier

EXTERNAL_LIGHTING_TIMEOUT_S = 0.3
MAX_STUCK_PIXEL_COUNT = 8


class CameraHealth:
    def __init__(self, settings: LightingSettings) -> None:
        self.settings = settings
        self.reset()

    def reset(self) -> None:
        self.streams = {camera: StreamMonitor() for camera in CAMERAS}
        self._classifier = LightingClassifier(self.settings)
        self._lighting: Lighting | None = None
        self._external_lighting: Lighting | None = None
        self._has_thermal_signal = True
        self.mark_timed_out()

    def expect_thermal(self) -> None:
        """Start the thermal timeout now, because a recording is known to have that camera.

        A dark RGB frame that precedes the first thermal frame then does not count as blindness.
        """
        self._idle_s["thermal"] = 0.0

    def mark_timed_out(self) -> None:
        """Mark both cameras as `NO_FRAMES` until their next frame."""
        self._idle_s: dict[Camera, float] = dict.fromkeys(CAMERAS, math.inf)

    def set_lighting(self, lighting: Lighting) -> None:
        """Store a classification from the `brightness` node."""
        self._external_lighting = lighting

    def register_frame(self, frame: Frame) -> TimestampOrder:
        """Update the timeouts from the stamp of `frame`, without decoding it.

        A camera's idle time is measured on the other camera's clock, so the two may differ.
        """
        camera, other_camera = frame.camera, get_other_camera(frame.camera)
        previous_s = self.streams[camera].last_stamp_s
        order = self.streams[camera].classify_timestamp(frame.stamp_s)
        if order is TimestampOrder.LATE:
            return order
        step_s = 0.0 if previous_s is None else max(frame.stamp_s - previous_s, 0.0)
        if self._idle_s[camera]:  # the other camera sent a frame during this step
            step_s = min(step_s, self.streams[other_camera].period_s)
        self._idle_s[camera] = 0.0
        self._idle_s[other_camera] += max(step_s, 1e-9)
        return order

    def inspect_image(self, frame: Frame) -> None:
        """Update the faults that depend on the pixels of `frame`."""
        if frame.camera == "rgb":
            external = self._external_lighting
            age_s = abs(frame.stamp_ns - external.stamp_ns) / 1e9 if external else math.inf
            if external and not external.usable and age_s < EXTERNAL_LIGHTING_TIMEOUT_S:
                self._lighting = external
                return
            # An older usable classification does not apply: this may be the first dark frame.
            self._classifier.settings = self.settings
            self._lighting = external if age_s == 0 else self._classifier.classify(frame)
        else:
            self._has_thermal_signal = _has_signal(frame.image)
        self.streams[frame.camera].update_freeze_state(frame)

    def get_fault(self, camera: Camera) -> CameraFault | None:
        stream = self.streams[camera]
        if self._idle_s[camera] > stream.timeout_s:
            return CameraFault.NO_FRAMES
        if camera == "rgb" and self._lighting and not self._lighting.usable:
            return self._lighting.fault
        if camera == "thermal" and not self._has_thermal_signal:
            return CameraFault.NO_SIGNAL
        return CameraFault.FROZEN if stream.frozen else None


def _has_signal(image: Array) -> bool:
    """Return False for a constant or mostly NaN image. A live sensor has noise even on a wall."""
    stride = max(1, image.shape[1] // 80)
    values = image[::stride, ::stride].ravel()
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if 2 * finite.size < values.size:
        return False
    typical_value = np.sort(finite[:: max(1, finite.size // 8)][:7])[3:4]
    return int(np.count_nonzero(finite != typical_value)) > MAX_STUCK_PIXEL_COUNT
