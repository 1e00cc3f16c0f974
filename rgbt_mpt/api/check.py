"""`check`: the properties of a recording's streams, their problems, and the next command."""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.diagnostics.stream_inspection import StreamInspection
from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.file_io.atomic_write import validate_output_path, write_image
from rgbt_mpt.frames import Camera, Frame
from rgbt_mpt.position.sensor_check import describe_sensors
from rgbt_mpt.settings import Settings, SourceSettings, ThermalSettings
from rgbt_mpt.sources import palettes
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.factory import open_source
from rgbt_mpt.sources.mot import SEQUENCE_FILE

_FORWARDED_SETTINGS = (
    *SourceSettings.model_fields,
    *ThermalSettings.model_fields,
    "detector",
    "rig",
    "aligned",
)


@dataclass(frozen=True)
class CheckReport:
    facts: list[str]
    problems: list[str]
    """Each includes its remedy."""
    sheet: Path
    next_command: str

    def __str__(self) -> str:
        problems = [f"problem: {problem}" for problem in self.problems] or ["no problems found"]
        footer = [f"contact sheet: {self.sheet}", f"next: {self.next_command}"]
        return "\n".join([*self.facts, *problems, *footer])


def check(
    source: Path | str, settings: Settings | None = None, *, sheet: Path | str | None = None
) -> CheckReport:
    """Inspect a recording. The contact sheet is written to `sheet`, or to a temporary file."""
    settings = settings or Settings()
    recording = open_source(Path(source), settings, _infer_sequence_camera(Path(source), settings))
    inspection, sheet_path = inspect_frames(
        recording.read_frames(task="check"), settings, sheet, recording.input_paths
    )
    facts = [f"{camera} topic: {topic}" for camera, topic in recording.topics.items()]
    facts += inspection.facts
    if palette := recording.thermal_decoder.detected_palette:
        facts.append(f"thermal palette: {palette}, detected and inverted")
    sensor_facts, sensor_problems = describe_sensors(recording, settings)
    return CheckReport(
        facts=facts + sensor_facts,
        problems=recording.problems + inspection.problems + sensor_problems,
        sheet=sheet_path,
        next_command=_build_next_command(recording, settings, inspection.required_arguments),
    )


def inspect_frames(
    frames: Iterable[Frame],
    settings: Settings,
    sheet: Path | str | None,
    input_paths: Sequence[Path] = (),
) -> tuple[StreamInspection, Path]:
    """Inspect `frames`, and write the contact sheet, which may not replace any of `input_paths`."""
    if sheet:
        inputs = [*input_paths, *settings.input_paths]
        validate_output_path(Path(sheet), settings.overwrite, inputs=inputs)
        if not cv2.haveImageWriter(str(sheet)):
            raise BadInputError(f"{sheet}: the contact sheet's name must end in .png or .jpg")
    inspection = StreamInspection(frames, CameraDetectors(settings), settings)
    sheet_path = Path(sheet or Path(tempfile.mkdtemp(prefix="rgbt_mpt-"), "sheet.png"))
    write_image(sheet_path, inspection.contact_sheet)
    return inspection, sheet_path


def _infer_sequence_camera(path: Path, settings: Settings) -> Camera | None:
    """Return the camera of a MOTChallenge sequence: RGB if it has colors that are no palette."""
    if not (path / SEQUENCE_FILE).is_file():
        return None
    if settings.palette not in ("auto", "none"):
        return "thermal"
    for frame in open_source(path, settings, "thermal").read_frames(as_recorded=True):
        with suppress(BadFrameError):
            return "rgb" if palettes.has_natural_colors(frame.image) else "thermal"
    return "thermal"


def _build_next_command(
    recording: Source, settings: Settings, required_arguments: list[str]
) -> str:
    arguments = [str(recording.path)]
    for name in _FORWARDED_SETTINGS:
        flag, value = f"--{name.replace('_', '-')}", getattr(settings, name)
        if name in settings.model_fields_set and value and flag not in required_arguments[:1]:
            arguments += [flag] if value is True else [flag, str(value)]
    if required_arguments:
        command = ["check", *arguments, *required_arguments]
    elif "thermal" not in recording.counts or (recording.path / SEQUENCE_FILE).exists():
        command = ["track", *arguments, "--mode", recording.numbering_camera, "-o", "tracks.txt"]
    else:
        command = ["adapt", *arguments, "-o", "model"]
    return shlex.join(["rgbt-mpt", *command])
