"""A node's process: logging, signals, the executor loop and the exit status."""

from __future__ import annotations

import ctypes
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.nodes.common.base_node import BaseNode
from rgbt_mpt.nodes.common.watchdog import exit_on_hang

EXIT_BAD_INPUT = 2
SIGNAL_POLL_S = 0.5
SHUTDOWN_TIMEOUT_S = 1.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _StopSignal:
    """Records SIGINT and SIGTERM. They interrupt only start-up, which can export a detector."""

    def __init__(self) -> None:
        self.is_received = False
        self.interrupts = True
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, self._handle_signal)

    def _handle_signal(self, *_: object) -> None:
        # Ctrl-C arrives twice: from the terminal, and from ros2 launch.
        is_first, self.is_received = not self.is_received, True
        if is_first and self.interrupts:
            raise KeyboardInterrupt


def run_node(create_node: Callable[[], BaseNode], niceness: int = 0) -> None:
    """Spin a node until SIGINT or SIGTERM. A `BadInputError` exits with `EXIT_BAD_INPUT`."""
    stop_signal = _StopSignal()
    try:
        _configure_process(niceness)
        _spin_node(create_node, stop_signal)
    except BadInputError as error:
        print(error, file=sys.stderr, flush=True)
        sys.exit(EXIT_BAD_INPUT)
    except BaseException:
        # Native code can turn the KeyboardInterrupt into another exception type.
        if not (stop_signal.is_received and stop_signal.interrupts):
            raise
    finally:
        # The interpreter restores the default handlers while it exits, unless they are ignored.
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)


def _configure_process(niceness: int) -> None:
    os.nice(niceness)
    cv2.setNumThreads(1)
    # glibc would otherwise map and unmap each large image, which costs more than receiving it.
    for option, size_bytes in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
        ctypes.CDLL(None).mallopt(option, size_bytes)
    for logger_name in ("rgbt_mpt", "__main__"):
        logging.getLogger(logger_name).setLevel(logging.INFO)


def _spin_node(create_node: Callable[[], BaseNode], stop_signal: _StopSignal) -> None:
    with ExitStack() as cleanup:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        cleanup.callback(rclpy.try_shutdown)
        node = create_node()
        stop_signal.interrupts = False
        gc.collect()
        gc.freeze()  # a full collection over the imported modules would delay a frame
        # A node that is not destroyed stays in the graph, and leaves its segment in /dev/shm.
        cleanup.callback(node.destroy_node)
        cleanup.callback(node.stop_workers)
        executor = SingleThreadedExecutor()
        cleanup.callback(executor.shutdown, 0)
        executor.add_node(node)
        cleanup.enter_context(exit_on_hang())
        while not stop_signal.is_received:
            executor.spin_once(SIGNAL_POLL_S)
        deadline_s = time.monotonic() + SHUTDOWN_TIMEOUT_S
        while not node.prepare_shutdown() and time.monotonic() < deadline_s:
            executor.spin_once(0.05)
