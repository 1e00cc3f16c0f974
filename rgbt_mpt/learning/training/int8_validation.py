"""INT8 quantization of a detector, kept only if it preserves accuracy."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.detection.quantization import CALIBRATION_IMAGE_COUNT, write_int8
from rgbt_mpt.detection.runtime import get_int8_paths
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.training.validation_gate import is_significantly_worse
from rgbt_mpt.learning.training.validation_metrics import (
    Candidate,
    GetInputSide,
    cache_detections,
    compare_candidates,
)
from rgbt_mpt.settings import DetectorSettings

log = logging.getLogger(__name__)

MAX_AP_LOSS = 2.0
"""AP50 points. The labels favor the floating-point detector, so they overstate the loss."""
MAX_SCORE_DROP = 0.04
"""Lower scores can cost nothing on these images and still lose people at another site."""
MAX_TEST_IMAGE_COUNT = 200


def add_int8(
    path: Path, samples: Sequence[Sample], get_input_side: GetInputSide, settings: DetectorSettings
) -> None:
    """Write the INT8 copy of the ONNX file `path`, calibrated and tested on `samples`."""
    if not settings.int8 or not samples:
        return
    images = [sample.load_image() for sample in _subsample(samples, CALIBRATION_IMAGE_COUNT)]
    write_int8(path, images, get_input_side(samples[0]))
    detect_float, detect_int8 = (
        cache_detections(
            Detector.from_file(
                path, settings.model_copy(update={"int8": int8, "runtime": "openvino"})
            ),
            get_input_side,
        )
        for int8 in (False, True)
    )
    # Treated as fully labeled, so that false positives count on every image.
    test_samples = [
        replace(sample, has_rgb_labels=True) for sample in _subsample(samples, MAX_TEST_IMAGE_COUNT)
    ]
    comparison = compare_candidates(
        Candidate(detect_float), Candidate(detect_int8), test_samples, seed=0
    )
    score_drops = [
        detect_float(sample).scores.max(initial=0) - detect_int8(sample).scores.max(initial=0)
        for sample in test_samples
    ]
    if (
        comparison is None
        or is_significantly_worse(comparison)
        or comparison.gain < -MAX_AP_LOSS
        or np.mean(score_drops) > MAX_SCORE_DROP
    ):
        log.info("the %s detector stays in floating point, which is more accurate", path.stem)
        for int8_path in get_int8_paths(path):
            int8_path.unlink()


def _subsample(samples: Sequence[Sample], max_count: int) -> Sequence[Sample]:
    return samples[:: -(-len(samples) // max_count)]
