"""Track IDs that stay unique across restarts of the tracker."""

from __future__ import annotations

import logging
import time
from pathlib import Path

from rgbt_mpt.file_io.atomic_write import write_text

log = logging.getLogger(__name__)

BLOCK_SIZE = 1000
MIN_RESERVED_COUNT = 500
"""More IDs than one frame can consume."""


class TrackIdStore:
    """Reserves IDs in blocks, before they are published, so that a crash cannot lose the count.

    The file at `path` holds the first ID of the next run. If it cannot be read or written, IDs
    start at the Unix time in milliseconds, which exceeds every ID of an earlier run.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.first_id = self._limit = int(path.read_text()) if path.exists() else 1
            if not 1 <= self.first_id < 2**53:
                raise ValueError(f"expected an ID from 1 to 2**53, got {self.first_id}")
            self._extend_limit(self.first_id)
        except (OSError, ValueError) as error:
            self.first_id = time.time_ns() // 10**6
            self._limit = 2**63
            log.warning("%s is unusable, so IDs start at %d: %s", path, self.first_id, error)

    def reserve(self, last_id: int) -> None:
        """Record that the IDs up to `last_id` are in use."""
        if last_id + MIN_RESERVED_COUNT < self._limit:
            return
        try:
            self._extend_limit(max(last_id, self._limit))
        except OSError as error:
            self._limit += BLOCK_SIZE // 10  # retried after that many further IDs
            log.warning("IDs may repeat after a restart: cannot write %s: %s", self._path, error)

    def _extend_limit(self, start_id: int) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_text(self._path, f"{start_id + BLOCK_SIZE}\n")
        self._limit = start_id + BLOCK_SIZE
