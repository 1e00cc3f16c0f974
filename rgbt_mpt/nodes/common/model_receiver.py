"""Loads the students that arrive on the topic `model`, off the tracking thread."""

from __future__ import annotations

import logging
from collections import deque
from functools import partial

from rclpy.serialization import deserialize_message

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.nodes.common.base_node import OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import LATCHED, msg
from rgbt_mpt.nodes.common.worker import Worker
from rgbt_mpt.online import model_transfer
from rgbt_mpt.pipeline import Pipeline

log = logging.getLogger(__name__)


class ModelReceiver:
    """Does not subscribe if the setting `model` is given, which takes precedence."""

    def __init__(self, node: BaseNode, pipeline: Pipeline, worker: Worker) -> None:
        self._node, self._pipeline, self._worker = node, pipeline, worker
        self._pending_messages: deque[bytes] = deque(maxlen=1)
        self._loaded: deque[CameraDetectors] = deque(maxlen=1)
        if not node.settings.model:
            node.create_subscription(msg.Model, "model", self._handle_model, LATCHED, raw=True)
        node.add_diagnostic("model", self.get_health)

    def swap_detectors(self) -> None:
        """Give the pipeline the last loaded model, if there is one. Call it between frames."""
        if self._loaded:
            replaced = [self._pipeline.detectors]
            self._pipeline.set_detectors(self._loaded.pop())
            self._worker.submit(replaced.clear)  # freeing a network takes as long as two frames

    def get_health(self) -> Health:
        detectors = self._loaded[0] if self._loaded else self._pipeline.detectors
        description = (
            f"{'a student' if detectors.model else 'the base detector'}, {detectors.device}"
        )
        if error_message := self._worker.error_message:
            return WARN, f"a new model was rejected: {error_message}; still on {description}"
        if model_path := self._node.settings.model:
            return OK, f"{description}; model is {model_path}, so the topic model is ignored"
        return OK, description

    def _handle_model(self, serialized_message: bytes) -> None:
        self._pending_messages.append(serialized_message)
        self._worker.submit(partial(self._load_newest_model, self._pipeline.input_geometry))

    def _load_newest_model(self, input_geometry: model_transfer.CameraShapes) -> None:
        if not self._pending_messages:
            return
        message = deserialize_message(self._pending_messages.pop(), msg.Model)
        files = [(file.name, file.data) for file in message.files]
        store, settings = self._node.state.received, self._node.settings
        self._loaded.append(
            model_transfer.install_model(files, message.digest, store, settings, input_geometry)
        )
        self._worker.error_message = ""
        log.info("now using %s", f"the student {message.digest[:8]}" if files else "no student")
