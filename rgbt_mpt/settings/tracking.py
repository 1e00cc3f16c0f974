"""Settings for camera selection and tracking."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rgbt_mpt.settings.detection import LightingSettings

DEFAULT_THERMAL_SCORE = 0.5


class TrackingSettings(LightingSettings):
    """Tracking"""

    mode: Literal["auto", "rgb", "thermal", "fused"] = Field(
        default="auto",
        description="The camera that tracks: whichever has a usable image, one by name, or both.",
    )
    rgb_score: float = Field(
        default=0.4,
        gt=0,
        lt=1,
        description="Score threshold for an RGB detection to start a track. Raise it for fewer "
        "false positives and more false negatives.",
    )
    thermal_score: float = Field(
        default=0,
        ge=0,
        lt=1,
        description="The same for a thermal detection; 0 uses the model's threshold, or "
        f"{DEFAULT_THERMAL_SCORE} without one.",
    )
    max_lost_s: float = Field(
        default=1.5,
        ge=0,
        le=60,
        description="How long an undetected person can keep their ID by motion alone.",
    )
    gallery_timeout_s: float = Field(
        default=30.0,
        ge=0,
        le=3600,
        description="How long an undetected person's appearance stays in memory, to re-identify "
        "them. That of a followed person stays until following ends.",
    )
    predict_s: float = Field(
        default=0.5,
        ge=0,
        le=60,
        description="How long an occluded person is still reported, with a predicted box.",
    )
    max_detect_hz: float = Field(
        default=22.0,
        ge=1,
        le=1000,
        description="Maximum rate of detection passes; the frames between get predicted boxes. "
        "Raise it to detect on every frame.",
    )
    look_interval_s: float = Field(
        default=0.5,
        gt=0,
        le=3600,
        description="Interval between detection passes of the standby camera, which detect smoke "
        "and fill its galleries. Raise it to save CPU.",
    )
    compensate_motion: bool = Field(
        default=True, description="Estimate the camera's motion and compensate the tracks for it."
    )

    def get_start_score(self, camera: str) -> float:
        return self.rgb_score if camera == "rgb" else self.thermal_score or DEFAULT_THERMAL_SCORE
