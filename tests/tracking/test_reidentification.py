from dataclasses import replace

import numpy as np
import pytest
from builders import make_detections
from tracking.scenarios import NOBODY, RGB, THERMAL, make_person, run_tracker

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.track_set import MAX_DORMANT_COUNT, TrackSet
from rgbt_mpt.tracking.track_table import TrackState


@pytest.mark.parametrize(("occluded_s", "expected_id"), [(1, 1), (2.5, 2)])
def test_motion_alone_keeps_an_id_for_max_lost_s(occluded_s, expected_id):
    results = run_tracker(
        10, 5, lambda t: NOBODY if 1 < t < 1 + occluded_s else make_detections(100 + 60 * t)
    )
    assert results[-1].ids.tolist() == [expected_id]


@pytest.mark.parametrize(("height", "expected_id"), [(120, 1), (80, 2)])
def test_occluded_track_is_reassociated_by_box_height(height, expected_id):
    def get_detections(time_s):
        if time_s < 2:
            return make_detections(100 + 90 * time_s)
        return NOBODY if time_s < 3.1 else make_detections(300, top=160 - height / 2, height=height)

    assert run_tracker(10, 4, get_detections)[-1].ids.tolist() == [expected_id]


def test_ambiguous_path_gets_a_new_id():
    def get_detections(time_s):
        if time_s < 2:
            return make_detections(100 + 90 * time_s, 540 - 90 * time_s)
        return NOBODY if time_s < 3.1 else make_detections(320)

    assert run_tracker(10, 4, get_detections)[-1].ids.tolist() == [3]


@pytest.mark.parametrize("rate_hz", [3, 8.7, 30])
@pytest.mark.parametrize(("identity", "expected_id"), [(1, 1), (2, 2)])
def test_appearance_decides_after_a_long_occlusion(rate_hz, identity, expected_id):
    def get_detections(time_s):
        if 3 < time_s < 8:
            return NOBODY
        return make_person(1 if time_s <= 3 else identity, 100 + 60 * time_s, time_s)

    assert run_tracker(rate_hz, 11, get_detections)[-1].ids.tolist() == [expected_id]


@pytest.mark.parametrize(("timeout_s", "expected_id"), [(30, 1), (10, 2)])
def test_gallery_expires_after_gallery_timeout_s(timeout_s, expected_id):
    def get_detections(time_s):
        return NOBODY if 3 < time_s < 25 else make_person(1, 500, time_s)

    results = run_tracker(5, 28, get_detections, gallery_timeout_s=timeout_s)
    assert results[-1].ids.tolist() == [expected_id]


def test_identical_appearances_give_a_new_id():
    def get_detections(time_s):
        if time_s < 3:
            twin = make_person(1, 700, time_s + 100)
            return Detections.concatenate(make_person(1, 300, time_s), twin)
        return NOBODY if time_s < 8 else make_person(1, 500, time_s)

    assert run_tracker(10, 11, get_detections)[-1].ids.tolist() == [3]


@pytest.mark.parametrize(
    ("has_standby_passes", "is_detector_replaced", "identity", "expected_id"),
    [(True, False, 1, 1), (True, False, 2, 2), (False, False, 1, 2), (True, True, 1, 2)],
)
def test_standby_gallery_reidentifies_in_the_dark(
    has_standby_passes, is_detector_replaced, identity, expected_id
):
    tracker = ByteTracker(TrackingSettings())
    for index, time_s in enumerate(np.arange(0, 4, 0.1)):
        tracker.update(time_s, make_person(1, 100 + 60 * time_s, time_s), RGB)
        if has_standby_passes and index % 5 == 0:
            standby = make_person(1, 100 + 60 * time_s, time_s, THERMAL)
            tracker.update_galleries(time_s, standby, THERMAL)
    if is_detector_replaced:
        tracker.galleries.clear()
    for time_s in np.arange(4, 10, 0.1):
        person = make_person(identity, 100 + 60 * time_s, time_s, THERMAL)
        tracks = tracker.update(time_s, person if time_s > 8 else NOBODY, THERMAL)
    assert tracks.ids.tolist() == [expected_id]


def test_dormant_tracks_are_bounded_and_keep_the_target():
    tracks = TrackSet()
    rows = tracks.start(0, make_detections(*range(3 * MAX_DORMANT_COUNT)))
    tracks.dormant = replace(tracks.table, ids=rows + 1, states=rows * 0 + TrackState.DORMANT)
    tracks.expire_dormant(-1, target_id=5)
    assert len(tracks.dormant) == MAX_DORMANT_COUNT + 1 and 5 in tracks.dormant.ids
