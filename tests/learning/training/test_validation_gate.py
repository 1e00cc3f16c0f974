from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders import make_detections

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import VETOED_SCORE, Labels
from rgbt_mpt.learning.training.operating_point import select_input_side, select_score_threshold
from rgbt_mpt.learning.training.validation_gate import Split, evaluate_candidate
from rgbt_mpt.learning.training.validation_metrics import Candidate, Comparison


def make_labels(origin, *lefts, score=0.9):
    return Labels.from_detections(make_detections(*lefts, score=score), origin)


def make_samples(count=40, labels=None, segment_count=8):
    sample = Sample(
        path=Path(),
        size=(640, 480),
        labels=labels or make_labels("both", 100, 300),
        has_rgb_labels=True,
        is_validation=True,
        segment_id="",
        pixels=np.zeros((1, 1), np.uint8),
    )
    return [replace(sample, segment_id=str(index % segment_count)) for index in range(count)]


def make_candidate(*lefts, score=0.9, start_score=0.5):
    return Candidate(lambda _: make_detections(*lefts, score=score), start_score)


def detect_with_false_positive(_):
    return Detections.concatenate(make_detections(500, score=0.99), make_detections(100, 300))


@pytest.mark.parametrize(
    ("student", "verdict", "gain"),
    [
        (make_candidate(100, 300), "passed", 0),
        (make_candidate(100), "refused", -50),
        (make_candidate(130, 330), "refused", -100),
        (make_candidate(100, 300, score=0.3), "refused", -40),
        (make_candidate(100, 300, score=0.3, start_score=0.25), "passed", 0),
        (Candidate(detect_with_false_positive), "refused", -100 / 3),
    ],
)
def test_verdict_and_estimated_gain(student, verdict, gain):
    result = evaluate_candidate(make_candidate(100, 300), student, make_samples(), [])
    assert (result.name, result.gain) == (verdict, pytest.approx(gain, abs=1e-6))


def test_reason_states_the_gain_and_whether_it_is_significant():
    previous, samples = make_candidate(100), make_samples()
    reason = evaluate_candidate(previous, make_candidate(100, 300), samples, []).reason
    assert "+50.0 AP50" in reason and "better than" in reason
    assert "no worse than" in evaluate_candidate(previous, previous, samples, []).reason


@pytest.mark.parametrize("samples", [make_samples(segment_count=1), make_samples(8), []])
def test_too_little_validation_data_is_unproven(samples):
    result = evaluate_candidate(make_candidate(100), make_candidate(100, 300), samples, [])
    assert result.name == "unproven"


def test_missing_a_low_confidence_box_of_the_previous_model_is_no_loss():
    labels = Labels.concatenate(make_labels("both", 100), make_labels("thermal", 500, score=0.45))
    samples = make_samples(labels=labels)
    assert evaluate_candidate(make_candidate(100, 500), make_candidate(100), samples, []).gain == 0


@pytest.mark.parametrize(("accuracy", "verdict"), [(93, "passed"), (80, "refused")])
def test_significantly_worse_embeddings_are_refused(accuracy, verdict):
    identity = Comparison(
        person_count=80,
        segment_count=8,
        baseline_ap=95,
        candidate_ap=accuracy,
        gain_lower_bound=accuracy - 96,
        gain_upper_bound=accuracy - 94,
    )
    candidate = make_candidate(100, 300)
    result = evaluate_candidate(candidate, candidate, make_samples(), [], identity=identity)
    assert result.name == verdict


def test_forgetting_the_replay_buffer_is_refused():
    replay_samples = make_samples()
    student = Candidate(
        lambda sample: make_detections() if sample in replay_samples else make_detections(100, 300)
    )
    result = evaluate_candidate(make_candidate(100, 300), student, make_samples(), replay_samples)
    assert result.name == "refused" and result.comparisons[Split.REPLAY].gain == -100


@pytest.mark.parametrize(
    ("thermal_score", "verdict"), [(0.9, "refused"), (VETOED_SCORE, "unproven")]
)
def test_student_of_a_shifted_rig_does_not_pass(thermal_score, verdict):
    labels = Labels.concatenate(
        make_labels("thermal", 100, score=thermal_score), make_labels("rgb", 150, score=0.5)
    )
    result = evaluate_candidate(
        make_candidate(100), make_candidate(150), make_samples(labels=labels), []
    )
    assert result.name == verdict and "calibrate" in result.reason


def test_score_threshold_lies_between_people_and_false_positives():
    def detect(sample):
        false_positives = make_detections(400, 500, 600, score=0.28)
        return Detections.concatenate(make_detections(100, 300, score=0.42), false_positives)

    assert 0.28 < select_score_threshold(detect, make_samples()) <= 0.42
    assert select_score_threshold(detect, make_samples(5)) == 0


@pytest.mark.parametrize(("min_side", "expected_side"), [(0, 256), (320, 320), (384, 384)])
def test_smallest_input_that_detects_everyone_is_selected(min_side, expected_side):
    def detector(image, side, min_score):
        return make_detections(100, 300) if side >= min_side else make_detections(100)

    assert select_input_side(detector, 320, make_samples(), seed=0) == expected_side
    assert select_input_side(detector, 320, make_samples(5), seed=0) == 320
