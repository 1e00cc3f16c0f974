"""Inspection of both cameras' streams: facts, problems with their remedies, and a contact sheet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice

import cv2
import numpy as np

from rgbt_mpt import drawing
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.thermal_correction import ThermalCorrection, ThermalCorrector
from rgbt_mpt.diagnostics.stream_statistics import StreamStatistics
from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame
from rgbt_mpt.geometry.resize import scale_size
from rgbt_mpt.settings import Settings, ThermalSettings
from rgbt_mpt.sources.camera_offset import CameraOffsetEstimator
from rgbt_mpt.sources.stream_monitor import TimestampOrder
from rgbt_mpt.sources.thermal_decoding import MissingSettingError
from rgbt_mpt.switching.camera_health import CameraHealth
from rgbt_mpt.switching.faults import CameraFault
from rgbt_mpt.switching.lighting_classifier import measure_lighting

SHEET_COLUMN_COUNT = 6
PANEL_SIDE = 320
MIN_RATE_HZ = 3.0
MAX_CLOCK_OFFSET_S = 0.15
MIN_CORRECTION_FRAME_COUNT = 8


class StreamInspection:
    def __init__(
        self, frames: Iterable[Frame], detectors: CameraDetectors, settings: Settings
    ) -> None:
        self.facts: list[str] = []
        self.problems: list[str] = []
        self.required_arguments: list[str] = []
        """The flag and the value without which the source cannot be used, if any."""
        self._detectors, self._settings = detectors, settings
        statistics: dict[Camera, StreamStatistics] = {}
        offset_estimator = CameraOffsetEstimator()
        for frame in frames:
            if frame.camera not in statistics:
                statistics[frame.camera] = StreamStatistics(settings.stills)
            statistics[frame.camera].add(frame)
            offset_estimator.add(frame)
        panels: list[Array] = []
        for camera in CAMERAS:
            if camera not in statistics:
                self.problems.append(f"no {camera} camera; if there is one, set --{camera}-topic")
                continue
            samples = statistics[camera].decode_samples()
            self._report_stream(camera, statistics[camera])
            if samples:
                panels += self._inspect_samples(camera, samples)
        if offset_estimator.offset_s is not None and not settings.stills:
            self._report_clock_offset(offset_estimator.offset_s)
        self.contact_sheet = drawing.tile_images(
            panels or [np.zeros((240, PANEL_SIDE, 3), np.uint8)], SHEET_COLUMN_COUNT
        )

    def _report_clock_offset(self, offset_s: float) -> None:
        self.facts.append(f"clock offset: thermal stamps are about {offset_s:+.2f} s from RGB's")
        if abs(offset_s) > MAX_CLOCK_OFFSET_S:
            self.problems.append(
                f"the clock offset exceeds {MAX_CLOCK_OFFSET_S} s; use calibrate, not --aligned"
            )

    def _report_stream(self, camera: Camera, stream: StreamStatistics) -> None:
        fact = f"{camera}: {stream.frame_count} frames, {' and '.join(stream.format_counts)}"
        if not self._settings.stills:
            fact += (
                f", {stream.rate_hz:.1f} Hz, {stream.gap_count} gaps, "
                f"frozen {stream.frozen_fraction:.0%} of the time"
            )
        self.facts.append(fact)
        shutter_note = "a flat-field correction takes up to 3 s; otherwise " * (camera == "thermal")
        late_count = stream.order_counts[TimestampOrder.LATE]
        conditions = {
            f"cannot be decoded: {stream.decode_error}": stream.decode_error,
            "changes its size or encoding; fix the driver's format": len(stream.format_counts) > 1,
            f"has gaps of up to {stream.longest_gap_s:.1f} s; {shutter_note}check the cable, the "
            "recorder's disk and the QoS": stream.gap_count,
            f"freezes; {shutter_note}restart the driver": stream.frozen_fraction,
            f"has {late_count} frames with repeated or out-of-order stamps, which are skipped; "
            "fix the driver's stamps": late_count,
            "has a clock reset, which ends all tracks; use a monotonic clock": (
                stream.order_counts[TimestampOrder.RESTART]
            ),
            f"is slower than {MIN_RATE_HZ:g} Hz; raise its frame rate, or set --stills for "
            "independent images": 0 < stream.rate_hz < MIN_RATE_HZ,
        }
        self.problems += [f"{camera} {text}" for text, applies in conditions.items() if applies]
        if isinstance(stream.decode_error, MissingSettingError):
            self.required_arguments = [f"--{stream.decode_error.name}", stream.decode_error.value]

    def _inspect_samples(self, camera: Camera, frames: list[Frame]) -> list[Array]:
        """Report on the content of `frames`, and return one row of contact sheet panels."""
        is_usable = self._check_lighting(frames) if camera == "rgb" else self._check_signal(frames)
        correction = ThermalCorrection()
        if camera == "thermal" and is_usable:
            correction = self._estimate_correction(frames)
        detectors = self._detectors
        min_score = detectors.get_start_score(camera, self._settings)
        images = [
            detectors.prepare_image(correction.apply_polarity(f), stills=True) for f in frames
        ]
        detections = [
            detectors.detect(camera, image, frame.size, min_score, correction.quarter_turns)
            for image, frame in zip(images, frames, strict=True)
        ]
        person_count = sum(map(len, detections))
        self.facts.append(f"people in {camera}: {person_count} in {len(frames)} sampled frames")
        if is_usable and not person_count:
            self.problems.append(
                f"no person was detected in {camera}; walk through the view, and inspect the "
                "contact sheet"
            )
        indices = np.linspace(0, len(frames) - 1, SHEET_COLUMN_COUNT).astype(int)
        return [_draw_panel(frames[i], images[i], detections[i].xyxy) for i in indices]

    def _check_lighting(self, frames: list[Frame]) -> bool:
        """Report the lighting of the RGB `frames`, and return whether any of them is usable."""
        lightings = [measure_lighting(frame, self._settings) for frame in frames]
        counts = Counter(lighting.reason for lighting in lightings)
        fractions = [f"{reason} {count / len(frames):.0%}" for reason, count in counts.items()]
        self.facts.append(f"lighting: {', '.join(fractions)}")
        is_usable = any(lighting.usable for lighting in lightings)
        if not is_usable:
            self.problems.append("RGB is never usable, so it yields no labels; record in the light")
        return is_usable

    def _check_signal(self, frames: list[Frame]) -> bool:
        """Report the value range of the thermal `frames`, and return whether any has a signal."""
        values = np.concatenate([frame.image[::4, ::4].ravel() for frame in frames]).astype(float)
        if np.isfinite(values).any():
            low, high = np.percentile(values[np.isfinite(values)], [0.5, 99.5])
            self.facts.append(f"thermal range: {low:g} to {high:g}, in the camera's units")
        health = CameraHealth(self._settings)
        for frame in frames:
            health.register_frame(frame)
            health.inspect_image(frame)
            if health.get_fault("thermal") is not CameraFault.NO_SIGNAL:
                return True
        self.problems.append("thermal has no signal: its pixels are constant or NaN")
        return False

    def _estimate_correction(self, frames: list[Frame]) -> ThermalCorrection:
        """Report the polarity and rotation that the thermal `frames` need, and return them."""
        # Default settings make the corrector test the polarity even if the user has set one.
        corrector = ThermalCorrector(ThermalSettings())
        for frame in islice(cycle(frames), max(len(frames), MIN_CORRECTION_FRAME_COUNT)):
            corrector.detect(self._detectors, frame, 0.5, stills=True)
        correction = corrector.correction
        if correction.is_inverted:
            polarity = "black_hot" if self._settings.polarity == "white_hot" else "white_hot"
            self.problems.append(f"people appear colder than the scene; set --polarity {polarity}")
            self.required_arguments = self.required_arguments or ["--polarity", polarity]
        if correction.quarter_turns:
            self.facts.append("thermal is upside down, which track and calibrate correct")
        return correction


def _draw_panel(frame: Frame, image: Array, xyxy: Array) -> Array:
    panel = drawing.convert_to_bgr(cv2.resize(image, scale_size(frame.size, PANEL_SIDE)))
    box_numbers = np.arange(1, len(xyxy) + 1)
    drawing.draw_tracks(panel, box_numbers, xyxy * PANEL_SIDE / max(frame.size), box_numbers > 0)
    drawing.draw_text(panel, f"{frame.camera} {frame.sequence_number or ''}")
    return panel
