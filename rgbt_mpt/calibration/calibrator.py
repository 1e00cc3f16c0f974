"""Calibration attempts on consecutive windows of a stream, offline and on a robot."""

from __future__ import annotations

from collections.abc import Callable
from threading import Event

from rgbt_mpt.calibration.frame_buffer import WINDOW_S, CalibrationBuffer, CameraModels
from rgbt_mpt.calibration.solver import MIN_DURATION_S, solve_rig
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.errors import RefusedError
from rgbt_mpt.frames import Frame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import LightingSettings


class Calibrator:
    """Fills a window, solves it, and starts the next window.

    Windows last `initial_window_s`, or WINDOW_S after a refusal of a window with people in it.
    """

    def __init__(
        self,
        detectors: CameraDetectors,
        settings: LightingSettings,
        camera_models: CameraModels,
        *,
        initial_window_s: float = WINDOW_S,
        solve: Callable[[CalibrationBuffer], Rig] = solve_rig,
        stop_event: Event | None = None,
    ) -> None:
        self.settings = settings
        self._detectors, self._camera_models = detectors, camera_models
        self._initial_window_s = self._window_s = initial_window_s
        self._solve, self._stop_event = solve, stop_event
        self._buffer: CalibrationBuffer | None = None
        self.window_count = 0
        """The number of windows that were solved or refused."""
        self.refusal_count = 0
        """The number of refused windows that had light and people."""
        self.last_error: RefusedError | None = None
        self.most_relevant_error: RefusedError | None = None
        """The refusal with the most useful advice: the last with people, or else the first."""

    def add_frame(self, frame: Frame) -> Rig | None:
        """Add `frame`. If it completes a window, solve that, which takes seconds."""
        self._buffer = self._buffer or self._create_buffer()
        self._buffer.add_frame(frame)
        return self.solve_window() if self._buffer.is_full else None

    def solve_window(self) -> Rig | None:
        """Solve the frames added since the last attempt. On a refusal, set `last_error`."""
        buffer = self._buffer or self._create_buffer()
        self.discard_window()
        self.window_count += 1
        try:
            return self._solve(buffer)
        except RefusedError as error:
            self.last_error = error.with_traceback(None)  # the traceback references the buffer
        has_people = buffer.duration_s >= MIN_DURATION_S and buffer.has_people
        self._window_s = WINDOW_S if has_people else self._initial_window_s
        self.refusal_count += has_people
        if has_people or not self.most_relevant_error:
            self.most_relevant_error = self.last_error
        return None

    def discard_window(self) -> None:
        self._buffer = None

    def _create_buffer(self) -> CalibrationBuffer:
        return CalibrationBuffer(
            self._detectors, self.settings, self._camera_models, self._window_s, self._stop_event
        )
