"""The `tracker` node: a lifecycle node that runs the pipeline on both camera topics."""

from __future__ import annotations

import logging
import time
from typing import Any

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import CAMERAS, Frame
from rgbt_mpt.nodes.common.base_node import ERROR, OK, WARN, Health
from rgbt_mpt.nodes.common.camera_subscriber import CameraSubscriber
from rgbt_mpt.nodes.common.conversions import LATCHED, msg, parse_rig_message
from rgbt_mpt.nodes.common.follow_server import FollowServer
from rgbt_mpt.nodes.common.lifecycle import ManagedNode
from rgbt_mpt.nodes.common.model_receiver import ModelReceiver
from rgbt_mpt.nodes.common.output_stamps import OutputStamps
from rgbt_mpt.nodes.common.person_publisher import PersonPublisher
from rgbt_mpt.nodes.common.position_inputs import PositionInputs
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.nodes.common.stream_statistics import StreamStatistics
from rgbt_mpt.nodes.common.track_id_store import TrackIdStore
from rgbt_mpt.online.state_directory import remove_temporary_paths
from rgbt_mpt.pipeline import Pipeline, Result
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.timestamps import get_header_stamp_ns
from rgbt_mpt.switching.lighting_classifier import Lighting
from rgbt_mpt.tracking.target_selector import TargetSelector

log = logging.getLogger(__name__)

MIN_INPUT_TIMEOUT_S = 0.5
FIRST_INPUT_TIMEOUT_S = 3.0
TIMEOUT_POLL_S = 0.2


class TrackerNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        self._person_publisher = PersonPublisher(self)
        self._follow_server = FollowServer(self)
        self._model_worker = self.create_worker(queue_size=4)
        self._stamps = OutputStamps()
        self._statistics = StreamStatistics()
        self._last_result: Result | None = None
        """The last result that answered a frame, which was at `_last_result_s`."""
        self._last_result_s = time.monotonic()
        if self.settings.start_active:
            self.configure_and_activate()

    def load(self) -> None:
        self._track_ids = TrackIdStore(self.state.directory / "next_track_id")
        self._pipeline = self._create_pipeline(self._track_ids.first_id)
        self._model_receiver = ModelReceiver(self, self._pipeline, self._model_worker)
        self.create_subscription(msg.Rig, "rig", self._handle_rig, LATCHED)
        log.info("tracking with %s", self._model_receiver.get_health()[1])

    def start(self) -> None:
        self._pipeline.configure(self.settings)
        self._activation_s = time.monotonic()
        self._cameras = {
            camera: CameraSubscriber(self, camera, self._handle_frame, 2, decode_thermal=False)
            for camera in CAMERAS
        }
        self._pipeline.on_bad_frame = lambda camera, error: self._cameras[camera].report_bad_frame(
            error
        )
        PositionInputs(self, self._pipeline.position_estimator, self._cameras)
        self._follow_server.start(TargetSelector(self._pipeline.tracker))
        self.create_subscription(msg.Lighting, "lighting", self._handle_lighting, LATCHED)
        self.create_steady_timer(TIMEOUT_POLL_S, self._check_input_timeout)
        self.add_diagnostic("tracking", self._get_health)

    def stop(self) -> None:
        self._publish_timeout()
        self._follow_server.stop(self.get_clock().now().nanoseconds)

    def unload(self) -> None:
        self._last_result = None
        self._cameras = {}
        del self._pipeline, self._model_receiver

    def apply_settings(self, settings: Settings) -> None:
        if self.is_active:
            self._pipeline.configure(settings)

    def _create_pipeline(self, first_track_id: int) -> Pipeline:
        """Use the stored model and rig, unless they are invalid or the settings name others."""
        remove_temporary_paths(self.state.received.directory)
        try:
            model = self.settings.model or self.state.received.current or self.state.trained.current
            settings = self.settings.with_overrides(model=str(model or ""))
            pipeline = Pipeline(settings, first_track_id=first_track_id)
            if rig := self.state.rig:
                pipeline.set_calibrated_rig(rig)
        except BadInputError as error:
            # This raises again if the settings are the cause.
            pipeline = Pipeline(self.settings, first_track_id=first_track_id)
            log.warning("ignoring the model and rig in %s: %s", self.state.directory, error)
        return pipeline

    def _handle_frame(self, frame: Frame) -> None:
        self._model_receiver.swap_detectors()
        if result := self._pipeline.step(frame):
            self._last_result, self._last_result_s = result, time.monotonic()
            ros_stamp_ns = result.positions.ros_stamp_ns if result.positions else result.stamp_ns
            self._publish_result(result, ros_stamp_ns, has_frame=True)
            latency_s = (self.get_clock().now().nanoseconds - ros_stamp_ns) / 1e9
            self._statistics.add_sample(time.monotonic(), latency_s)

    def _has_timed_out(self) -> bool:
        now_s, result = time.monotonic(), self._last_result
        if result is None or self._last_result_s < self._activation_s:
            return now_s - self._activation_s > FIRST_INPUT_TIMEOUT_S
        timeout_s = max(MIN_INPUT_TIMEOUT_S, self._pipeline.get_input_timeout_s(result.source))
        return now_s - self._last_result_s > timeout_s

    def _check_input_timeout(self) -> None:
        if self._has_timed_out():
            self._publish_timeout()

    def _publish_timeout(self) -> None:
        stamp_ns, last_result = self._stamps.get_timeout_stamp_ns(), self._last_result
        if last_result is None:
            result = self._pipeline.handle_input_timeout(stamp_ns, 0.0)
        else:
            time_s = last_result.time_s + time.monotonic() - self._last_result_s
            result = self._pipeline.handle_input_timeout(stamp_ns, time_s, last_result.source)
        self._publish_result(result, self.get_clock().now().nanoseconds, has_frame=False)

    def _publish_result(self, result: Result, ros_stamp_ns: int, has_frame: bool) -> None:
        self._track_ids.reserve(int(result.tracks.ids.max(initial=0)))
        ros_stamp_ns = self._stamps.register(result.stamp_ns, ros_stamp_ns)
        frame_id = self._cameras[result.reference].frame_id
        self._person_publisher.publish(result, self._pipeline.rig, frame_id, ros_stamp_ns)
        self._follow_server.publish(result, ros_stamp_ns, has_frame)

    def _handle_lighting(self, message: Any) -> None:
        self._pipeline.set_lighting(
            Lighting(get_header_stamp_ns(message), message.usable, message.score, message.reason)
        )

    def _handle_rig(self, message: Any) -> None:
        try:
            if rig := parse_rig_message(message):
                self._pipeline.set_calibrated_rig(rig)
        except BadInputError as error:
            log.warning("%s", error)

    def _get_health(self) -> Health:
        result = self._last_result
        values = self._statistics.get_values(time.monotonic()) | {
            "dropped_frames": sum(camera.dropped_count for camera in self._cameras.values())
        }
        if result is None or result.status == "blind" or self._has_timed_out():
            return ERROR, f"blind: {self._pipeline.reason}", values
        if self._pipeline.rig is None and len(self._pipeline.sizes) == len(CAMERAS):
            message = "there is no rig, so IDs end when the camera changes; see learn.launch.py"
            return WARN, message, values
        level = OK if result.status == "ok" else WARN
        return level, f"{result.camera} {result.reason}".strip(), values


def main() -> None:
    run_node(TrackerNode)


if __name__ == "__main__":
    main()
