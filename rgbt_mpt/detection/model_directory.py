"""A model: one directory with everything that tracking and further training need."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from rgbt_mpt.detection.detector import get_input_side
from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.detection.runtime import get_int8_paths
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.frames import CAMERAS, Camera, Size
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import DetectorSettings

MODEL_FILE = "model.yaml"
RIG_FILE = "rig.yaml"
REPORT_FILE = "report.html"
REPLAY_BUFFER_DIRECTORY = "memory"
TRACKING_FILES = (
    MODEL_FILE,
    RIG_FILE,
    *(f"{camera}.onnx" for camera in CAMERAS),
    *(file.name for camera in CAMERAS for file in get_int8_paths(Path(camera))),
)
_TRAINING_FILES = (REPORT_FILE, *(f"{camera}.safetensors" for camera in CAMERAS))
_REPLAY_BUFFER_FILE = re.compile(
    rf"{REPLAY_BUFFER_DIRECTORY}/(rgb|thermal)/"
    r"(data(set)?\.yaml|(images|unlabelled|labels|details)/(train|val)/\d{3}\.(png|txt|json))"
)


def is_generated_model_file(relative_path: Path) -> bool:
    """Whether training writes this file of a model directory. All others belong to the user."""
    name = relative_path.as_posix()
    return name in (*TRACKING_FILES, *_TRAINING_FILES) or bool(_REPLAY_BUFFER_FILE.fullmatch(name))


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)

    format: Literal[1, 2]
    verdict: Literal["passed", "unproven"]
    normalization: NormalizationConfig = Field(
        validation_alias="normalisation", serialization_alias="normalisation"
    )
    started_from: str
    """The name of the detector that initialized the first student."""
    thermal_form: str = ""
    """The size and encoding of the thermal frames that the student was trained on."""
    thermal_side: int = Field(default=0, ge=0)
    """The longer side of those frames in pixels. 0 in format 1, like the next two fields."""
    thermal_input: int = Field(default=0, ge=0, le=2560)
    """The detector's input side for frames of `thermal_side`; 0 uses the default."""
    thermal_score: float = Field(default=0.0, ge=0, lt=1)
    """The score threshold that starts a track; 0 uses the default."""


@dataclass(frozen=True)
class Model:
    directory: Path
    manifest: Manifest
    rig: Rig | None

    @staticmethod
    def open(directory: Path) -> Model:
        if not (directory / MODEL_FILE).is_file():
            raise BadInputError(f"{directory} is not a model directory: it has no {MODEL_FILE}")
        manifest = validate_fields(
            Manifest, read_yaml(directory / MODEL_FILE), directory / MODEL_FILE
        )
        rig = Rig.load(directory / RIG_FILE) if (directory / RIG_FILE).exists() else None
        model = Model(directory, manifest, rig)
        for camera in CAMERAS:
            if not model.get_detector_path(camera).is_file():
                raise BadInputError(f"{model.get_detector_path(camera)} is missing")
        return model

    def save(self) -> None:
        content = yaml.safe_dump(
            self.manifest.model_dump(mode="json", by_alias=True), sort_keys=False
        )
        (self.directory / MODEL_FILE).write_text(content, encoding="utf-8")
        if self.rig:
            self.rig.save(self.directory / RIG_FILE)

    def get_input_side(self, camera: Camera, size: Size, settings: DetectorSettings) -> int:
        """`settings.thermal_input` has priority, then the stored value if it is for this `size`."""
        is_trained_size = camera == "thermal" and max(size) == self.manifest.thermal_side
        if is_trained_size and self.manifest.thermal_input and not settings.thermal_input:
            return self.manifest.thermal_input
        return get_input_side(camera, size, settings)

    def get_detector_path(self, camera: Camera) -> Path:
        return self.directory / f"{camera}.onnx"

    def get_replay_buffer_path(self, camera: Camera) -> Path:
        return self.directory / REPLAY_BUFFER_DIRECTORY / camera

    def get_weights_path(self, camera: Camera) -> Path:
        return self.directory / f"{camera}.safetensors"
