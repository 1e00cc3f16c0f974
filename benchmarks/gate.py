"""Does the validation gate rank students as the ground truth does?

python benchmarks/gate.py DIRECTORY SITE [EPOCHS]

SITE is mid3k, msrs or camel. Four trainings, two of them on corrupt labels, give twelve students
by interpolation with the untrained weights. The gate sees only held-out pseudo-labels.
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path

from rgbt_mpt.detection import yolo

# isort: split
import cv2
import numpy as np
from ablation import train_student
from detection_ap import MIN_SCORE, compute_scores
from scipy.stats import spearmanr
from scoring import list_camel_sequences
from students import SITES, open_labels
from thermal_only import label_sequence

from rgbt_mpt.detection.detector import get_input_side
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.geometry.boxes import get_box_sizes
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.training.operating_point import (
    select_score_threshold,
)
from rgbt_mpt.learning.training.trainer import create_torch_detector, interpolate_weights
from rgbt_mpt.learning.training.validation_gate import evaluate_candidate
from rgbt_mpt.learning.training.validation_metrics import Candidate, cache_detections
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.mot import BoxTable

STUDENT_WEIGHTS = (0.3, 0.6, 1.0)
CAMEL_FRAME_STEP = 16


def shift_boxes(labels):
    widths = get_box_sizes(labels.xyxy)[:, :1]
    return replace(labels, xyxy=labels.xyxy + 0.35 * widths * (1, 0, 1, 0))


def drop_small_people(labels):
    heights = get_box_sizes(labels.xyxy)[:, 1]
    return labels[heights >= heights.max(initial=0)]


TRAININGS = {
    "default": (copy.copy, {}),
    "high learning rate": (copy.copy, {"learning_rate": 4e-3}),
    "shifted boxes": (shift_boxes, {}),
    "largest person only": (drop_small_people, {}),
}


def score_camel_frames(detector, input_side):
    normalize, images = ThermalNormalizer(NormalizationConfig()), []
    for sequence in list_camel_sequences():
        ground_truth = BoxTable(sequence / "gt/gt.txt")
        paths = sorted((sequence / "img1").iterdir())
        for index in range(0, len(paths), CAMEL_FRAME_STEP):
            image = normalize(cv2.imread(str(paths[index]), cv2.IMREAD_GRAYSCALE))
            xyxy = ground_truth.get_detections(index + 1).xyxy
            images.append((detector(image, input_side, MIN_SCORE), xyxy, np.zeros(len(xyxy))))
    return compute_scores(images)


def main(directory, site_name, epochs=4):
    directory, settings = Path(directory), Settings(epochs=epochs, train_minutes=600)
    if site_name == "camel":
        datasets = [Dataset(label_sequence(directory, each)) for each in list_camel_sequences()]
        score = score_camel_frames
    else:
        datasets = [open_labels(directory, site_name)]
        score = SITES[site_name].test_stills.score_detector
    samples = [sample for dataset in datasets for sample in dataset.load_samples()]
    input_side = get_input_side("thermal", samples[0].size, settings)
    default_score = settings.get_start_score("thermal")

    untrained = yolo.load_checkpoint(settings.base_detector)
    detector = create_torch_detector(untrained)
    previous = Candidate(cache_detections(detector, lambda _: input_side), default_score)
    untrained_ap50, gains = score(detector, input_side).ap50, []
    for name, (corrupt, hyperparameters) in TRAININGS.items():
        training_samples = [
            replace(sample, labels=corrupt(sample.labels))
            for sample in samples
            if not sample.is_validation
        ]
        trained = train_student(
            training_samples, settings, warm_up_step_count=10, previous_weight=0, **hyperparameters
        )
        for weight in STUDENT_WEIGHTS:
            interpolate_weights(network := copy.deepcopy(untrained), trained, weight)
            detector = create_torch_detector(network)
            detect = cache_detections(detector, lambda _: input_side)
            threshold = select_score_threshold(detect, samples)
            student = Candidate(detect, threshold or default_score)
            result = evaluate_candidate(previous, student, samples, [])
            gains.append((result.gain, score(detector, input_side).ap50 - untrained_ap50))
            print(
                f"{name:20} x{weight}: estimated gain {result.gain:+5.1f}, "
                f"true gain {gains[-1][1]:+5.1f}, {result.name}",
                flush=True,
            )
    print(f"{site_name}: rank correlation {spearmanr(gains).statistic:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
