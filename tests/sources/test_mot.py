import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_mpt.sources.mot import load_detections


def write_detections(path, scores):
    rows = (f"{n},-1,{100 + n},40,30,90,{score!r},-1,-1,-1\n" for n, score in enumerate(scores, 1))
    path.write_text("".join(rows))
    return path


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param([0.0, 0.3, 1.0], [0.0, 0.3, 1.0], id="probabilities"),
        pytest.param([0.3, 1.0001], [0.3, 1.0], id="rounding error"),
        pytest.param([2.3, -0.2, 0.0], [0.973, 0.198, 0.269], id="margins"),
        pytest.param([20, 80, 80], [0.25, 1.0, 1.0], id="unbounded"),
        pytest.param([-1, -1], [1.0, 1.0], id="unset"),
    ],
)
def test_detection_scores_are_mapped_to_the_unit_interval(tmp_path, scores, expected):
    table = load_detections(write_detections(tmp_path / "det.txt", scores))
    assert table.scores == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=8))
def test_score_mapping_is_monotonic_and_bounded(tmp_path_factory, scores):
    path = write_detections(tmp_path_factory.getbasetemp() / "det.txt", sorted(scores))
    mapped = load_detections(path).scores
    assert (np.diff(mapped) >= 0).all() and mapped[0] >= 0 and mapped[-1] <= 1
