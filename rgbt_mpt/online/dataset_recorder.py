"""Labels bursts of image pairs, and stores them in a data set of bounded size."""

from __future__ import annotations

import shutil

from rgbt_mpt.detection.model_directory import RIG_FILE
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.learning.data.dataset import DATASET_FILE, Dataset
from rgbt_mpt.learning.labeling.collector import Collector
from rgbt_mpt.learning.labeling.labeler import Labeler, Observation
from rgbt_mpt.online.aligner import BurstPair
from rgbt_mpt.online.state_directory import StateDirectory, remove_temporary_paths
from rgbt_mpt.settings import Settings

MIN_FREE_BYTES = 200 << 20
"""Recording pauses below this much free space, so that it never fills the disk."""
MAX_BURST_LENGTH = 64


class DatasetRecorder:
    def __init__(self, settings: Settings, state: StateDirectory) -> None:
        self._settings, self._state = settings, state
        self._labeler = Labeler(settings)
        self._collector: Collector | None = None
        self._burst: list[Observation] = []
        self._last_pair: BurstPair | None = None
        self.quota_mb = settings.quota_mb
        self.frame_count = 0

    def get_disk_error(self) -> str:
        """Return an error message if the disk is full, and an empty string otherwise."""
        directory = self._state.directory
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        if shutil.disk_usage(existing_path).free >= MIN_FREE_BYTES:
            return ""
        return (
            f"the disk of {directory} is full (under {MIN_FREE_BYTES >> 20} MB free), "
            "so recording is paused"
        )

    def add_pair(self, pair: BurstPair) -> None:
        previous, thermal = self._last_pair, pair.thermal
        if previous and (
            (previous.burst_id, previous.rig, previous.thermal.size)
            != (pair.burst_id, pair.rig, thermal.size)
            or thermal.stamp_ns <= previous.thermal.stamp_ns
        ):
            self.flush_burst()
        name = f"{pair.burst_id}_{len(self._burst):02d}_{thermal.stamp_ns // 10**6 % 10**6:06d}"
        self._burst.append(self._labeler.observe(name, thermal, pair.rgb, pair.rig))
        self._last_pair = pair
        if pair.is_last or len(self._burst) == MAX_BURST_LENGTH:
            self.flush_burst()

    def flush_burst(self) -> None:
        """Store the pending burst, or discard it if recording was stopped in the meantime."""
        burst, last_pair, self._burst, self._last_pair = self._burst, self._last_pair, [], None
        if last_pair is None or not self._state.is_recording_enabled:
            return
        with self._state.lock_dataset():
            directory = self._state.dataset
            if error_message := self.get_disk_error():
                raise BadInputError(error_message)
            if self._collector is None or not (directory / DATASET_FILE).exists():
                self._collector = self._open_collector(last_pair)
            self._collector.add(burst, last_pair.rig)
            self._collector.shrink_to(self.quota_mb * 2**20)
            if last_pair.rig:
                last_pair.rig.save(directory / RIG_FILE)
            self.frame_count = len(Dataset(directory).list_image_paths())

    def _open_collector(self, pair: BurstPair) -> Collector:
        directory = self._state.dataset
        remove_temporary_paths(directory)
        if not (directory / DATASET_FILE).exists():
            normalization = self._labeler.detectors.normalization
            Dataset.create(directory, normalization, "thermal", pair.thermal.description)
        collector = Collector(Dataset(directory), self._labeler, self._settings)
        collector.resume()
        return collector
