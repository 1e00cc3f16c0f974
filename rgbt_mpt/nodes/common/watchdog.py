"""Termination of a process that hangs in native code, so that the launch file restarts it.

In Fast DDS 2.14, a reliable reader can loop forever in take() after the publisher has dropped a
partly received large message. rclpy holds the GIL during that call, so no Python code runs and no
signal is handled.
"""

from __future__ import annotations

import faulthandler
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GIL_TIMEOUT_S = 10.0


@contextmanager
def exit_on_hang(timeout_s: float = GIL_TIMEOUT_S) -> Iterator[None]:
    """Print all stacks and exit with status 1 if native code holds the GIL for `timeout_s`."""
    stop_event = threading.Event()

    def restart_timer() -> None:
        # The timer runs in a native thread, which needs no GIL. This thread does need it.
        while not stop_event.wait(timeout_s / 10):
            faulthandler.dump_traceback_later(timeout_s, exit=True)
        faulthandler.cancel_dump_traceback_later()

    thread = threading.Thread(target=restart_timer, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
