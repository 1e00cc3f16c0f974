"""The `student` node: trains on the data set, and publishes the models that pass validation."""

from __future__ import annotations

import logging
import time
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future
from std_srvs.srv import Trigger

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common.base_node import OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import LATCHED, action, convert_to_byte_array, msg
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.online.model_transfer import compute_digest, serialize_model
from rgbt_mpt.online.training_process import (
    TrainingProcess,
    TrainingResult,
    TrainingVerdict,
    is_training_due,
)

log = logging.getLogger(__name__)

RETRY_BACKOFF_S = 30.0
"""Multiplied by the square of the number of consecutive failures."""


class StudentNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("student")
        self._node_lock = self.state.acquire_node_lock("student")
        self._training: TrainingProcess | None = None
        self._goal: Any = None
        self._goal_result = Future()
        self._idle_health: Health = (OK, "waiting for data")
        self._next_attempt_s, self._failure_count = 0.0, 0
        self._model_publisher = self.create_publisher(msg.Model, "model", LATCHED)
        self._action_server = ActionServer(
            self,
            action.Train,
            "train",
            self._execute_goal,
            goal_callback=lambda _: GoalResponse.REJECT if self._goal else GoalResponse.ACCEPT,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self.create_service(Trigger, "rollback", self._on_rollback_request)
        self.create_steady_timer(0.3, self._poll_training)
        self.create_steady_timer(3.0, self._start_training_if_due)
        self.add_diagnostic("training", self._get_health)
        if self.state.trained.has_history:
            self._publish_model()

    def destroy_node(self) -> None:
        self._action_server.destroy()
        super().destroy_node()

    async def _execute_goal(self, goal: Any) -> Any:
        """Start training, or attach `goal` to the run in progress, and return its result."""
        self._goal, self._goal_result = goal, Future()
        self._start_training()
        result = await self._goal_result
        if goal.is_cancel_requested:
            goal.canceled()
        elif result.verdict is TrainingVerdict.FAILED:
            goal.abort()
        else:
            goal.succeed()
        return action.Train.Result(verdict=result.verdict.value, message=result.message)

    def _start_training_if_due(self) -> None:
        try:
            may_start = self._training is None and time.monotonic() > self._next_attempt_s
            if may_start and is_training_due(self.state, self.settings.train_after_frames):
                self._start_training()
        except OSError as error:
            self._report_failure(error)

    def _start_training(self) -> None:
        try:
            self._training = self._training or TrainingProcess(self.state, self.settings)
        except (BadInputError, OSError) as error:
            self._report_failure(error)

    def _poll_training(self) -> None:
        training = self._training
        if training is None:
            return
        if self._goal:
            self._goal.publish_feedback(action.Train.Feedback(progress=training.progress))
            if self._goal.is_cancel_requested:
                training.cancel()
        if training.result is None:
            return
        try:
            if training.result.verdict is TrainingVerdict.PASSED:
                self.state.trained.promote_model(training.output_directory)
                self._publish_model()
            self._finish_training(training.result)
        except OSError as error:
            self._report_failure(error)

    def _report_failure(self, error: Exception) -> None:
        self._finish_training(TrainingResult(TrainingVerdict.FAILED, str(error)))

    def _finish_training(self, result: TrainingResult) -> None:
        has_failed = result.verdict is TrainingVerdict.FAILED
        self._training = None
        self._failure_count = self._failure_count + 1 if has_failed else 0
        self._next_attempt_s = time.monotonic() + RETRY_BACKOFF_S * self._failure_count**2
        summary = f"{result.verdict.value}: {result.message}"
        self._idle_health = WARN if has_failed else OK, summary
        log.info("training ended: %s", summary)
        if self._goal:
            self._goal = None
            self._goal_result.set_result(result)

    def _on_rollback_request(self, _request: Any, response: Any) -> Any:
        try:
            response.success = self.state.trained.roll_back()
        except (BadInputError, OSError) as error:
            response.message = str(error)
            return response
        response.message = "there is no student to roll back"
        if response.success:
            if self._training:  # it started from the model that was just rolled back
                self._training.cancel()
            self._publish_model()
            response.message = f"now using {self.state.trained.current or 'no student'}"
        return response

    def _publish_model(self) -> None:
        bundle = serialize_model(self.state.trained.current)
        files = [
            msg.ModelFile(name=name, data=convert_to_byte_array(data)) for name, data in bundle
        ]
        self._model_publisher.publish(msg.Model(files=files, digest=compute_digest(bundle)))

    def _get_health(self) -> Health:
        if self._training:
            return OK, f"training: {self._training.progress:.0%}"
        return self._idle_health


def main() -> None:
    run_node(StudentNode)


if __name__ == "__main__":
    main()
