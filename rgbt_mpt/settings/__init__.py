"""Every setting, declared once.

The YAML file, the command line, the ROS parameters and the reference page are generated from it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.settings.base import SettingsGroup as SettingsGroup
from rgbt_mpt.settings.detection import DetectorSettings as DetectorSettings
from rgbt_mpt.settings.detection import LightingSettings as LightingSettings
from rgbt_mpt.settings.detection import RigSettings as RigSettings
from rgbt_mpt.settings.learning import LabelSettings as LabelSettings
from rgbt_mpt.settings.learning import LiveLearningSettings as LiveLearningSettings
from rgbt_mpt.settings.learning import RunSettings as RunSettings
from rgbt_mpt.settings.learning import TrainSettings as TrainSettings
from rgbt_mpt.settings.position import PositionSettings as PositionSettings
from rgbt_mpt.settings.position import PositionTopicSettings as PositionTopicSettings
from rgbt_mpt.settings.robot import FollowSettings as FollowSettings
from rgbt_mpt.settings.robot import LifecycleSettings as LifecycleSettings
from rgbt_mpt.settings.robot import RobotSettings as RobotSettings
from rgbt_mpt.settings.sources import PALETTES as PALETTES
from rgbt_mpt.settings.sources import SourceSettings as SourceSettings
from rgbt_mpt.settings.sources import ThermalSettings as ThermalSettings
from rgbt_mpt.settings.tracking import TrackingSettings as TrackingSettings


class Settings(
    RunSettings,
    FollowSettings,
    LifecycleSettings,
    LiveLearningSettings,
    PositionTopicSettings,
    PositionSettings,
    RobotSettings,
    TrainSettings,
    LabelSettings,
    TrackingSettings,
    DetectorSettings,
    RigSettings,
    ThermalSettings,
    SourceSettings,
):
    """All settings. Each component reads only its own group."""

    _config_path: Path | None = None

    def with_overrides(self, origin: object = "settings", /, **values: Any) -> Settings:
        """Return a validated copy with `values` replaced. An error message starts with `origin`."""
        settings = validate_fields(Settings, self.model_dump(exclude_unset=True) | values, origin)
        settings._config_path = self._config_path
        return settings

    @staticmethod
    def from_file(path: Path) -> Settings:
        settings = validate_fields(Settings, read_yaml(path), path)
        settings._config_path = path
        return settings

    @property
    def input_paths(self) -> list[Path]:
        """The files and directories that the settings name, which no output may replace."""
        names = (self._config_path, self.rig, self.model, self.base_detector, *self.teacher)
        return [Path(name).expanduser() for name in names if name]


DYNAMIC_PARAMETERS = {
    name
    for group in (TrackingSettings, PositionSettings, LiveLearningSettings, TrainSettings)
    for name in group.model_fields
}
"""The settings that can be changed while a node runs."""
