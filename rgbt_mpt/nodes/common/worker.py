"""A background thread with a bounded job queue."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable

from rgbt_mpt.errors import BadInputError

log = logging.getLogger(__name__)


class Worker:
    """Runs jobs in order on one thread. Beyond `queue_size` waiting jobs, the oldest is dropped."""

    def __init__(self, queue_size: int) -> None:
        self.error_message = ""
        """The error of the last job that failed. The owner clears it."""
        self.stop_event = threading.Event()
        """Set by `stop`. A job that runs for long must poll it."""
        self._jobs: deque[Callable[[], object]] = deque(maxlen=queue_size)
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._run_jobs, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        with self._condition:
            self._jobs.append(job)
            self._condition.notify()

    def stop(self) -> None:
        """Discard the waiting jobs, and block until the running job has returned."""
        with self._condition:
            self.stop_event.set()
            self._condition.notify()
        self._thread.join()

    def _run_jobs(self) -> None:
        while job := self._wait_for_job():
            try:
                job()
            except (BadInputError, OSError) as error:
                self.error_message = str(error)
            except Exception as error:  # a defect in one job must not end the following jobs
                log.exception("unexpected exception in a worker job")
                self.error_message = repr(error)
            del job  # its arguments can be large: images, or a replaced network

    def _wait_for_job(self) -> Callable[[], object] | None:
        with self._condition:
            self._condition.wait_for(lambda: self._jobs or self.stop_event.is_set())
            return None if self.stop_event.is_set() else self._jobs.popleft()
