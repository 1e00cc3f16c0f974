"""The `teacher` node: labels image pairs, and stores them as a data set."""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from typing import Any

from std_srvs.srv import SetBool

from rgbt_mpt.nodes.common.base_node import ERROR, OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import LATCHED, msg, parse_rig_message
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.online.aligner import BurstPair
from rgbt_mpt.online.dataset_recorder import DatasetRecorder
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.image_decoding import create_frame_from_message
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

BURST_TIMEOUT_S = 2.0


class TeacherNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("teacher")
        self._node_lock = self.state.acquire_node_lock("teacher")
        settings = self.settings.with_overrides(threads=self.settings.threads or 1)
        self._recorder = DatasetRecorder(settings, self.state)
        self._worker = self.create_worker(queue_size=64)
        self._last_pair_time_s: float | None = None
        self._unusable_rgb_stamps_ns: deque[int] = deque(maxlen=300)
        self.create_subscription(msg.ImagePair, "pairs", self._on_pair, 30)
        self.create_subscription(msg.Lighting, "lighting", self._on_lighting, LATCHED)
        self.create_service(SetBool, "~/record", self._on_record_request)
        self.create_steady_timer(0.5, self._flush_timed_out_burst)
        self.add_diagnostic("data set", self._get_health)

    def apply_settings(self, settings: Settings) -> None:
        self._recorder.quota_mb = settings.quota_mb

    def _on_lighting(self, message: Any) -> None:
        if not message.usable:
            self._unusable_rgb_stamps_ns.append(get_header_stamp_ns(message))

    def _on_pair(self, message: Any) -> None:
        if self.state.is_recording_enabled:
            self._last_pair_time_s = time.monotonic()
            is_unusable = get_header_stamp_ns(message.rgb) in self._unusable_rgb_stamps_ns
            has_rgb = len(message.rgb.data) > 0 and not is_unusable
            self._worker.submit(partial(self._record_pair, message, has_rgb))

    def _record_pair(self, message: Any, has_rgb: bool) -> None:
        thermal_stamp_ns, rgb_stamp_ns = map(get_header_stamp_ns, (message.thermal, message.rgb))
        thermal = create_frame_from_message("thermal", message.thermal, thermal_stamp_ns)
        thermal.encoding = message.thermal_form
        rgb = create_frame_from_message("rgb", message.rgb, rgb_stamp_ns) if has_rgb else None
        rig = parse_rig_message(message.rig)
        self._recorder.add_pair(BurstPair(thermal, rgb, rig, message.burst, message.last_of_burst))
        if message.last_of_burst:
            self._worker.error_message = ""

    def _flush_timed_out_burst(self) -> None:
        if self._last_pair_time_s and time.monotonic() - self._last_pair_time_s > BURST_TIMEOUT_S:
            self._last_pair_time_s = None
            self._worker.submit(self._recorder.flush_burst)

    def _on_record_request(self, request: Any, response: Any) -> Any:
        try:
            self.state.set_recording_enabled(request.data)
            response.success, response.message = True, self._describe_recording()
        except OSError as error:
            response.success, response.message = False, f"cannot store the setting: {error}"
        return response

    def _describe_recording(self) -> str:
        status = "recording" if self.state.is_recording_enabled else "stopped"
        return f"{status}; {self._recorder.frame_count} frames in {self.state.dataset}"

    def _get_health(self) -> Health:
        if not self.state.is_recording_enabled:
            return OK, self._describe_recording()
        if error_message := self._recorder.get_disk_error() or self._worker.error_message:
            return ERROR, error_message
        if not self.count_publishers("pairs"):
            topic = self.resolve_topic_name("pairs")
            return WARN, f"nothing publishes {topic}; is the aligner running?"
        return OK, self._describe_recording()


def main() -> None:
    run_node(TeacherNode, niceness=10)


if __name__ == "__main__":
    main()
