"""Which settings each node uses. This module imports no ROS package."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from rgbt_mpt import settings as groups
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.settings import Settings, SettingsGroup


def _collect_names(*entries: type[SettingsGroup] | str) -> frozenset[str]:
    return frozenset(
        name
        for entry in entries
        for name in ([entry] if isinstance(entry, str) else entry.model_fields)
    )


_CAMERAS = ("rgb_topic", "thermal_topic", groups.ThermalSettings)
_DETECTING = (groups.DetectorSettings, "state_dir")

NODE_SETTINGS = {
    "aligner": _collect_names(
        *_CAMERAS,
        *_DETECTING,
        groups.RigSettings,
        groups.LightingSettings,
        "rgb_fov_deg",
        "burst_interval_s",
        "seed",
    ),
    "brightness": _collect_names("rgb_topic", groups.LightingSettings),
    "check": _collect_names(),
    "nav2_follower": _collect_names(groups.FollowSettings, "state_dir"),
    "player": _collect_names(
        groups.SourceSettings, groups.ThermalSettings, groups.PositionTopicSettings
    ),
    "student": _collect_names(*_DETECTING, groups.TrainSettings, "train_after_frames", "seed"),
    "teacher": _collect_names(
        *_DETECTING, "teacher", "max_frames", groups.LightingSettings, "quota_mb", "seed"
    ),
    "tracker": _collect_names(
        *_CAMERAS,
        *_DETECTING,
        groups.RigSettings,
        groups.TrackingSettings,
        groups.PositionSettings,
        groups.PositionTopicSettings,
        groups.LifecycleSettings,
    ),
    "visualizer": _collect_names(*_CAMERAS),
}


def drop_unused_settings(node_name: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` without the settings that the node does not use."""
    unused_names = set(Settings.model_fields) - NODE_SETTINGS[node_name]
    return {name: value for name, value in parameters.items() if name not in unused_names}


def resolve_node_settings(
    node_name: str, parameters: Mapping[str, Any], config_path: str, arguments: Sequence[str]
) -> Settings:
    """Validate `parameters` on top of the file `config_path`, and keep those that the node uses.

    A setting that the node does not use is an error, unless it is meant for all nodes: in the file
    `config_path`, or in a wildcard section of a `--params-file` among the command-line `arguments`.
    """
    settings = Settings.from_file(Path(config_path).expanduser()) if config_path else Settings()
    settings = settings.with_overrides("parameters", **parameters)
    unused_names = set(parameters) - NODE_SETTINGS[node_name]
    if unused_names and (rejected_names := unused_names - _find_shared_names(arguments)):
        name = min(rejected_names)
        users = [user for user, names in NODE_SETTINGS.items() if name in names]
        raise BadInputError(
            f"parameters: {name} is not a setting of the {node_name} node; "
            f"the nodes that use it are: {', '.join(users) or 'none'}"
        )
    used_values = drop_unused_settings(node_name, settings.model_dump(exclude_unset=True))
    return Settings().with_overrides("parameters", **used_values)


def _find_shared_names(arguments: Sequence[str]) -> set[str]:
    shared_names: set[str] = set()
    explicit_names = set()
    for option, value in zip(arguments, arguments[1:], strict=False):
        if option == "--params-file":
            # rcl has validated the file. BaseLoader reads scalars as text and builds no object.
            document = yaml.load(Path(value).read_bytes(), yaml.BaseLoader)
            shared_names.update(_iterate_wildcard_names(document))
        elif option in ("-p", "--param"):
            explicit_names.add(value.partition(":=")[0].rpartition(":")[2])
    return shared_names - explicit_names


def _iterate_wildcard_names(sections: Any) -> Iterator[str]:
    for key, section in sections.items() if isinstance(sections, dict) else ():
        if key.endswith("*") and isinstance(section, dict):
            yield from section.get("ros__parameters") or ()
        yield from _iterate_wildcard_names(section)
