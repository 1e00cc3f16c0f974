"""Settings for reading recordings and decoding thermal frames."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, model_validator

from rgbt_mpt.file_io.text_formats import normalize_name, read_yaml
from rgbt_mpt.settings.base import SettingsGroup

Palette = Literal[
    "auto", "none", "iron", "ironblack", "inferno", "magma", "plasma", "hot", "jet", "turbo",
    "rainbow", "viridis",
]  # fmt: skip
PALETTES = tuple(name for name in get_args(Palette) if name not in ("auto", "none"))


class SourceSettings(SettingsGroup):
    """Reading a source"""

    rgb_topic: str = Field(
        default="", description="The RGB image topic; selected automatically if empty."
    )
    thermal_topic: str = Field(
        default="", description="The thermal image topic; selected automatically if empty."
    )
    fps: float = Field(
        default=30.0,
        gt=0,
        le=1000,
        description="Frame rate of an image directory. If set, it overrides timestamps in names.",
    )
    stills: bool = Field(
        default=False, description="The images are independent, so timestamps are not used."
    )


class ThermalSettings(SettingsGroup):
    """Reading the thermal camera"""

    preset: str = Field(
        default="",
        description="A file name in config/cameras, such as lepton, with defaults for this group.",
    )
    picture_rows: int = Field(
        default=0,
        ge=0,
        description="The number of image rows; any further rows are telemetry. 0 keeps all rows.",
    )
    stacked: bool = Field(default=False, description="The frame is a preview above 16-bit data.")
    polarity: Literal["white_hot", "black_hot"] = Field(
        default="white_hot",
        description="Whether warm objects are bright or dark. If unset, tracking detects it.",
    )
    palette: Palette = Field(
        default="auto",
        description="The false-color palette to invert. auto detects it; none rejects false color.",
    )
    thermal_fov_deg: float = Field(
        default=0, ge=0, lt=180, description="Horizontal field of view, used without camera_info."
    )

    @model_validator(mode="after")
    def _apply_preset(self) -> ThermalSettings:
        presets = {
            path.stem: path for path in (Path(__file__).parents[1] / "presets").glob("*.yaml")
        }
        name = normalize_name(self.preset)
        if name and name not in presets:
            raise ValueError(f"unknown preset {name}; expected one of {', '.join(sorted(presets))}")
        for setting, value in read_yaml(presets[name]).items() if name else ():
            if setting not in self.model_fields_set:
                self.__dict__[setting] = value  # it stays unset, so another preset replaces it
        return self
