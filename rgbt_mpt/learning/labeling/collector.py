"""Storage of labeled bursts in a data set of bounded size."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from rgbt_mpt.calibration.drift_monitor import CalibrationDriftMonitor
from rgbt_mpt.frames import Array
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.diversity_sampler import (
    DUPLICATE_DISTANCE,
    DiversitySampler,
    compute_frame_descriptor,
)
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.labeling.labeler import Labeler, Observation
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings

log = logging.getLogger(__name__)

VALIDATION_PERIOD = 6
"""One burst in this many is held out."""
LABEL_BYTES = 8192
"""The disk space of a frame's two label files."""


class Collector:
    """Keeps up to `max_frames` diverse frames with RGB labels, and as many without."""

    def __init__(self, dataset: Dataset, labeler: Labeler, settings: Settings) -> None:
        self._dataset, self._labeler = dataset, labeler
        self._stills = settings.stills
        # Never the first burst, so that a short recording has training data.
        self._validation_phase = (2 + settings.seed % (VALIDATION_PERIOD - 1)) % VALIDATION_PERIOD
        min_distance = 0.0 if settings.stills else DUPLICATE_DISTANCE
        self._samplers = {
            has_rgb_labels: DiversitySampler[str](settings.max_frames, min_distance)
            for has_rgb_labels in (True, False)
        }
        self._burst_counts = {True: 0, False: 0}
        self._paths: dict[str, Path] = {}
        self._monitored_rig: Rig | None = None
        self._drift_monitor = CalibrationDriftMonitor()

    def resume(self) -> None:
        """Register the samples that the data set already has."""
        segment_ids: dict[bool, set[str]] = {True: set(), False: set()}
        for sample in self._dataset.load_samples(reviewed=False):
            name = sample.path.stem
            segment_ids[sample.has_rgb_labels].add(sample.segment_id)
            self._paths[name] = sample.path
            if not self._try_add(name, sample.has_rgb_labels, sample.load_image(), sample.labels):
                self._dataset.remove(self._paths.pop(name))
        self._burst_counts = {key: len(ids) for key, ids in segment_ids.items()}

    def shrink_to(self, max_bytes: float) -> None:
        """Remove the most redundant frames until the rest fit in `max_bytes`."""
        sizes = {name: path.stat().st_size + LABEL_BYTES for name, path in self._paths.items()}
        total_bytes = sum(sizes.values())
        while total_bytes > max_bytes:
            largest_sampler = max(self._samplers.values(), key=lambda sampler: len(sampler.keys))
            name = largest_sampler.evict_most_redundant()
            self._dataset.remove(self._paths.pop(name))
            total_bytes -= sizes[name]

    def add(self, burst: list[Observation], rig: Rig | None) -> None:
        """Label and store `burst`. Its RGB detections are dropped if they contradict `rig`."""
        if rig and self._detect_drift(burst, rig):
            burst = [replace(observation, rgb_detections=None) for observation in burst]
        has_rgb = any(observation.rgb_detections is not None for observation in burst)
        self._burst_counts[has_rgb] += 1
        is_validation = self._burst_counts[has_rgb] % VALIDATION_PERIOD == self._validation_phase
        labeled_images = self._labeler.label(burst, rig)
        for observation, (image, labels) in zip(burst, labeled_images, strict=True):
            name, has_rgb_labels = observation.name, observation.rgb_detections is not None
            if name in self._paths or not self._try_add(name, has_rgb_labels, image, labels):
                continue
            try:
                self._paths[name] = self._dataset.add(
                    name,
                    image,
                    labels,
                    has_rgb_labels=has_rgb_labels,
                    is_validation=is_validation,
                    segment_id=burst[0].name,
                    stamp_s=observation.time_s,
                )
            except OSError:
                self._samplers[has_rgb_labels].remove(name)
                raise

    def _try_add(self, name: str, has_rgb_labels: bool, image: Array, labels: Labels) -> bool:
        descriptor = compute_frame_descriptor(image, labels)
        is_added, evicted_name = self._samplers[has_rgb_labels].try_add(name, descriptor)
        if evicted_name:
            self._dataset.remove(self._paths.pop(evicted_name))
        return is_added

    def _detect_drift(self, burst: list[Observation], rig: Rig) -> bool:
        if rig != self._monitored_rig:
            self._monitored_rig, self._drift_monitor = rig, CalibrationDriftMonitor()
        monitor = self._drift_monitor
        had_fault = bool(monitor.fault)
        for observation in burst:
            if observation.rgb_detections is not None:
                time_s = None if self._stills else observation.time_s
                monitor.add(time_s, observation.rgb_detections, observation.thermal_detections, rig)
        if monitor.fault and not had_fault:
            log.warning("%s, from %s on: RGB labels are not used", monitor.fault, burst[0].name)
        return bool(monitor.fault)
