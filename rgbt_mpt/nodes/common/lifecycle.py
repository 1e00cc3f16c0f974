"""A managed node that releases its inputs while it is inactive."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common.base_node import BaseNode

log = logging.getLogger(__name__)


class ManagedNode(LifecycleNodeMixin, BaseNode):
    """Subclasses implement `load`, `start`, `stop` and `unload`.

    The subscriptions, timers and diagnostics that are created in `load` or later are destroyed at
    cleanup, and those that are created in `start` or later at deactivation.
    """

    def __init__(self, name: str) -> None:
        BaseNode.__init__(self, name)
        LifecycleNodeMixin.__init__(self)
        self.is_active = False
        self._configured_scope, self._active_scope = ExitStack(), ExitStack()
        self._transition_error: Exception | None = None
        self.diagnostics_timer.cancel()
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_reject_invalid_transition, service.callback)

    def load(self) -> None:
        """Called by the transition `configure`."""

    def start(self) -> None:
        """Called by the transition `activate`."""

    def stop(self) -> None:
        """Called by the transition `deactivate`, and by `shutdown` of an active node."""

    def unload(self) -> None:
        """Called by the transition `cleanup`, and by `shutdown` of a configured node."""

    def configure_and_activate(self) -> None:
        """Trigger both transitions, and raise the exception of one that fails."""
        for trigger_transition in (self.trigger_configure, self.trigger_activate):
            trigger_transition()
            if self._transition_error:
                raise self._transition_error

    def on_configure(self, _state: Any) -> Any:
        return self._enter_scope(self._configured_scope, self.load, self.unload)

    def on_activate(self, _state: Any) -> Any:
        result = self._enter_scope(self._active_scope, self.start, self.stop)
        if result == TransitionCallbackReturn.SUCCESS:
            self.is_active = True
            self.diagnostics_timer.reset()
        return result

    def on_deactivate(self, _state: Any) -> Any:
        self.is_active = False
        self.diagnostics_timer.cancel()
        self._active_scope.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _state: Any) -> Any:
        self._configured_scope.close()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _enter_scope(
        self, scope: ExitStack, enter: Callable[[], None], leave: Callable[[], None]
    ) -> Any:
        existing = {*self.subscriptions, *self.timers, *self.diagnostics.callbacks}
        scope.callback(self._destroy_entities_except, existing)
        try:
            enter()
        except Exception as error:  # rclpy would discard it without a log line
            self._transition_error = error
            log.warning(
                "transition failed: %s", error, exc_info=not isinstance(error, BadInputError)
            )
            scope.close()
            return TransitionCallbackReturn.FAILURE
        scope.callback(leave)
        return TransitionCallbackReturn.SUCCESS

    def _destroy_entities_except(self, existing: set[object]) -> None:
        for subscription in set(self.subscriptions) - existing:
            if subscription.topic_name != "/clock":  # rclpy's own, for use_sim_time
                self.destroy_subscription(subscription)
        for timer in set(self.timers) - existing:
            self.destroy_timer(timer)
        for name in set(self.diagnostics.callbacks) - existing:
            del self.diagnostics.callbacks[name]


def _reject_invalid_transition(callback: Callable[..., Any], request: Any, response: Any) -> Any:
    """rclpy raises for a transition ID that the current state lacks, which would end the node."""
    try:
        return callback(request, response)
    except RuntimeError:
        response.success = False
        return response
