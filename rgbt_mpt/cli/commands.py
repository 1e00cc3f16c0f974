"""One handler for each command: it calls the API and prints the outcome.

Imports are deferred, so that a command loads only its own dependencies.
"""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rgbt_mpt
from rgbt_mpt.settings import Settings

if TYPE_CHECKING:
    from rgbt_mpt.learning.training.validation_gate import GateResult


def run_demo(arguments: Namespace, settings: Settings) -> None:
    from rgbt_mpt.cli import demo

    demo.run_demo(arguments.source, arguments.output, settings)


def run_check(arguments: Namespace, settings: Settings) -> None:
    if arguments.source:
        print(rgbt_mpt.check(arguments.source, settings, sheet=arguments.output))
    else:
        from rgbt_mpt.nodes.tools.check import check_live

        print(check_live(settings, arguments.output))


def run_calibrate(arguments: Namespace, settings: Settings) -> None:
    options = _select_arguments(arguments, "overlay", "points", "matrix", "calibration", "delay")
    rig = rgbt_mpt.calibrate(arguments.source, arguments.output, settings, **options)
    error_text = "" if rig.error_px is None else f", error {rig.error_px:.2f} thermal pixels"
    print(f"{arguments.output}: thermal delay {rig.thermal_delay:.3f} s{error_text}")


def run_label(arguments: Namespace, settings: Settings) -> None:
    summary = rgbt_mpt.label(arguments.source, arguments.output, settings)
    print(f"{arguments.output}: {summary.describe()}")


def run_train(arguments: Namespace, settings: Settings) -> None:
    _print_gate_result(
        rgbt_mpt.train(arguments.dataset, arguments.output, settings), arguments.output
    )


def run_adapt(arguments: Namespace, settings: Settings) -> None:
    _print_gate_result(
        rgbt_mpt.adapt(arguments.source, arguments.output, settings), arguments.output
    )


def run_detect(arguments: Namespace, settings: Settings) -> None:
    count = rgbt_mpt.detect(arguments.source, arguments.output, arguments.camera, settings)
    print(f"{arguments.output}: {count} detections")


def run_track(arguments: Namespace, settings: Settings) -> None:
    options = _select_arguments(arguments, "video", "log", "detections")
    summary = rgbt_mpt.track(arguments.source, arguments.output, settings, **options)
    counts = ", ".join(f"{camera} {count}" for camera, count in summary.frames_by_camera.items())
    print(
        f"{arguments.output}: {summary.people} IDs, {summary.person_frames} boxes; frames: {counts}"
    )


def run_evaluate(arguments: Namespace, settings: Settings) -> None:
    scores = rgbt_mpt.evaluate(
        arguments.tracks, arguments.truth, plot=arguments.plot, overwrite=settings.overwrite
    )
    print(json.dumps(asdict(scores)) if arguments.json else scores)


def run_review(arguments: Namespace, settings: Settings) -> None:
    from rgbt_mpt.detection.export_cache import require_training_packages

    require_training_packages("review")
    rgbt_mpt.review_labels(arguments.dataset, arguments.port)


def _select_arguments(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _print_gate_result(result: GateResult, model_directory: Path) -> None:
    print(f"{model_directory}: {result.name}: {result.reason}")
    print(f"report: {model_directory / 'report.html'}")
