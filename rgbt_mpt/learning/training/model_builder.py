"""From data sets to a model directory: train, export, select the operating point, validate."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rgbt_mpt.detection import yolo
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.detector import get_input_side
from rgbt_mpt.detection.export import export_yolo
from rgbt_mpt.detection.export_cache import HUB_PREFIX, get_or_export_onnx
from rgbt_mpt.detection.model_directory import (
    REPORT_FILE,
    Manifest,
    Model,
    is_generated_model_file,
)
from rgbt_mpt.detection.runtime import get_int8_paths
from rgbt_mpt.errors import BadInputError, RefusedError
from rgbt_mpt.file_io.atomic_write import write_atomically, write_text
from rgbt_mpt.frames import Camera, get_other_camera
from rgbt_mpt.learning.data.dataset import Dataset, Sample
from rgbt_mpt.learning.data.replay_buffer import load_replay_buffer, save_replay_buffer
from rgbt_mpt.learning.training.identity import compare_identity, train_identity_head
from rgbt_mpt.learning.training.int8_validation import add_int8
from rgbt_mpt.learning.training.operating_point import (
    filter_tuning_samples,
    select_input_side,
    select_score_threshold,
)
from rgbt_mpt.learning.training.report import render_report
from rgbt_mpt.learning.training.trainer import (
    FROM_SCRATCH,
    Trainer,
    TrainingHyperparameters,
    create_torch_detector,
)
from rgbt_mpt.learning.training.validation_gate import GateResult, evaluate_candidate
from rgbt_mpt.learning.training.validation_metrics import Candidate, cache_detections
from rgbt_mpt.settings import DetectorSettings, Settings

log = logging.getLogger(__name__)


def build_model(
    datasets: Sequence[Dataset],
    output: Path,
    settings: Settings,
    checkpoint_path: Path,
    on_progress: Callable[[float], None] | None = None,
    rgb_samples: Sequence[Sample] = (),
) -> GateResult:
    """Write the model directory `output`, or write only a report and raise `RefusedError`.

    `rgb_samples` serve only to quantize the RGB detector.
    """
    previous = CameraDetectors(settings)
    samples = _load_samples(datasets, previous)
    camera = samples[0].camera
    replay_samples = load_replay_buffer(previous.model, camera)
    network, hyperparameters = _load_initial_network(previous.model, camera, settings)
    trainer = Trainer(network, samples, replay_samples, settings, hyperparameters)
    log.info("training on %d frames, on %s", len(trainer.samples), trainer.device)
    network = trainer.run(checkpoint_path, on_progress)

    manifest = _create_manifest(previous, settings)
    if camera == "thermal":
        manifest = _add_operating_point(manifest, network, samples, settings)
        manifest = manifest.model_copy(update={"thermal_form": datasets[-1].info.encoding})
    rigs = [previous.model.rig if previous.model else None, *(dataset.rig for dataset in datasets)]
    with write_atomically(output, is_generated=is_generated_model_file) as directory:
        directory.mkdir()
        model = Model(directory, manifest, next(filter(None, reversed(rigs)), None))
        model.save()
        get_sample_side = partial(_get_sample_input_side, model, settings)
        projection = train_identity_head(
            network, [*samples, *replay_samples], get_sample_side, settings.seed
        )
        export_yolo(network, model.get_detector_path(camera), projection)
        yolo.save_weights(network, model.get_weights_path(camera))
        _copy_detector(previous.model, model, get_other_camera(camera), settings)
        add_int8(model.get_detector_path(camera), samples, get_sample_side, settings)

        # The gate tests the files that tracking will load, at the stored operating point.
        student = CameraDetectors(settings.with_overrides(model=str(directory)))
        old, new = (_create_candidate(each, camera, settings) for each in (previous, student))
        validation_samples = [sample for sample in samples if sample.is_validation]
        identity = compare_identity(old.detect, new.detect, validation_samples, settings.seed)
        result = evaluate_candidate(old, new, samples, replay_samples, settings.seed, identity)
        report = render_report(result, samples, trainer.progress, old, new, manifest)
        if result.name == "refused":
            report_path = output.resolve().with_name(f"{output.resolve().name}-refused.html")
            write_text(report_path, report)
            raise RefusedError(f"the student is refused: {result.reason}; see {report_path}")
        write_text(directory / REPORT_FILE, report)
        save_replay_buffer(
            replay_samples, samples, model.get_replay_buffer_path(camera), previous.normalization
        )
        is_quantized = get_int8_paths(model.get_detector_path("rgb"))[0].exists()
        if not is_quantized and model.get_weights_path("rgb").exists():
            add_int8(model.get_detector_path("rgb"), rgb_samples, get_sample_side, settings)
        replace(model, manifest=manifest.model_copy(update={"verdict": result.name})).save()
    return result


def _create_candidate(detectors: CameraDetectors, camera: Camera, settings: Settings) -> Candidate:
    """The detector of `camera` at the input size and score threshold that tracking uses."""
    detect = cache_detections(
        detectors.detectors[camera], lambda sample: detectors.get_input_side(camera, sample.size)
    )
    return Candidate(detect, detectors.get_start_score(camera, settings))


def _load_samples(datasets: Sequence[Dataset], previous: CameraDetectors) -> list[Sample]:
    first = datasets[0]
    for dataset in datasets:
        if dataset.info.camera != first.info.camera:
            raise BadInputError(
                f"{dataset.directory} has camera {dataset.info.camera}, "
                f"but {first.directory} has camera {first.info.camera}"
            )
        if dataset.info.normalization != previous.normalization:
            raise BadInputError(
                f"{dataset.directory} has another normalization than the model; label it again"
            )
    samples = [sample for dataset in datasets for sample in dataset.load_samples()]
    with_people = [sample for sample in samples if len(sample.labels.people)]
    if not with_people:
        raise BadInputError("the data has no people in it; record people walking by in the light")
    if all(sample.is_validation for sample in with_people):
        return [replace(sample, is_validation=False) for sample in samples]
    return samples


def _load_initial_network(
    model: Model | None, camera: Camera, settings: Settings
) -> tuple[yolo.Yolo, TrainingHyperparameters]:
    if model and model.get_weights_path(camera).exists():
        return yolo.load_weights(model.get_weights_path(camera)), TrainingHyperparameters()
    if model and not model.manifest.started_from.startswith(HUB_PREFIX):
        raise BadInputError(f"{model.get_weights_path(camera)} is missing")
    if model or settings.base_detector.startswith(HUB_PREFIX):
        log.info("a transformer cannot be the student, which therefore starts from random weights")
        return yolo.create_untrained_network(settings.seed), FROM_SCRATCH
    return yolo.load_checkpoint(settings.base_detector), TrainingHyperparameters()


def _create_manifest(previous: CameraDetectors, settings: Settings) -> Manifest:
    if previous.model:
        return previous.model.manifest.model_copy(update={"format": 2, "verdict": "unproven"})
    name = settings.base_detector
    return Manifest(
        format=2,
        verdict="unproven",
        normalization=previous.normalization,
        started_from=name if name.startswith(HUB_PREFIX) else Path(name).name,
    )


def _add_operating_point(
    manifest: Manifest, network: yolo.Yolo, samples: Sequence[Sample], settings: Settings
) -> Manifest:
    """Store the thermal input size and score threshold, for the frame size of the last sample."""
    size = samples[-1].size
    samples = [sample for sample in samples if max(sample.size) == max(size)]
    default_side = get_input_side("thermal", size, settings)
    detector = create_torch_detector(network)
    input_side = settings.thermal_input or select_input_side(
        detector, default_side, filter_tuning_samples(samples), settings.seed
    )
    score = select_score_threshold(cache_detections(detector, lambda _: input_side), samples)
    return manifest.model_copy(
        update={"thermal_side": max(size), "thermal_input": input_side, "thermal_score": score}
    )


def _get_sample_input_side(model: Model, settings: DetectorSettings, sample: Sample) -> int:
    return model.get_input_side(sample.camera, sample.size, settings)


def _copy_detector(
    previous: Model | None, model: Model, camera: Camera, settings: Settings
) -> None:
    """Give `model` the unchanged detector of the `camera` that was not trained."""
    if previous is None:
        name = settings.base_detector
        shutil.copyfile(get_or_export_onnx(name), model.get_detector_path(camera))
        if not name.startswith(HUB_PREFIX):
            yolo.save_weights(yolo.load_checkpoint(name), model.get_weights_path(camera))
        return
    for path in previous.directory.glob(f"{camera}.*"):
        if is_generated_model_file(Path(path.name)):
            shutil.copyfile(path, model.directory / path.name)
    if (replay_directory := previous.get_replay_buffer_path(camera)).exists():
        shutil.copytree(replay_directory, model.get_replay_buffer_path(camera))
