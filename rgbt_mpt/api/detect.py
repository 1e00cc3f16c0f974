"""`detect`: writes one camera's detections as MOTChallenge text."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rgbt_mpt.api.track import MAX_ROW_OFFSET_S
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.thermal_correction import ThermalCorrector
from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.file_io.atomic_write import validate_output_path, write_atomically
from rgbt_mpt.frames import Camera, Frame
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.factory import list_input_paths, open_source
from rgbt_mpt.sources.mot import format_mot_lines
from rgbt_mpt.sources.synchronizer import synchronize_frames

MIN_SCORE = 0.005
"""Low enough for the whole precision-recall curve."""


def detect(
    source: Path | str, output: Path | str, camera: Camera, settings: Settings | None = None
) -> int:
    """Write the detections of `camera` down to `MIN_SCORE`, and return their count."""
    settings, source, output = settings or Settings(), Path(source), Path(output)
    input_paths = [source, *list_input_paths(source), *settings.input_paths]
    validate_output_path(output, settings.overwrite, inputs=input_paths)
    recording = open_source(source, settings, camera)
    recording.require_camera(camera)
    detectors, corrector = CameraDetectors(settings), ThermalCorrector(settings)
    model_rig = detectors.model.rig if detectors.model else None
    rig = RigSelection.from_settings(settings, model_rig).select_for_recording(recording.sizes)
    quarter_turns = rig.quarter_turns[camera] if rig else 0
    detection_count = 0
    with write_atomically(output) as temporary_path, temporary_path.open("w") as file:
        for frame_number, frame in _iterate_numbered_frames(recording, camera, rig):
            try:
                _, detections = corrector.detect(
                    detectors, frame, MIN_SCORE, quarter_turns, settings.stills
                )
            except BadFrameError as error:
                recording.log_skipped_frame(frame, error)
                continue
            ids = np.full(len(detections), -1)
            file.writelines(format_mot_lines(frame_number, ids, detections.xyxy, detections.scores))
            detection_count += len(detections)
    return detection_count


def _iterate_numbered_frames(
    source: Source, camera: Camera, rig: Rig | None
) -> Iterator[tuple[int, Frame]]:
    """Yield the frames of `camera`, each with the number of the nearest numbering-camera frame."""
    if camera == source.numbering_camera:
        return ((frame.sequence_number, frame) for frame in source.read_frames([camera], "detect"))
    frames = source.read_frames(task="detect")
    pairs = synchronize_frames(frames, rig, MAX_ROW_OFFSET_S)
    return ((pair.primary.sequence_number, pair.secondary) for pair in pairs if pair.secondary)
