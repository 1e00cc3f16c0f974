from dataclasses import replace

import numpy as np
import pytest
from builders import make_detections
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.geometry.boxes import Detections, apply_nms
from rgbt_mpt.geometry.homography import map_boxes, transform_points
from rgbt_mpt.geometry.rotation import detect_upright, get_rotation_matrix, rotate_boxes


def add_embeddings(detections):
    """Each embedding is the box's left edge, so that a row mix-up is visible."""
    return replace(detections, embeddings=np.float32(detections.xyxy[:, :1].repeat(3, 1)))


@given(st.lists(st.integers(1, 600), max_size=8), st.lists(st.integers(1, 600), max_size=8))
def test_embeddings_stay_with_their_boxes(first_lefts, second_lefts):
    detections = Detections.concatenate(
        add_embeddings(make_detections(*first_lefts, score=0.3)),
        Detections(),
        add_embeddings(make_detections(*second_lefts)),
    )
    for derived in (detections[::-1], detections.filter_by_score(0.5), apply_nms(detections, 0.5)):
        assert derived.embeddings.tolist() == derived.xyxy[:, :1].repeat(3, 1).tolist()


def test_rows_without_embeddings_are_padded_with_zeros():
    detections = Detections.concatenate(make_detections(5), add_embeddings(make_detections(7)))
    assert detections.embeddings.tolist() == [[0, 0, 0], [7, 7, 7]]


@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotation_of_images_boxes_and_points_agrees(quarter_turns):
    def detect_white_box(image, size):
        assert image.shape[::-1] == size
        rows, columns = np.nonzero(image)
        xyxy = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
        return Detections(np.array(xyxy, float), np.ones(1))

    image, xyxy = np.zeros((30, 50), np.uint8), np.array([[4.0, 6, 10, 20]])
    image[6:20, 4:10] = 255
    assert detect_upright(detect_white_box, image, (50, 30), quarter_turns).xyxy == pytest.approx(
        xyxy
    )
    matrix = get_rotation_matrix((50, 30), quarter_turns)
    assert map_boxes(xyxy, lambda points: transform_points(matrix, points)) == pytest.approx(
        rotate_boxes(xyxy, (50, 30), quarter_turns)
    )
