"""A detector for the demo and the tests, used where the default detector cannot be downloaded.

DETR labels a few frames, and a small network learns both cameras from random weights. It
generalizes only to the people in those frames.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.detection.export_cache import get_cache_directory, get_or_export_onnx, open_detector
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.errors import UnavailableError
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.labels import Labels, suppress_duplicates
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.synchronizer import Pair, synchronize_frames
from rgbt_mpt.switching.lighting_classifier import measure_lighting

log = logging.getLogger(__name__)

TEACHER = "hf:facebook/detr-resnet-50"
TEACHER_INPUT_PX = 640
RGB_INPUT_PX = 320
PAIR_COUNT = 48
EPOCH_COUNT = 40
"""The schedule has no time limit, so that the detector does not depend on the machine's load."""
SIMULATED_WEIGHTS_FILE = "fallback-simulated-2.safetensors"
RECORDED_WEIGHTS_FILE = "fallback-recorded.safetensors"


@dataclass(frozen=True, eq=False)
class TrainingPair:
    """Simultaneous images. `rgb` is None in the dark."""

    rgb: Array | None
    thermal: Array | None
    rig: Rig | None


def resolve_detector(settings: Settings, source: Source | None = None) -> Settings:
    """Return `settings`, with the fallback detector if the default detector is unavailable.

    The fallback is trained on `source`, or once on the simulated rig.
    """
    try:
        if not settings.model:
            get_or_export_onnx(settings.base_detector)
        return settings
    except UnavailableError as error:
        if settings.named_detector:
            raise
        log.warning("%s", error)
    log.warning("using a fallback detector that is trained on labels from %s", TEACHER)
    weights_path = get_cache_directory() / (
        RECORDED_WEIGHTS_FILE if source else SIMULATED_WEIGHTS_FILE
    )
    if source or not weights_path.exists():
        pairs = _sample_recording(source, settings) if source else _sample_simulation()
        _train_detector(weights_path, pairs, settings)
    return settings.with_overrides(detector=str(weights_path), rgb_input=RGB_INPUT_PX)


def is_fallback_detector(settings: Settings) -> bool:
    return Path(settings.detector).name in (SIMULATED_WEIGHTS_FILE, RECORDED_WEIGHTS_FILE)


def _sample_simulation() -> Iterator[TrainingPair]:
    scene = Scene(seed=100, turn_rad=0.25)
    rigs = SimulatedRig(scene), SimulatedRig(replace(scene, distinct_clothing=True))
    for index, time_s in enumerate(1.7 * np.arange(PAIR_COUNT)):
        simulated = rigs[index % 2]
        rgb, thermal = (simulated.render_image(camera, time_s) for camera in CAMERAS)
        yield TrainingPair(rgb, thermal, simulated.rig)


def _sample_recording(source: Source, settings: Settings) -> Iterator[TrainingPair]:
    rig = RigSelection.from_settings(settings).select_for_recording(source.sizes)
    stride = max(1, source.counts[source.numbering_camera] // PAIR_COUNT)
    pairs: Iterator[Pair[Frame, Frame]] = (Pair(frame, None) for frame in source.read_frames())
    if len(source.counts) == len(CAMERAS):
        pairs = synchronize_frames(source.read_frames(), rig, 0.1)
    for pair in islice(pairs, 0, stride * PAIR_COUNT, stride):
        images = {
            frame.camera: frame.decode(frame.size[0])
            for frame in (pair.primary, pair.secondary)
            if frame and (frame.camera == "thermal" or measure_lighting(frame, settings).usable)
        }
        yield TrainingPair(images.get("rgb"), images.get("thermal"), rig)


def _label_image(teacher: Detector, image: Array) -> Labels:
    detections = teacher(image, TEACHER_INPUT_PX, 0.5)
    labels = Labels.from_detections(detections, "rgb").mark_ignored(detections.scores < 0.9)
    return suppress_duplicates(labels)


def _label_pair(teacher: Detector, pair: TrainingPair) -> Iterator[tuple[Camera, Array, Labels]]:
    rgb_labels, rig = None, pair.rig
    if pair.rgb is not None:
        rgb_labels = _label_image(teacher, pair.rgb)
        yield "rgb", pair.rgb, rgb_labels
    if pair.thermal is None:
        return
    image = ThermalNormalizer(NormalizationConfig())(pair.thermal)
    if rgb_labels is None or rig is None:
        yield "thermal", image, _label_image(teacher, image)
        return
    xyxy, bounds = rig.boxes_to_thermal(rgb_labels.xyxy), boxes.get_image_bounds(rig.thermal_size)
    fractions = boxes.compute_visible_fraction(xyxy, bounds)
    labels = replace(rgb_labels, xyxy=boxes.clip_boxes(xyxy, bounds)).mark_ignored(fractions < 0.4)
    yield "thermal", image, labels[fractions > 0]


def _train_detector(weights_path: Path, pairs: Iterator[TrainingPair], settings: Settings) -> None:
    teacher = open_detector(TEACHER, settings)
    with TemporaryDirectory() as directory:
        datasets = {
            c: Dataset.create(Path(directory, c), NormalizationConfig(), c) for c in CAMERAS
        }
        for index, pair in enumerate(tqdm(pairs, "label", PAIR_COUNT, disable=None)):
            for camera, image, labels in _label_pair(teacher, pair):
                datasets[camera].add(
                    str(index),
                    image,
                    labels,
                    has_rgb_labels=True,
                    is_validation=False,
                    segment_id="",
                    stamp_s=0,
                )
        from rgbt_mpt.detection import yolo  # imports torch
        from rgbt_mpt.learning.training.trainer import train_from_scratch

        samples = [sample for dataset in datasets.values() for sample in dataset.load_samples()]
        schedule = Settings(epochs=EPOCH_COUNT, train_minutes=100_000, rgb_input=RGB_INPUT_PX)
        network = train_from_scratch(samples, schedule)
    with write_atomically(weights_path) as temporary_path:
        yolo.save_weights(network, temporary_path)
