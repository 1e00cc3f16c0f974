import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.detection.export_cache import get_or_export_onnx
from rgbt_mpt.detection.quantization import write_int8
from rgbt_mpt.geometry.boxes import compute_iou
from rgbt_mpt.geometry.strip_pooling import STRIP_COUNT, pool_embeddings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig
from rgbt_mpt.tracking.appearance_metric import normalize_rows

FEATURES = np.random.default_rng(0).normal(size=(6, 8, 3)).astype(np.float32)


@given(st.integers(0, 15), st.integers(1, 16), st.integers(0, 11), st.integers(1, 12))
def test_pooling_equals_the_mean_of_an_upsampled_map(left, width, top, height):
    right, bottom = min(left + width, 16), min(top + height, 12)
    crop = FEATURES.repeat(8, 0).repeat(8, 1)[4 * top : 4 * bottom, 4 * left : 4 * right]
    center = crop[:, crop.shape[1] // 4 : -crop.shape[1] // 4]
    strips = center.reshape(STRIP_COUNT, -1, 3).mean(axis=1)
    embeddings = pool_embeddings(FEATURES, np.array([[left, top, right, bottom]]) / 2)
    assert embeddings[0] == pytest.approx((strips - strips.mean(axis=0)).ravel(), abs=1e-4)


def test_8_bit_copy_keeps_the_embeddings(settings, tmp_path):
    rig = SimulatedRig(Scene(seed=1, people=2, furniture=False))
    images = [rig.create_frame("rgb", number).image for number in (1, 31)]
    path = shutil.copyfile(get_or_export_onnx(settings.base_detector), tmp_path / "rgb.onnx")
    expected = Detector.from_file(path, settings)(images[0], 320, 0.4)
    write_int8(path, images, 320)
    actual = Detector.from_file(path, settings)(images[0], 320, 0.2)
    actual = actual[compute_iou(expected.xyxy, actual.xyxy).argmax(axis=1)]
    similarity = normalize_rows(expected.embeddings) @ normalize_rows(actual.embeddings).T
    assert len(expected) == 2 and expected.embeddings.dtype == np.float32
    assert similarity.diagonal().min() > max(0.9, similarity[0, 1])
