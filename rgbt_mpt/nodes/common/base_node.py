"""The base class of all nodes: settings as parameters, diagnostics and workers."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common.dds_profile import use_subscriber_profile
from rgbt_mpt.nodes.common.diagnostics import ERROR as ERROR
from rgbt_mpt.nodes.common.diagnostics import OK as OK
from rgbt_mpt.nodes.common.diagnostics import WARN as WARN
from rgbt_mpt.nodes.common.diagnostics import DiagnosticsPublisher
from rgbt_mpt.nodes.common.diagnostics import Health as Health
from rgbt_mpt.nodes.common.node_settings import NODE_SETTINGS, resolve_node_settings
from rgbt_mpt.nodes.common.worker import Worker
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.settings import DYNAMIC_PARAMETERS, Settings

DIAGNOSTICS_PERIOD_S = 0.5
_ROS_PARAMETER_PREFIXES = ("use_sim_time", "qos_overrides.", "start_type_description_service")
_LOGGER_NAMES = ("rgbt_mpt", "__main__")


class BaseNode(Node):
    """Declares `NODE_SETTINGS[name]` as parameters, and accepts `config` and `own_parameters`."""

    tolerates_dropped_images = False
    """If true, images are best effort while they arrive over UDP; see `watchdog` for the reason."""

    def __init__(self, name: str, *own_parameters: str) -> None:
        # The process's first node creates the DDS participant.
        with use_subscriber_profile() as receives_over_udp:
            super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.prefers_best_effort = self.tolerates_dropped_images and receives_over_udp
        self._log_handler = _RosLogHandler(self.get_logger())
        for logger_name in _LOGGER_NAMES:
            logging.getLogger(logger_name).addHandler(self._log_handler)
        self._workers: list[Worker] = []
        self.settings = self._declare_settings(name, ("config", *own_parameters))
        self.add_on_set_parameters_callback(self._handle_parameter_change)
        self.state = StateDirectory(self.settings, self.get_namespace())
        self.diagnostics = DiagnosticsPublisher(self)
        self.diagnostics_timer = self.create_steady_timer(
            DIAGNOSTICS_PERIOD_S, self.diagnostics.publish
        )

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer that keeps running while simulated time is paused."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def create_worker(self, queue_size: int) -> Worker:
        """Create a worker that is stopped before the node is destroyed."""
        self._workers.append(Worker(queue_size))
        return self._workers[-1]

    def add_diagnostic(self, name: str, get_health: Callable[[], Health]) -> None:
        self.diagnostics.callbacks[name] = get_health

    def get_optional_parameter(self, name: str, default: Any = None) -> Any:
        """Return the value of a parameter that is not a setting, or `default` if it is unset."""
        return self.get_parameter(name).value if self.has_parameter(name) else default

    def apply_settings(self, settings: Settings) -> None:
        """Called with the new settings after a parameter has changed."""

    def prepare_shutdown(self) -> bool:
        """Polled after a stop signal. The executor keeps running until it returns True."""
        return True

    def stop_workers(self) -> None:
        for worker in self._workers:
            worker.stop()

    def destroy_node(self) -> None:
        for logger_name in _LOGGER_NAMES:
            logging.getLogger(logger_name).removeHandler(self._log_handler)
        super().destroy_node()

    def _declare_settings(self, node_name: str, own_parameters: Sequence[str]) -> Settings:
        overrides = {
            name: parameter.value
            for name, parameter in self.get_parameters_by_prefix("").items()
            if not name.startswith(_ROS_PARAMETER_PREFIXES) and name not in own_parameters
        }
        settings = resolve_node_settings(
            node_name,
            {name: value for name, value in overrides.items() if value is not None},
            str(self.get_optional_parameter("config", "")),
            sys.argv,
        )
        for name in overrides:
            self.undeclare_parameter(name)
        for name in sorted(NODE_SETTINGS[node_name]):
            descriptor = ParameterDescriptor(
                description=Settings.model_fields[name].description,
                read_only=name not in DYNAMIC_PARAMETERS,
                dynamic_typing=True,
            )
            value = getattr(settings, name)
            if isinstance(value, tuple):
                value = list(value) or None  # rclpy cannot infer the type of an empty list
            self.declare_parameter(name, value, descriptor, ignore_override=True)
        return settings

    def _handle_parameter_change(self, parameters: list[Any]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in Settings.model_fields}
        try:
            self.settings = self.settings.with_overrides("parameters", **changes)
        except BadInputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.apply_settings(self.settings)
        return SetParametersResult(successful=True)


class _RosLogHandler(logging.Handler):
    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity for each call site.
        if record.levelno >= logging.WARNING:
            self._ros_logger.warning(self.format(record))
        else:
            self._ros_logger.info(self.format(record))
