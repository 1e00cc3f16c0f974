"""`train` and `adapt`: from data sets or recordings to a model directory."""

from __future__ import annotations

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

from rgbt_mpt.api.label import Paths, convert_to_paths, write_dataset
from rgbt_mpt.detection.export_cache import require_training_packages
from rgbt_mpt.detection.model_directory import MODEL_FILE, Manifest
from rgbt_mpt.errors import BadFrameError, BadInputError, RefusedError
from rgbt_mpt.file_io.atomic_write import validate_output_directory
from rgbt_mpt.frames import get_image_size
from rgbt_mpt.learning.data.dataset import Dataset, Sample
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.labeling.labeler import Labeler
from rgbt_mpt.learning.training.validation_gate import GateResult
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.factory import open_source

log = logging.getLogger(__name__)

RGB_SAMPLE_COUNT = 96
CHECKPOINT_FILE = "checkpoint.pt"


def train(
    datasets: Paths,
    output: Path | str,
    settings: Settings | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
) -> GateResult:
    """Train, validate and export a student, initialized from `settings.model` if that is set.

    `on_progress` receives the completed fraction of the training, from 0 to 1.
    """
    settings, output, inputs = settings or Settings(), Path(output), convert_to_paths(datasets)
    _validate_arguments(inputs, output, settings)
    opened_datasets = [Dataset(path) for path in inputs]
    from rgbt_mpt.learning.training.model_builder import build_model  # imports torch

    with _open_work_directory(inputs, output, settings) as work_directory:
        checkpoint_path = work_directory / CHECKPOINT_FILE
        return build_model(opened_datasets, output, settings, checkpoint_path, on_progress)


def adapt(sources: Paths, output: Path | str, settings: Settings | None = None) -> GateResult:
    """Calibrate if no rig is given, then label and train."""
    settings, output, inputs = settings or Settings(), Path(output), convert_to_paths(sources)
    _validate_arguments(inputs, output, settings)
    with _open_work_directory(inputs, output, settings) as work_directory:
        dataset_directory = work_directory / "dataset"
        if not dataset_directory.exists():
            write_dataset(inputs, dataset_directory, settings, may_calibrate=True)
        from rgbt_mpt.learning.training.model_builder import build_model  # imports torch

        return build_model(
            [Dataset(dataset_directory)],
            output,
            settings,
            work_directory / CHECKPOINT_FILE,
            rgb_samples=_collect_rgb_samples(inputs, settings),
        )


def _collect_rgb_samples(inputs: list[Path], settings: Settings) -> list[Sample]:
    """Label evenly spaced RGB frames for INT8 calibration. They are never written to disk."""
    sources = [open_source(path, settings, settings.camera) for path in inputs]
    sources = [source for source in sources if "rgb" in source.counts]
    if settings.camera == "rgb" or not settings.int8 or not sources:
        return []
    labeler, samples = Labeler(settings.with_overrides(teacher=())), []
    step = max(1, sum(source.counts["rgb"] for source in sources) // RGB_SAMPLE_COUNT)
    frames = chain.from_iterable(source.read_frames(["rgb"]) for source in sources)
    for index, frame in enumerate(islice(frames, 0, step * RGB_SAMPLE_COUNT, step)):
        with suppress(BadFrameError):
            observation = labeler.observe_rgb("", frame)
            if observation and observation.rgb_detections is not None:
                sample = Sample(
                    path=Path(),
                    size=get_image_size(observation.image),
                    labels=Labels.from_detections(observation.rgb_detections, "rgb"),
                    has_rgb_labels=True,
                    is_validation=False,
                    segment_id=str(index),
                    camera="rgb",
                    pixels=observation.image,
                )
                samples.append(sample)
    return samples


def _validate_arguments(inputs: list[Path], output: Path, settings: Settings) -> None:
    if not inputs:
        raise BadInputError("expected at least one source or data set, got none")
    validate_output_directory(
        output,
        settings.overwrite,
        inputs=[*inputs, *settings.input_paths],
        manifest=(MODEL_FILE, Manifest),
    )
    require_training_packages("training")


@contextmanager
def _open_work_directory(inputs: list[Path], output: Path, settings: Settings) -> Iterator[Path]:
    """Yield a directory that survives a kill. Only a run with identical inputs resumes from it."""
    output = output.resolve()
    parent = output.with_name(f".{output.name}.work")
    digest = hashlib.sha256(settings.model_dump_json(exclude={"overwrite"}).encode())
    for root in [*inputs, *settings.input_paths]:
        for path in sorted([root, *root.rglob("*")]):
            if path.is_file() and not path.resolve().is_relative_to(parent):
                status = path.stat()
                digest.update(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    directory = parent / digest.hexdigest()[:16]
    if directory.exists():
        log.info("resuming the interrupted run")
    else:
        shutil.rmtree(parent, ignore_errors=True)
        directory.mkdir(parents=True)
    try:
        yield directory
    except (BadInputError, RefusedError):
        shutil.rmtree(parent)
        raise
    shutil.rmtree(parent)
