"""Selection of the active camera, and of the action for each frame."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, get_other_camera
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.switching.camera_health import CameraHealth
from rgbt_mpt.switching.detection_comparator import DetectionComparator, StampedDetections
from rgbt_mpt.switching.faults import CameraFault, Faults
from rgbt_mpt.switching.lighting_classifier import measure_dark_fraction


class Action(Enum):
    SKIP = auto()
    """A standby frame that is not needed."""
    COAST = auto()
    """No camera is usable: extrapolate the tracks."""
    PREDICT = auto()
    """The camera is faster than `max_detect_hz`: skip the detector and predict the boxes."""
    DETECT = auto()
    """Run the detector, and pass its output to `add_detections`."""
    STANDBY = auto()
    """The detections are from the standby camera, and do not update the tracks."""
    TRACK = auto()
    """Update the tracks with the detections."""


@dataclass(frozen=True, eq=False)
class Decision:
    action: Action
    active_camera: Camera | None
    """None if no camera is usable."""
    faults: Faults
    simultaneous_detections: Detections | None = None
    """In `fused` mode, the other camera's detections at the time of the frame."""


class CameraSelector:
    """Prefers RGB: switches to thermal at once, and back with hysteresis."""

    def __init__(self, settings: TrackingSettings) -> None:
        self._settings = settings
        self.health = CameraHealth(settings)
        self._comparator = DetectionComparator(settings)

    def configure(self, settings: TrackingSettings) -> None:
        self._settings = self.health.settings = self._comparator.settings = settings

    def reset(self) -> None:
        self.health.reset()
        self._comparator.reset()

    def clear_detections(self) -> None:
        """Drop the stored detections, after a change of the reference frame."""
        self._comparator.clear_history()

    @property
    def faults(self) -> Faults:
        faults = {c: fault for c in CAMERAS if (fault := self.health.get_fault(c))}
        if not faults and self._comparator.rgb_misses_detections:
            faults["rgb"] = CameraFault.MISSED_DETECTIONS
        return {camera: faults[camera] for camera in self._enabled_cameras if camera in faults}

    @property
    def active_camera(self) -> Camera | None:
        faults = self.faults
        return next((camera for camera in self._enabled_cameras if camera not in faults), None)

    def select_action(
        self, frame: Frame, time_s: float, time_since_update_s: float | None
    ) -> Decision:
        """Return `SKIP`, `COAST`, `PREDICT` or `DETECT` for a frame at reference time `time_s`.

        `time_since_update_s` refers to this camera's last track update, and is None if the tracks
        need a detection pass.
        """
        camera = frame.camera
        is_due = self._is_standby_pass_due(camera, time_s)
        # RGB is always decoded, because its lighting decides the selection.
        is_needed = camera == "rgb" or is_due or self.active_camera != "rgb"
        if camera not in self._enabled_cameras or not is_needed:
            return self._create_decision(Action.SKIP)
        self.health.inspect_image(frame)
        active_camera = self.active_camera
        if active_camera is None:
            # A dim RGB frame is still better than no camera.
            is_live_rgb = camera == "rgb" and not self.health.streams["rgb"].frozen
            return self._create_decision(Action.DETECT if is_live_rgb else Action.COAST)
        if active_camera != camera:
            is_usable = self.health.get_fault(camera) is None
            return self._create_decision(Action.DETECT if is_usable and is_due else Action.SKIP)
        is_recent = (
            time_since_update_s is not None
            and 0 < time_since_update_s < 1 / self._settings.max_detect_hz
        )
        return self._create_decision(Action.PREDICT if is_recent else Action.DETECT)

    def add_detections(
        self, frame: Frame, time_s: float, detections: Detections, shared_bounds: Array | None
    ) -> Decision:
        """Return `STANDBY`, `COAST` or `TRACK` for a detection pass, which may switch the camera.

        `shared_bounds` is the region that both cameras observe, or None without a rig.
        """
        camera, mode = frame.camera, self._settings.mode
        is_compared = camera == "rgb" and mode == "auto"
        dark_fraction = measure_dark_fraction(frame.image, self._settings) if is_compared else 0.0
        stamped = StampedDetections(camera, time_s, detections, dark_fraction)
        periods_s = {name: stream.period_s for name, stream in self.health.streams.items()}
        is_standby = mode == "auto" and self.active_camera not in (camera, None)
        self._comparator.add_detections(stamped, is_standby, periods_s, shared_bounds)
        if self.active_camera is None:
            has_persons = len(detections.filter_by_score(self._settings.rgb_score))
            if not has_persons:
                return self._create_decision(Action.COAST)
        elif self.active_camera != camera:
            return self._create_decision(Action.STANDBY)
        other_camera, other = get_other_camera(camera), None
        if mode == "fused" and shared_bounds is not None:
            other = self._comparator.find_nearest(other_camera, time_s, periods_s[other_camera])
        return self._create_decision(Action.TRACK, other.detections if other else None)

    @property
    def _enabled_cameras(self) -> tuple[Camera, ...]:
        mode = self._settings.mode
        return CAMERAS if mode == "auto" or mode == "fused" else (mode,)

    def _is_standby_pass_due(self, camera: Camera, time_s: float) -> bool:
        if self._comparator.disagreement_count or self._settings.mode == "fused":
            return True
        elapsed_s = time_s - self._comparator.get_last_time_s(camera)
        return not 0 <= elapsed_s < self._settings.look_interval_s

    def _create_decision(self, action: Action, other: Detections | None = None) -> Decision:
        return Decision(action, self.active_camera, self.faults, other)
