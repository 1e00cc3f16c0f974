"""What the launch files share.

`ros2 launch` runs under the system's Python, so this imports only ROS and the standard library.
"""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import (
    get_package_prefix,
    get_package_share_directory,
    get_packages_with_prefixes,
)
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
)
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from rgbt_mpt.nodes.common.dds_profile import get_publisher_variables

CONFIG_DIRECTORY = Path(get_package_share_directory("rgbt_mpt")) / "config"
RESPAWN_DELAY_S = 1.0
_EXIT_BAD_INPUT = 2
_PUBLISHER_PROFILE_PATH = CONFIG_DIRECTORY / "large_images.xml"
_TF_REMAPPINGS = [("/tf", "tf"), ("/tf_static", "tf_static")]
_COMMON_ARGUMENTS = {
    "namespace": ("", "The robot's namespace."),
    "params_file": (str(CONFIG_DIRECTORY / "params.yaml"), "Settings for all nodes."),
    "log_level": ("info", "debug, info, warn or error."),
    "use_sim_time": ("false", "Use /clock."),
    "respawn": ("true", "Restart a node that crashes."),
    "rviz": ("false", "Start the visualizer and RViz."),
    "visualizer": ("false", "Start the visualizer, for an RViz that runs elsewhere."),
    "drivers": ("", "A launch file of camera drivers, to start with the large-image DDS profile."),
}

Arguments = Mapping[str, str]


def create_launch_description(
    node_names: Sequence[str],
    create_actions: Callable[[Arguments], Iterable[Any]],
    **own_arguments: tuple[str | None, str],
) -> Any:
    """Declare the common arguments, every setting of `node_names`, and `own_arguments`.

    Each of `own_arguments` is (default, description). `create_actions` is called with the values
    of all arguments.
    """
    setting_arguments = {
        name: ("", f"{setting['description']} If set, it overrides params_file.")
        for name, setting in read_setting_declarations().items()
        if {*node_names, "visualizer"} & set(setting["nodes"])
    }
    declarations = {**_COMMON_ARGUMENTS, **setting_arguments, **own_arguments}

    def resolve_actions(context: Any) -> list[Any]:
        # Only the command line is checked: an including launch file passes all its arguments down.
        for name in (argument.partition(":=")[0] for argument in context.argv):
            if name in read_setting_declarations() and name not in declarations:
                raise ValueError(f"{name} is not a setting of {', '.join(node_names)}")
        arguments = {name: context.launch_configurations[name] for name in declarations}
        drivers = _include_drivers(arguments["drivers"], context.environment)
        return [*create_actions(arguments), *drivers]

    declare_actions = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in declarations.items()
    ]
    return LaunchDescription([*declare_actions, OpaqueFunction(function=resolve_actions)])


@cache
def read_setting_declarations() -> dict[str, Any]:
    """Run `list_parameters`, which has the nodes' Python environment, and parse its output."""
    executable = Path(get_package_prefix("rgbt_mpt")) / "lib/rgbt_mpt/list_parameters"
    return json.loads(subprocess.check_output([executable]))


def parse_boolean(arguments: Arguments, name: str) -> bool:
    value = arguments[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise ValueError(f"{name} must be true or false, got {arguments[name]!r}")
    return value in ("true", "1")


def create_nodes(node_names: Sequence[str], arguments: Arguments, **parameters: Any) -> list[Node]:
    """Create `node_names`, and the visualizer and RViz if `arguments` ask for them."""
    nodes = [create_node(name, arguments, **parameters) for name in node_names]
    return [*nodes, *_create_viewers(arguments, parameters)]


def create_node(
    name: str, arguments: Arguments, default_parameters: Sequence[Any] = (), **parameters: Any
) -> Node:
    """Create the node `name`.

    In order of rising priority, its parameters come from `default_parameters` (entries for
    launch_ros), the argument `params_file`, the other `arguments` and `parameters`.
    """
    values: dict[str, Any] = {"use_sim_time": parse_boolean(arguments, "use_sim_time")}
    for setting_name, setting in read_setting_declarations().items():
        value = parameters.pop(setting_name, arguments.get(setting_name) or None)
        if value is not None and name in setting["nodes"]:
            values[setting_name] = _parse_list(value) if setting["default"] == [] else value
    # Without a type, launch would parse a string as YAML, such as a path that consists of digits.
    typed_values = {
        key: value if isinstance(value, list) else ParameterValue(value, value_type=type(value))
        for key, value in (values | parameters).items()
    }
    return Node(
        package="rgbt_mpt",
        executable=name,
        namespace=arguments["namespace"],
        parameters=[*default_parameters, arguments["params_file"], typed_values],
        # The tracker listens to both the global and the namespaced TF topics.
        remappings=[] if name == "tracker" else _TF_REMAPPINGS,
        ros_arguments=["--log-level", arguments["log_level"]],
        additional_env=(
            get_publisher_variables(_PUBLISHER_PROFILE_PATH, os.environ) if name == "player" else {}
        ),
        output="screen",
        respawn=parse_boolean(arguments, "respawn"),
        respawn_delay=RESPAWN_DELAY_S,
        on_exit=_cancel_respawn_unless_crashed,
    )


def require_packages(feature: str, *package_names: str) -> None:
    """Raise an error that names those of `package_names` that are not installed."""
    if missing_names := sorted(set(package_names) - set(get_packages_with_prefixes())):
        debian_names = (f"ros-$ROS_DISTRO-{name.replace('_', '-')}" for name in missing_names)
        raise RuntimeError(
            f"{feature} needs {', '.join(missing_names)}: sudo apt install {' '.join(debian_names)}"
        )


def _parse_list(text: str) -> list[str]:
    """Parse `[a, b]` or a single item."""
    return [str(item) for item in yaml.safe_load(text)] if text.startswith("[") else [text]


def _cancel_respawn_unless_crashed(event: Any, _context: Any) -> Any:
    """A node that has refused its parameters would refuse them again."""
    if event.returncode in (0, _EXIT_BAD_INPUT):
        return EmitEvent(event=ShutdownProcess(process_matcher=matches_action(event.action)))
    return None


def _create_viewers(arguments: Arguments, parameters: Mapping[str, Any]) -> Iterator[Node]:
    if parse_boolean(arguments, "rviz"):
        require_packages("rviz:=true", "rviz2", "message_filters", "vision_msgs")
        yield Node(
            package="rviz2",
            executable="rviz2",
            namespace=arguments["namespace"],
            arguments=["-d", str(CONFIG_DIRECTORY / "rgbt_mpt.rviz")],
            parameters=[{"use_sim_time": parse_boolean(arguments, "use_sim_time")}],
            remappings=_TF_REMAPPINGS,
        )
    if parse_boolean(arguments, "rviz") or parse_boolean(arguments, "visualizer"):
        require_packages("visualizer:=true", "message_filters", "vision_msgs")
        yield create_node("visualizer", arguments, **parameters)


def _include_drivers(launch_path: str, environment: Mapping[str, str]) -> Iterator[GroupAction]:
    if launch_path:
        variables = get_publisher_variables(_PUBLISHER_PROFILE_PATH, environment)
        source = AnyLaunchDescriptionSource(str(Path(launch_path).expanduser()))
        # Without forwarding, our empty arguments cannot replace the drivers' defaults.
        yield GroupAction(
            [
                *(SetEnvironmentVariable(name, value) for name, value in variables.items()),
                IncludeLaunchDescription(source),
            ],
            forwarding=False,
        )
