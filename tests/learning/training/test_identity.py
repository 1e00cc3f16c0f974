from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rgbt_mpt.detection import yolo
from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.detection.export import export_yolo
from rgbt_mpt.detection.export_cache import open_detector
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.training import identity
from rgbt_mpt.learning.training.identity import TrackedEmbeddings
from rgbt_mpt.learning.training.validation_gate import is_significantly_worse
from rgbt_mpt.learning.training.validation_metrics import cache_detections
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig


def make_embeddings(seed):
    """12 people in 10 frames: 8 channels show the person, and 8 much stronger ones the pose."""
    random = np.random.default_rng(seed)
    track_ids = np.tile(np.arange(12), 10)
    person = random.normal(size=(12, STRIP_COUNT, 8))[track_ids]
    noise = random.normal(size=(2, *person.shape))
    embeddings = np.concatenate([person + 0.5 * noise[0], 10 * noise[1]], axis=2)
    return TrackedEmbeddings(
        embeddings=embeddings.reshape(120, -1).astype(np.float32),
        track_ids=track_ids,
        frame_indices=np.repeat(np.arange(10), 12),
    )


def test_projection_generalizes_to_other_people():
    projection, unseen = identity.fit_projection(make_embeddings(0)), make_embeddings(1)
    projected = (unseen.embeddings.reshape(-1, 16) @ projection).reshape(len(unseen), -1)
    assert identity.compute_pair_accuracy(unseen) < 60
    assert identity.compute_pair_accuracy(replace(unseen, embeddings=projected)) > 95


def test_only_coexisting_tracks_are_negatives():
    data = TrackedEmbeddings(
        embeddings=np.ones((4, 4)),
        track_ids=np.array([1, 2, 1, 3]),
        frame_indices=np.array([0, 0, 1, 2]),
    )
    is_positive, is_negative = data.get_pair_masks()
    assert np.argwhere(np.triu(is_positive)).tolist() == [[0, 2]]
    assert np.argwhere(np.triu(is_negative)).tolist() == [[0, 1], [1, 2]]


def test_too_few_boxes_give_no_head():
    assert identity.fit_projection(TrackedEmbeddings()) is None
    assert identity.fit_projection(make_embeddings(0)[:12]) is None


@pytest.fixture(scope="module")
def samples():
    rig, samples = SimulatedRig(Scene(seed=1, people=3, furniture=False)), []
    for index in range(24):
        frame = rig.create_frame("rgb", 1 + 15 * index)
        xyxy = rig.get_ground_truth(index / 2).xyxy
        detections = Detections(xyxy=xyxy, scores=np.ones(3))
        sample = Sample(
            path=Path(str(index)),
            size=frame.size,
            labels=Labels.from_detections(detections, "rgb", np.arange(1, 4)),
            has_rgb_labels=True,
            is_validation=index // 4 % 2 == 1,
            segment_id=str(index // 4),
            camera="rgb",
            pixels=frame.image,
        )
        samples.append(sample)
    return samples


def test_exported_head_passes_the_gate_and_random_embeddings_do_not(samples, settings, tmp_path):
    network = yolo.load_checkpoint(settings.base_detector)
    projection = identity.train_identity_head(network, samples, lambda _: 320, seed=0)
    export_yolo(network, tmp_path / "rgb.onnx", projection)
    baseline = cache_detections(open_detector(settings.base_detector, settings), lambda _: 320)
    student = cache_detections(Detector.from_file(tmp_path / "rgb.onnx", settings), lambda _: 320)
    validation = [sample for sample in samples if sample.is_validation]

    strips = baseline(validation[0]).embeddings[0].reshape(STRIP_COUNT, -1)
    expected = (strips @ projection).ravel()
    error = student(validation[0]).embeddings[0] - expected
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(expected)
    assert not is_significantly_worse(identity.compare_identity(baseline, student, validation, 0))

    random = np.random.default_rng(0)

    def detect_randomly(sample):
        detections = student(sample)
        return replace(detections, embeddings=random.normal(size=detections.embeddings.shape))

    assert is_significantly_worse(
        identity.compare_identity(student, detect_randomly, validation, 0)
    )

    def detect_like_format_1(sample):
        detections = baseline(sample)
        return replace(detections, embeddings=detections.embeddings[:, :0])

    assert identity.compare_identity(detect_like_format_1, student, validation, 0) is None
