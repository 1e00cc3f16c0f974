from dataclasses import replace

import numpy as np
import pytest
from tracking.scenarios import NOBODY, RGB, make_person

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.target_selector import TargetSelector, TargetState


class FollowSession:
    """Runs a tracker and a selector at 10 Hz, and follows the first track."""

    def __init__(self):
        self.tracker = ByteTracker(TrackingSettings())
        self.selector = TargetSelector(self.tracker)
        self.time_s = 0.0

    def run(self, duration_s, get_detections):
        """Return the state after each frame. Detections of None mean that no camera delivers."""
        states = []
        for _ in range(round(duration_s * 10)):
            self.time_s += 0.1
            detections = get_detections(self.time_s)
            if detections is None:
                tracks = self.tracker.coast_tracks(self.time_s)
            else:
                tracks = self.tracker.update(self.time_s, detections, RGB)
            row = self.selector.update(self.time_s, tracks)
            assert (row is None) == (self.selector.state in (TargetState.IDLE, TargetState.LOST))
            if self.time_s == 0.1:
                assert self.selector.select_target(1)
            states.append(self.selector.state)
        return states


@pytest.fixture
def session():
    session = FollowSession()
    assert set(session.run(3, lambda t: make_person(1, 500, t))) == {TargetState.SEEN}
    return session


def test_only_a_reported_track_can_be_selected(session):
    assert not session.selector.select_target(9) and session.selector.target_id == 1
    assert session.selector.select_target(0) and session.selector.state is TargetState.IDLE


def test_brief_occlusion_is_predicted(session):
    assert set(session.run(0.5, lambda t: NOBODY)) == {TargetState.PREDICTED}
    states = session.run(1, lambda t: make_person(1, 500, t))
    assert TargetState.LOST not in states and states[-1] is TargetState.SEEN


def test_target_is_lost_within_one_second_after_both_cameras_stop(session):
    states = session.run(5, lambda t: None)
    assert states[0] is TargetState.PREDICTED and set(states[9:]) == {TargetState.LOST}
    assert session.run(1, lambda t: make_person(1, 500, t))[-1] is TargetState.SEEN


@pytest.mark.parametrize("absent_s", [0.5, 1, 3])
def test_stranger_at_the_same_position_is_not_followed(session, absent_s):
    session.run(absent_s, lambda t: NOBODY)
    states = session.run(4, lambda t: make_person(2, 500, t))
    assert TargetState.SEEN not in states and states[-1] is TargetState.LOST


@pytest.mark.parametrize("has_embeddings", [True, False])
@pytest.mark.parametrize("absent_s", [0.3, 1, 3])
def test_taller_person_entering_where_the_target_left_is_not_followed(has_embeddings, absent_s):
    def detect(*arguments, **box):
        person = make_person(*arguments, **box)
        return person if has_embeddings else replace(person, embeddings=np.zeros((1, 0)))

    session = FollowSession()
    session.run(3, lambda t: detect(1, 290 - 105 * t, t))
    session.run(absent_s, lambda t: NOBODY)
    start_s = session.time_s
    states = session.run(3, lambda t: detect(2, 90 * (t - start_s) - 25, t, top=76, height=144))
    assert TargetState.SEEN not in states and states[-1] is TargetState.LOST


@pytest.mark.parametrize("is_reset", [False, True])
def test_target_is_reacquired_anywhere_after_the_gallery_timeout(session, is_reset):
    session.run(40, lambda t: NOBODY)
    if is_reset:
        session.tracker.reset()
    assert session.run(2, lambda t: make_person(1, 100, t))[-1] is TargetState.SEEN


def test_gallery_is_released_when_following_stops(session):
    session.run(40, lambda t: NOBODY)
    session.selector.select_target(0)
    tracker, times_s = session.tracker, session.time_s + np.arange(0.1, 2, 0.1)
    results = [tracker.update(t, make_person(1, 500, t), RGB) for t in times_s]
    assert results[-1].ids.tolist() == [2]


def test_lookalike_seen_beside_the_target_is_a_negative(session):
    def get_lookalike(time_s):
        return make_person(1, 800, time_s + 100)

    session.run(2, lambda t: Detections.concatenate(make_person(1, 500, t), get_lookalike(t)))
    assert TargetState.SEEN not in session.run(3, get_lookalike)
    session.run(40, lambda t: NOBODY)
    assert set(session.run(3, get_lookalike)) == {TargetState.LOST}
