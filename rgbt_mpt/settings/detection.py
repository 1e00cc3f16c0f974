"""Settings for the rig, the detectors and the lighting classifier."""

from __future__ import annotations

import os
from typing import Literal

from pydantic import Field, model_validator

from rgbt_mpt.settings.base import SettingsGroup

DEFAULT_DETECTOR = "yolo11n.pt"


class RigSettings(SettingsGroup):
    """Camera alignment"""

    rig: str = Field(default="", description="A rig.yaml; it overrides the model's rig.")
    aligned: bool = Field(
        default=False, description="Both cameras have the same field of view and clock."
    )

    @model_validator(mode="after")
    def _validate_alignment(self) -> RigSettings:
        if self.rig and self.aligned:
            raise ValueError(f"rig ({self.rig}) and aligned are mutually exclusive")
        return self


class DetectorSettings(SettingsGroup):
    """Detection"""

    model: str = Field(default="", description="A model directory written by train or adapt.")
    detector: str = Field(
        default="",
        description="The person detector used without a model: an Ultralytics name, a checkpoint "
        f"or hf:REPO. If empty, RGBT_MPT_DETECTOR, or else {DEFAULT_DETECTOR}.",
    )
    rgb_input: int = Field(
        default=640,
        ge=96,
        le=2560,
        description="Longer side of the RGB detector's input, in pixels. Raise it for distant "
        "people; latency grows with its square.",
    )
    thermal_input: int = Field(
        default=0,
        ge=0,
        le=2560,
        description="The same for thermal; 0 uses the model's value, or the camera's size.",
    )
    runtime: Literal["auto", "openvino", "onnxruntime"] = Field(
        default="auto", description="auto is ONNX Runtime if CUDA is available, otherwise OpenVINO."
    )
    int8: bool = Field(
        default=True, description="Quantize detectors to INT8, and use them on x86 CPUs."
    )
    threads: int = Field(
        default=0, ge=0, le=256, description="CPU threads for inference; 0 is up to 4."
    )

    @property
    def named_detector(self) -> str:
        """The detector that the user selected, or an empty string."""
        return self.detector or os.environ.get("RGBT_MPT_DETECTOR", "")

    @property
    def base_detector(self) -> str:
        return self.named_detector or DEFAULT_DETECTOR


class LightingSettings(SettingsGroup):
    """Lighting classification"""

    dark_level: float = Field(
        default=50.0,
        ge=0,
        le=255,
        description="RGB is dark if its median is below this gray level. Raise it to switch to "
        "thermal earlier.",
    )
    recover_s: float = Field(
        default=1.0, ge=0, le=60, description="How long RGB must be usable before it is used again."
    )
