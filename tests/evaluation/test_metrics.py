import json

import numpy as np
import pytest

from rgbt_mpt import BadInputError, evaluate
from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.sources.mot import BoxTable

FRAME_COUNT = 40


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt="%.8g", delimiter=",")
    return path


def make_crowded_sequence(random):
    """Return tracks and ground truth with misses, ID switches, distractors and empty frames."""
    tracks, ground_truth = [], []
    corners, track_ids = random.uniform(0, 80, (8, 2)), np.arange(8)
    classes = random.choice([1, 1, 1, 1, 8, 3], 8)
    classes[0] = 1
    for frame in range(1, FRAME_COUNT + 1):
        corners += random.normal(0, 2, corners.shape)
        if random.random() < 0.2:
            track_ids = random.permutation(12)[:8]
        keep_probabilities = random.choice([0, 0.9], 2, p=[0.1, 0.9])
        for index, corner in enumerate(corners):
            if random.random() < keep_probabilities[0]:
                ground_truth.append([frame, index, *corner, 30, 60, index != 7, classes[index], 1])
            if random.random() < keep_probabilities[1]:
                box = np.array([*corner, 30, 60]) + random.normal(0, 3, 4)
                tracks.append([frame, track_ids[index], *box, 1, -1, -1, -1])
    return tracks, ground_truth


def evaluate_with_trackeval(ground_truth_root, tracks_root, sequence_lengths):
    trackeval = pytest.importorskip("trackeval", reason="TrackEval requires NumPy 2")
    reader = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(ground_truth_root),
            "TRACKERS_FOLDER": str(tracks_root),
            "TRACKERS_TO_EVAL": ["tracker"],
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": sequence_lengths,
        }
    )
    sequences = {
        name: reader.get_preprocessed_seq_data(
            reader.get_raw_seq_data("tracker", name), "pedestrian"
        )
        for name in sequence_lengths
    }
    hota, clear, identity = (
        metric.combine_sequences(
            {name: metric.eval_sequence(sequences[name]) for name in sequences}
        )
        for metric in (
            trackeval.metrics.HOTA(),
            trackeval.metrics.CLEAR(),
            trackeval.metrics.Identity(),
        )
    )
    return {
        "HOTA": 100 * hota["HOTA"].mean(),
        "MOTA": 100 * clear["MOTA"],
        "IDF1": 100 * identity["IDF1"],
        "IDSW": clear["IDSW"],
    } | {name: clear[f"CLR_{name}"] for name in ("TP", "FP", "FN")}


@pytest.mark.parametrize("seed", range(6))
def test_combined_scores_equal_trackeval(tmp_path, seed):
    random, tables = np.random.default_rng(seed), []
    for name in "ab":
        tracks, ground_truth = make_crowded_sequence(random)
        tracks_path = write_rows(tmp_path / f"tracker/data/{name}.txt", tracks)
        ground_truth_path = write_rows(tmp_path / name / "gt/gt.txt", ground_truth)
        tables.append((BoxTable(tracks_path), BoxTable(ground_truth_path)))
    expected = evaluate_with_trackeval(tmp_path, tmp_path, dict.fromkeys("ab", FRAME_COUNT))
    assert expected["IDSW"] > 10
    assert vars(evaluate_sequences(tables)) == pytest.approx(expected, abs=1e-9)


def test_evaluate_command_equals_trackeval_on_mot17(cli, data, tmp_path):
    sequence = sorted((data / "mot17").glob("MOT*"))[0]
    tracks = tmp_path / "tracker/data" / f"{sequence.name}.txt"
    cli("track", sequence, "--detections", sequence / "det/det.txt", "-o", tracks)
    scores = json.loads(cli("evaluate", tracks, sequence / "gt/gt.txt", "--json"))
    expected = evaluate_with_trackeval(sequence.parent, tmp_path, {sequence.name: None})
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize(
    ("track_ids", "expected"),
    [
        ([], {"HOTA": 0, "MOTA": 0, "IDF1": 0, "IDSW": 0, "TP": 0, "FP": 0, "FN": 4}),
        (
            [7, 7, 7, 7],
            {"HOTA": 100, "MOTA": 100, "IDF1": 100, "IDSW": 0, "TP": 4, "FP": 0, "FN": 0},
        ),
        (
            [7, 7, 9, 9],
            {"HOTA": 100 * 0.5**0.5, "MOTA": 75, "IDF1": 50, "IDSW": 1, "TP": 4, "FP": 0, "FN": 0},
        ),
    ],
)
def test_scores_of_one_person(tmp_path, track_ids, expected):
    tracks, ground_truth = (
        write_rows(
            tmp_path / name,
            [[frame, track_id, 0, 0, 10, 20] for frame, track_id in enumerate(ids, 1)],
        )
        for name, ids in (("tracks.txt", track_ids), ("gt.txt", [1] * 4))
    )
    assert vars(evaluate(tracks, ground_truth)) == pytest.approx(expected)


def test_duplicate_id_in_a_frame_is_rejected(tmp_path):
    path = write_rows(tmp_path / "tracks.txt", [[3, 5, 0, 0, 10, 20]] * 2)
    with pytest.raises(BadInputError, match="frame 3 has the ID 5 more than once"):
        evaluate(path, path)
