"""Offline labeling of recordings: frame selection, rig refinement and storage."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from rgbt_mpt.calibration.refinement import refine_rig
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.model_directory import RIG_FILE
from rgbt_mpt.detection.thermal_correction import MIN_EVIDENCE_SCORE, ThermalCorrector
from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.frames import CAMERAS, Camera, Frame
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.labeling.bursts import MAX_PAIR_OFFSET_S, BurstSelector
from rgbt_mpt.learning.labeling.collector import Collector
from rgbt_mpt.learning.labeling.default_teacher import open_default_teacher
from rgbt_mpt.learning.labeling.labeler import Labeler, Observation
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings, ThermalSettings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.stream_monitor import StreamMonitor
from rgbt_mpt.sources.synchronizer import Pair, synchronize_frames

log = logging.getLogger(__name__)

OBSERVED_PER_STORED = 1.5
POLARITY_FRAME_COUNT = 12
MAX_POLARITY_FRAME_STEP = 60
MAX_PENDING_BYTES = 64 << 20
"""Observed images wait for the rig refinement until they take this much memory."""
MAX_REFINEMENT_OFFSET_S = 0.07
"""A person moves too far between frames with a larger offset."""


def label_sources(
    dataset: Dataset,
    labeler: Labeler,
    sources: Sequence[Source],
    rigs: Sequence[Rig | None],
    settings: Settings,
) -> list[str]:
    """Add `sources` to `dataset`, each through its entry of `rigs`, and store the last refined rig.

    Return the file name prefix of each source.
    """
    if settings.camera == "thermal":
        for source, rig in zip(sources, rigs, strict=True):
            _validate_polarity(source, labeler.detectors, rig, settings)
    rgb_frame_count = sum(
        min(source.counts.get("rgb", 0), round(OBSERVED_PER_STORED * settings.max_frames))
        for source in sources
    )
    if teacher := open_default_teacher(settings, rgb_frame_count):
        labeler.rgb_teachers.append(teacher)
    tags: list[str] = []
    for source, rig in zip(sources, rigs, strict=True):
        tags.append(_make_source_tag(source, tags))
        collector, refined_rig = Collector(dataset, labeler, settings), rig
        detection_pairs: list[tuple[Detections, Detections]] = []
        for bursts in _batch_bursts(_iterate_bursts(source, tags[-1], rig, labeler, settings)):
            detection_pairs += [
                (observation.rgb_detections, observation.thermal_detections)
                for burst in bursts
                for observation in burst
                if observation.rgb_detections is not None
                and abs(observation.rgb_time_s - observation.time_s) <= MAX_REFINEMENT_OFFSET_S
            ]
            if rig and detection_pairs:
                refined_rig = refine_rig(rig, detection_pairs)
            for burst in bursts:
                collector.add(burst, refined_rig)
        if refined_rig is not rig:
            log.info("%s: the rig was refined from the matched boxes", source.path)
        if refined_rig:
            refined_rig.save(dataset.directory / RIG_FILE)
    return tags


def _validate_polarity(
    source: Source, detectors: CameraDetectors, rig: Rig | None, settings: ThermalSettings
) -> None:
    """Tracking corrects a black-hot camera, so a student of uncorrected images would not fit."""
    corrector, quarter_turns = (
        ThermalCorrector(settings),
        rig.quarter_turns["thermal"] if rig else 0,
    )
    step = min(max(source.counts["thermal"] // POLARITY_FRAME_COUNT, 1), MAX_POLARITY_FRAME_STEP)
    for frame in islice(source.read_frames(["thermal"]), 0, step * POLARITY_FRAME_COUNT, step):
        with suppress(BadFrameError):
            corrector.detect(detectors, frame, MIN_EVIDENCE_SCORE, quarter_turns, stills=True)
    if corrector.correction.is_inverted:
        raise BadInputError(
            f"{source.path}: people are darker than their surroundings in thermal; pass "
            "--polarity black_hot, or --polarity white_hot if that is correct"
        )


def _batch_bursts(bursts: Iterator[list[Observation]]) -> Iterator[list[list[Observation]]]:
    batch, byte_count = [], 0
    for burst in bursts:
        batch.append(burst)
        byte_count += sum(observation.image.nbytes for observation in burst)
        if byte_count >= MAX_PENDING_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _iterate_bursts(
    source: Source, tag: str, rig: Rig | None, labeler: Labeler, settings: Settings
) -> Iterator[list[Observation]]:
    """Yield bursts, spread evenly over a source that is too long to label completely."""
    max_observed_count = OBSERVED_PER_STORED * settings.max_frames
    frame_count, observed_count = source.counts[settings.camera], 0
    selector, burst = BurstSelector(), list[Observation]()
    monitors = {camera: StreamMonitor() for camera in CAMERAS}

    def is_frozen(frame: Frame) -> bool:
        if settings.stills:
            return False
        monitors[frame.camera].update_freeze_state(frame)
        return monitors[frame.camera].frozen

    for pair in _iterate_pairs(source, rig, settings.camera):
        frame, rgb = pair.primary, pair.secondary
        if not settings.stills and not selector.is_due(frame.stamp_s):
            continue
        if burst and (settings.stills or not selector.continues_burst(frame.stamp_s, frame.size)):
            yield burst
            burst = []
        if not burst and observed_count * frame_count > max_observed_count * frame.sequence_number:
            continue
        if settings.stills and frame.name and pair.offset_s:
            rgb = None  # the adjacent still shows another scene
        if rig and rgb and {"rgb": rgb.size, "thermal": frame.size} != rig.sizes:
            rgb = None
        name = f"{tag}_{frame.name or format(frame.sequence_number, '07d')}"
        try:
            if is_frozen(frame):
                continue
            if frame.camera == "thermal":
                rgb = None if rgb and is_frozen(rgb) else rgb
                burst.append(labeler.observe(name, frame, rgb, rig))
            elif observation := labeler.observe_rgb(name, frame):
                burst.append(observation)
        except BadFrameError as error:
            source.log_skipped_frame(frame, error)
            continue
        selector.accept(frame.stamp_s, frame.size)
        observed_count += 1
    if burst:
        yield burst


def _iterate_pairs(source: Source, rig: Rig | None, camera: Camera) -> Iterator[Pair[Frame, Frame]]:
    task = f"label {source.path.name}"
    if rig is None:
        return (Pair(frame, None) for frame in source.read_frames([camera], task))
    return synchronize_frames(source.read_frames(task=task), rig, MAX_PAIR_OFFSET_S)


def _make_source_tag(source: Source, used_tags: list[str]) -> str:
    """Return a file name prefix that is unique among the sources of one data set."""
    tag = re.sub(r"[^\w-]+", "-", source.path.resolve().stem)[:60]
    return f"{tag}-{len(used_tags) + 1}" if tag in used_tags else tag
