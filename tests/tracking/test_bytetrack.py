from dataclasses import replace

import numpy as np
import pytest
from builders import make_detections
from hypothesis import given
from hypothesis import strategies as st
from tracking.scenarios import DIMENSION, NOBODY, RGB, make_person, run_tracker

import rgbt_mpt
from rgbt_mpt.evaluation.metrics import evaluate_sequences
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.sources.mot import BoxTable
from rgbt_mpt.tracking.bytetrack import ByteTracker


@pytest.mark.parametrize("rate_hz", [3, 5, 8.7, 30, 60])
def test_crossing_tracks_keep_their_ids_at_any_rate(rate_hz):
    def get_detections(time_s):
        far = make_detections(660 - 90 * time_s, top=110, height=100)
        return Detections.concatenate(make_detections(300 + 90 * time_s), far)

    results = run_tracker(rate_hz, 4, get_detections)
    assert all(tracks.ids.tolist() == [1, 2] for tracks in results)
    assert results[-1].xyxy[0, 0] > results[-1].xyxy[1, 0]


def test_process_noise_adapts_to_fast_reversals():
    results = run_tracker(30, 12, lambda t: make_detections(480 + 150 * np.sin(3 * t)))
    assert all(tracks.ids.tolist() == [1] and tracks.seen.all() for tracks in results)


def test_shared_motion_carries_a_lost_track_through_a_pan():
    def get_detections(time_s):
        lefts = np.array([100, 250, 400, 550]) + 150 * max(time_s - 1, 0) ** 2
        return make_detections(*lefts[: 3 if 1 < time_s < 2 else 4])

    assert run_tracker(25, 2.4, get_detections)[-1].ids.tolist() == [1, 2, 3, 4]


def test_low_score_detections_continue_a_track_but_start_none():
    results = run_tracker(
        30, 2, lambda t: make_detections(100) if t < 0.5 else make_detections(100, 600, score=0.2)
    )
    assert results[-1].ids.tolist() == [1] and results[-1].seen.all()


def test_tentative_track_survives_a_missed_frame_at_10_hz():
    def get_detections(time_s):
        return make_detections(100, score=0.7) if round(time_s * 10) % 2 else NOBODY

    assert run_tracker(10, 1, get_detections)[-1].ids.tolist() == [1]


def test_single_false_positive_is_not_reported():
    results = run_tracker(
        30, 1, lambda t: make_detections(100, score=0.6) if 0.5 < t < 0.54 else NOBODY
    )
    assert not any(map(len, results))


def test_ids_count_up_from_first_id():
    tracker = ByteTracker(TrackingSettings(), first_id=2**60 + 1)
    assert tracker.update(0, make_detections(100, 300), RGB).ids.tolist() == [2**60 + 1, 2**60 + 2]
    assert tracker.next_track_id == 2**60 + 3


NUMBERS = st.floats(-50, 1100) | st.floats()
FRAMES = st.tuples(
    st.sampled_from([0, 0.03, 0.1, 0.1, 2, -0.02, -50, 1e6]),
    st.lists(st.tuples(*[NUMBERS] * 4, st.floats(0, 1) | st.floats()), max_size=4),
    st.sampled_from([0, 1, np.nan, np.inf]),
)


@pytest.mark.filterwarnings("error")
@given(st.lists(FRAMES, max_size=25))
def test_invalid_boxes_embeddings_and_stamps_never_corrupt_a_track(frames):
    tracker, time_s, last_id_before_reset = ByteTracker(TrackingSettings()), 0.0, 0
    for index, (step_s, rows, value) in enumerate(frames):
        time_s += step_s
        if abs(step_s) > 10:
            last_id_before_reset = tracker.next_track_id - 1
        table = np.array(rows).reshape(-1, 5)
        invalid = Detections(xyxy=table[:, :4], scores=table[:, 4])
        invalid = replace(invalid, embeddings=np.full((len(rows), DIMENSION), value, np.float32))
        detections = Detections.concatenate(make_person(1, 500, index), invalid)
        tracks = tracker.update(time_s, detections, RGB)
        assert np.isfinite(tracks.xyxy).all() and (tracks.xyxy[:, 2:] > tracks.xyxy[:, :2]).all()
        assert len(set(tracks.ids)) == len(tracks) and (tracks.ids > last_id_before_reset).all()


def test_mot17_is_within_one_hota_point_of_the_best_peer(data, tmp_path):
    best_peer_hota = {"02": 47.7, "04": 79.7, "10": 54.2, "11": 67.9, "13": 67.1}
    for number, peer_hota in best_peer_hota.items():
        sequence, output = data / "mot17" / f"MOT17-{number}", tmp_path / number
        rgbt_mpt.track(sequence, output, detections=sequence / "det/det.txt")
        scores = evaluate_sequences([(BoxTable(output), BoxTable(sequence / "gt/gt.txt"))])
        assert peer_hota - 1 < scores.HOTA, number
