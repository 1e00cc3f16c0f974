"""Settings for labeling and training."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rgbt_mpt.settings.base import SettingsGroup


class LabelSettings(SettingsGroup):
    """Labeling"""

    camera: Literal["rgb", "thermal"] = Field(
        default="thermal",
        description="The camera whose student is trained. With rgb, RGB frames are stored.",
    )
    teacher: tuple[str, ...] = Field(
        default=(),
        description="An additional RGB teacher, named like the detector. It may be large, and "
        "the option may be repeated.",
    )
    teacher_minutes: float = Field(
        default=2.0,
        ge=0,
        le=100_000,
        description="If no teacher is given, label and adapt add yolo11m.pt where it can be loaded "
        "and needs at most this long; 0 never adds it.",
    )
    max_frames: int = Field(
        default=600, ge=1, le=100_000, description="The maximum number of frames stored per source."
    )


class TrainSettings(SettingsGroup):
    """Training"""

    epochs: int = Field(
        default=16, ge=1, le=10_000, description="The maximum number of passes over the data."
    )
    train_minutes: float = Field(
        default=8.0,
        gt=0,
        le=100_000,
        description="Time budget; the schedule is shortened to fit it.",
    )


class LiveLearningSettings(SettingsGroup):
    """Learning on a robot"""

    burst_interval_s: float = Field(
        default=10.0,
        ge=0,
        le=86_400,
        description="Pause between the bursts of frames that are labeled.",
    )
    quota_mb: float = Field(
        default=500.0, gt=0, description="The maximum disk space of the data set."
    )
    train_after_frames: int = Field(
        default=150,
        ge=0,
        description="Train once this many new frames have people; 0 only on request.",
    )


class RunSettings(SettingsGroup):
    """General"""

    seed: int = Field(default=0, ge=0, lt=2**31, description="Seed of every random choice.")
    overwrite: bool = Field(default=False, description="Replace outputs that exist.")
