"""Online calibration: estimate the rig, monitor its drift, and select frame pairs for labeling."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

from rgbt_mpt.calibration.calibrator import Calibrator
from rgbt_mpt.calibration.drift_monitor import HIGH_SCORE_THRESHOLD, CalibrationDriftMonitor
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.frames import CAMERAS, Camera, Frame, Size
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.labeling.bursts import MAX_PAIR_OFFSET_S, BurstSelector
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.stream_monitor import StreamMonitor
from rgbt_mpt.sources.synchronizer import NearestTimeSynchronizer, Pair
from rgbt_mpt.switching.lighting_classifier import measure_lighting

log = logging.getLogger(__name__)

INITIAL_WINDOW_S = 12.0
MAX_PAIR_WAIT_S = 1.3
CALIBRATION_ADVICE = "walk around in the light"


@dataclass(frozen=True, eq=False)
class BurstPair:
    """One pair of a burst: a few seconds of consecutive frames that are labeled together."""

    thermal: Frame
    rgb: Frame | None
    """None if RGB is dark or missing."""
    rig: Rig | None
    burst_id: int
    is_last: bool
    """True for the last pair of its burst."""


class Aligner:
    """`add_frame` takes seconds when it completes a calibration window, so call it from a worker.

    It raises CancelledError if `stop_event` is set in the meantime.
    """

    def __init__(
        self,
        settings: Settings,
        state: StateDirectory,
        on_rig_selected: Callable[[Rig], None],
        stop_event: Event | None = None,
    ) -> None:
        self._settings, self._state, self._on_rig_selected = settings, state, on_rig_selected
        self.camera_models: dict[Camera, CameraModel | None] = {}
        self.rig: Rig | None = None
        self._detectors = CameraDetectors(settings)
        self._selection = RigSelection.from_settings(settings).with_calibrated_rig(state.rig)
        self._calibrator = Calibrator(
            self._detectors,
            settings,
            self.camera_models,
            initial_window_s=INITIAL_WINDOW_S,
            stop_event=stop_event,
        )
        self._has_calibrated = False
        self._sizes: dict[Camera, Size] = {}
        self._drift_monitor = CalibrationDriftMonitor()
        self._synchronizer = NearestTimeSynchronizer[Frame, Frame](
            MAX_PAIR_OFFSET_S, MAX_PAIR_WAIT_S
        )
        self._thermal_monitor = StreamMonitor()
        self._burst_selector = BurstSelector()
        self._burst_id = time.time_ns()  # unique across restarts

    @property
    def warning(self) -> str:
        """Why no RGB frames are selected for labeling; empty if they are."""
        error = self._calibrator.last_error
        advice = f"calibration failed: {error}" if error else CALIBRATION_ADVICE
        if fault := self._drift_monitor.fault:
            advice = "run calibrate again" if self._is_rig_user_specified else advice
            return f"{fault}; labeling is paused; {advice}"
        return "" if self.rig else f"no rig yet; {advice}"

    def apply_settings(self, settings: Settings) -> None:
        self._settings = self._calibrator.settings = settings

    def add_frame(self, frame: Frame) -> tuple[list[Pair[Frame, Frame]], list[BurstPair]]:
        """Return the pairs that `frame` completes, and those of them that belong to a burst."""
        if self._sizes.get(frame.camera) != frame.size:
            self._sizes[frame.camera] = frame.size
            self._select_rig()
        if self._needs_calibration and (rig := self._calibrator.add_frame(frame)):
            log.info("calibrated: error_px %s, thermal_delay %s s", rig.error_px, rig.thermal_delay)
            self._selection, self._has_calibrated = self._selection.with_calibrated_rig(rig), True
            self._select_rig()
            rig.save(self._state.rig_file)
        time_s = self.rig.get_reference_time_s(frame) if self.rig else frame.stamp_s
        if frame.camera == "rgb":
            pairs = self._synchronizer.add_secondary(time_s, frame)
        else:
            pairs = self._synchronizer.add_primary(time_s, frame)
        return pairs, [burst_pair for pair in pairs if (burst_pair := self._select_for_burst(pair))]

    @property
    def _is_rig_user_specified(self) -> bool:
        selection = self._selection
        return self.rig is not None and (selection.aligned or self.rig == selection.user_rig)

    @property
    def _needs_calibration(self) -> bool:
        """True for a stored rig too, because driver clocks differ at each start."""
        is_stale = not self._has_calibrated or self._drift_monitor.fault is not None
        return is_stale and len(self._sizes) == len(CAMERAS) and not self._is_rig_user_specified

    def _select_rig(self) -> None:
        self.rig = self._selection.select_for_sizes(self._sizes)
        self._drift_monitor = CalibrationDriftMonitor()
        self._calibrator.discard_window()
        self._calibrator.last_error = None
        self._has_calibrated &= self.rig is not None
        if self.rig:
            self._on_rig_selected(self.rig)

    def _select_for_burst(self, pair: Pair[Frame, Frame]) -> BurstPair | None:
        thermal, rgb, rig = pair.primary, pair.secondary, self.rig
        if not self._burst_selector.is_due(thermal.stamp_s, self._settings.burst_interval_s):
            return None
        self._thermal_monitor.update_freeze_state(thermal)
        rgb = rgb if rgb and measure_lighting(rgb, self._settings).usable else None
        if self._thermal_monitor.frozen or (rgb and rig is None):
            return None
        burst_boundary = self._burst_selector.accept(thermal.stamp_s, thermal.size)
        self._burst_id += burst_boundary.is_first
        if not (rgb and rig and {"rgb": rgb.size, "thermal": thermal.size} == rig.sizes):
            return BurstPair(thermal, None, rig, self._burst_id, burst_boundary.is_last)
        detections = self._detect_people(rgb, rig), self._detect_people(thermal, rig)
        self._drift_monitor.add(rgb.stamp_s, *detections, rig)
        if self._drift_monitor.fault:
            return None
        return BurstPair(thermal, rgb, rig, self._burst_id, burst_boundary.is_last)

    def _detect_people(self, frame: Frame, rig: Rig) -> Detections:
        image, quarter_turns = self._detectors.prepare_image(frame), rig.quarter_turns[frame.camera]
        return self._detectors.detect(
            frame.camera, image, frame.size, HIGH_SCORE_THRESHOLD, quarter_turns
        )
