"""The tracking pipeline. Bags, directories, the Python API and live topics all feed it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.thermal_correction import ThermalCorrector
from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Camera, Frame, Size
from rgbt_mpt.geometry.boxes import Detections, Tracks
from rgbt_mpt.motion_compensation import MotionCompensator
from rgbt_mpt.position.estimator import PositionEstimator
from rgbt_mpt.position.person_positions import PersonPositions
from rgbt_mpt.reference_frame import ReferenceChange, ReferenceFrame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.stream_monitor import TimestampOrder
from rgbt_mpt.sources.thermal_decoding import ThermalDecoder
from rgbt_mpt.switching.camera_selector import Action, CameraSelector, Decision
from rgbt_mpt.switching.faults import CameraFault, Faults, format_faults
from rgbt_mpt.switching.fusion import fuse_detections
from rgbt_mpt.switching.lighting_classifier import Lighting
from rgbt_mpt.tracking.bytetrack import MIN_SCORE, ByteTracker
from rgbt_mpt.tracking.sensor_model import SensorModel

log = logging.getLogger(__name__)

Status = Literal["ok", "degraded", "blind"]


@dataclass(frozen=True, eq=False)
class Result:
    stamp_ns: int
    """The stamp of the input frame."""
    time_s: float
    """The same instant on the reference clock."""
    camera: Literal["rgb", "thermal", "fused", "none"]
    """The camera whose detections the tracks are based on."""
    status: Status
    """degraded: only a poor RGB frame is available. blind: no camera is usable."""
    faults: Faults
    reference: Camera
    """The camera whose pixels the boxes are in."""
    size: Size
    """The size of the reference image."""
    bounds: Array
    """The region of the reference image that the camera observes, as xyxy."""
    tracks: Tracks
    source: Camera
    """The camera of the input frame."""
    quarter_turns: int = 0
    """Counterclockwise quarter turns that make the reference image upright."""
    positions: PersonPositions | None = None
    """Bearings and metric positions, with one row for each track."""

    @property
    def reason(self) -> str:
        return format_faults(self.faults)


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        sizes: Mapping[Camera, Size] | None = None,
        *,
        detectors: CameraDetectors | None = None,
        selector: CameraSelector | None = None,
        tracker: ByteTracker | None = None,
        position_estimator: PositionEstimator | None = None,
        first_track_id: int = 1,
    ) -> None:
        """`sizes` are a recording's image sizes. Stages that are not given are built here."""
        self.settings = settings
        self.detectors = detectors or CameraDetectors(settings)
        self.tracker = tracker or ByteTracker(settings, first_track_id)
        self.position_estimator = position_estimator or PositionEstimator(
            settings, settings.thermal_fov_deg
        )
        self.on_bad_frame: Callable[[Camera, BadFrameError], None] = self._log_bad_frame
        self._selector = selector or CameraSelector(settings)
        self._reference = ReferenceFrame(
            RigSelection.from_settings(settings, _get_stored_rig(self.detectors)), sizes
        )
        self._thermal_decoder = ThermalDecoder(settings)
        self._thermal_corrector = ThermalCorrector(settings)
        self._motion_compensator = MotionCompensator(self._reference, self.position_estimator)
        self._last_stamp_ns = -1
        self._bad_frame_count = 0
        self._reset_selector()

    def step(self, frame: Frame) -> Result | None:
        """Process the next frame of either camera.

        Return None for a frame of the standby camera, an out-of-order frame or a corrupt one.
        """
        frame = self._thermal_decoder.decode(frame)
        if not self._register_frame(frame):
            return None
        self.position_estimator.add_frame(frame)
        time_s = self._reference.get_time_s(frame)

        try:
            time_since_update_s = self._get_time_since_update_s(frame.camera, time_s)
            decision = self._selector.select_action(frame, time_s, time_since_update_s)
            if decision.action is Action.DETECT:
                image, detections = self._detect(frame)
                shared_bounds = self._reference.shared_bounds
                decision = self._selector.add_detections(frame, time_s, detections, shared_bounds)
        except BadFrameError as error:
            self.on_bad_frame(frame.camera, error)
            return None

        match decision.action:  # TRACK and STANDBY follow only from DETECT
            case Action.TRACK:
                are_tracks_valid = self._reference.activate_camera(frame.camera)
                if not are_tracks_valid:
                    self.tracker.reset()
                self._compensate_camera_motion(frame, image)
                tracks = self._update_tracks(frame.camera, time_s, detections, decision)
            case Action.PREDICT:
                tracks = self.tracker.predict_tracks(time_s)
            case Action.COAST if (coast_time_s := self._get_coast_time_s(frame)) is not None:
                time_s, tracks = coast_time_s, self.tracker.coast_tracks(coast_time_s)
            case Action.STANDBY:
                self._motion_compensator.store_image(frame, image)
                if self.rig:
                    sensor = self._create_sensor_model(frame.camera)
                    self.tracker.update_galleries(time_s, detections, sensor)
                return None
            case _:  # SKIP, or the other camera coasts the tracks
                return None
        return self._create_result(frame.stamp_ns, time_s, frame.camera, tracks, decision)

    def handle_input_timeout(self, stamp_ns: int, time_s: float, camera: Camera = "rgb") -> Result:
        """Return a `blind` result when no frame arrives. `stamp_ns` is on the clock of `camera`."""
        self._selector.health.mark_timed_out()
        decision = Decision(Action.COAST, None, self._selector.faults)
        tracks = self.tracker.coast_tracks(time_s)
        return self._create_result(stamp_ns, time_s, camera, tracks, decision)

    @property
    def rig(self) -> Rig | None:
        return self._reference.rig

    @property
    def sizes(self) -> Mapping[Camera, Size]:
        return self._reference.sizes

    @property
    def reason(self) -> str:
        return format_faults(self._selector.faults)

    @property
    def input_geometry(self) -> dict[Camera, tuple[Size, int]]:
        """Each camera's image size, and the quarter turns that make its image upright."""
        return {c: (size, self._reference.get_quarter_turns(c)) for c, size in self.sizes.items()}

    def get_reference_time_s(self, frame: Frame) -> float:
        return self._reference.get_time_s(frame)

    def get_input_timeout_s(self, camera: Camera) -> float:
        return self._selector.health.streams[camera].timeout_s

    def configure(self, settings: Settings) -> None:
        """Apply changed dynamic parameters."""
        self.settings = self.tracker.settings = settings
        self._selector.configure(settings)
        self.position_estimator.configure(settings)

    def set_lighting(self, lighting: Lighting) -> None:
        self._selector.health.set_lighting(lighting)

    def set_calibrated_rig(self, rig: Rig) -> None:
        self._apply_reference_change(self._reference.set_calibrated_rig(rig))

    def set_detectors(self, detectors: CameraDetectors) -> None:
        self.detectors = detectors
        self.tracker.galleries.clear()  # embeddings of different networks are not comparable
        self._apply_reference_change(self._reference.set_model_rig(_get_stored_rig(detectors)))

    def _register_frame(self, frame: Frame) -> bool:
        """Handle changes of scene, clock and image size. Return False for an out-of-order frame."""
        if self.settings.stills and frame.stamp_ns != self._last_stamp_ns:
            self._reset_selector()
            self.tracker.reset()
        self._last_stamp_ns = frame.stamp_ns
        was_tracking = self._selector.active_camera in (frame.camera, None)
        order = self._selector.health.register_frame(frame)
        if order is TimestampOrder.LATE:
            return False
        if order is TimestampOrder.RESTART and was_tracking:
            self.tracker.reset()
        if self.sizes.get(frame.camera) != frame.size:
            self._apply_reference_change(self._reference.set_size(frame.camera, frame.size))
        return True

    def _reset_selector(self) -> None:
        self._selector.reset()
        if "thermal" in self.sizes:
            self._selector.health.expect_thermal()

    def _apply_reference_change(self, change: ReferenceChange) -> None:
        for mapping in change.box_mappings:
            self.tracker.transform_tracks(mapping)
        self.tracker.shift_clock(change.clock_shift_s)
        self._selector.clear_detections()

    def _get_time_since_update_s(self, camera: Camera, time_s: float) -> float | None:
        """Return None after a camera switch and while a track is tentative, to force detection."""
        needs_detections = self.tracker.sensor_name != camera or self.tracker.has_tentative_tracks
        return None if needs_detections else time_s - self.tracker.time_s

    def _detect(self, frame: Frame) -> tuple[Array, Detections]:
        """Return the detector's input image, and the detections in the reference frame."""
        min_score = min(MIN_SCORE, self.detectors.get_start_score(frame.camera, self.settings))
        quarter_turns = self._reference.get_quarter_turns(frame.camera)
        image, detections = self._thermal_corrector.detect(
            self.detectors, frame, min_score, quarter_turns, self.settings.stills
        )
        return image, self._reference.map_detections(frame.camera, detections)

    def _compensate_camera_motion(self, frame: Frame, image: Array) -> None:
        if self.settings.compensate_motion and not self.settings.stills:
            mapping = self._motion_compensator.estimate_mapping(frame, image, self.tracker.xyxy)
            if mapping:
                self.tracker.transform_tracks(mapping)

    def _create_sensor_model(self, camera: Camera) -> SensorModel:
        start_score = self.detectors.get_start_score(camera, self.settings)
        return SensorModel(camera, start_score, self._reference.get_bounds(camera))

    def _update_tracks(
        self, camera: Camera, time_s: float, detections: Detections, decision: Decision
    ) -> Tracks:
        if decision.simultaneous_detections is None:
            sensor = self._create_sensor_model(camera)
        else:
            detections = fuse_detections(detections, decision.simultaneous_detections)
            sensor = SensorModel("fused", self.settings.rgb_score, camera=camera)
        return self.tracker.update(time_s, detections, sensor)

    def _get_quarter_turns(self, camera: Camera) -> int:
        correction = self._thermal_corrector.correction.quarter_turns if camera == "thermal" else 0
        return (self._reference.get_quarter_turns(camera) + correction) % 4

    def _get_coast_time_s(self, frame: Frame) -> float | None:
        """Return the time to extrapolate the tracks to, or None if the other camera does that."""
        track_camera = self._reference.get_camera(frame.camera)
        if self.rig or track_camera == frame.camera:
            return self._reference.get_time_s(frame)
        # Without a rig, the clock of this camera is unrelated to the clock of the tracks.
        if self._selector.health.get_fault(track_camera) is not CameraFault.NO_FRAMES:
            return None
        return self.tracker.time_s + self._selector.health.streams[frame.camera].period_s

    def _create_result(
        self, stamp_ns: int, time_s: float, source: Camera, tracks: Tracks, decision: Decision
    ) -> Result:
        result = Result(
            stamp_ns=stamp_ns,
            time_s=time_s,
            source=source,
            camera=source if decision.simultaneous_detections is None else "fused",
            status="ok" if decision.active_camera else "degraded",
            faults=decision.faults,
            reference=self._reference.get_camera(source),
            size=self._reference.get_size(source),
            bounds=self._reference.get_bounds(source),
            tracks=tracks,
            quarter_turns=self._get_quarter_turns(self._reference.get_camera(source)),
        )
        if decision.action is Action.COAST:
            result = replace(result, camera="none", status="blind")
        return replace(result, positions=self.position_estimator.estimate(result, self.rig))

    def _log_bad_frame(self, camera: Camera, error: BadFrameError) -> None:
        self._bad_frame_count += 1
        if self._bad_frame_count.bit_count() == 1:  # at powers of two
            log.warning(
                "skipped a %s frame (%d in total): %s", camera, self._bad_frame_count, error
            )


def _get_stored_rig(detectors: CameraDetectors) -> Rig | None:
    return detectors.model.rig if detectors.model else None
