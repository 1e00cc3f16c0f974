import shutil

import pytest
from review.scene import (
    EMPTY_FRAME,
    FRAME_COUNT,
    decide,
    find_label_path,
    get_frame_name,
    list_labeled_frames,
    load_people,
    read_files,
    write_scene,
)

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.dataset_update import DatasetUpdate, UpdateSummary
from rgbt_mpt.review.session import ReviewSession

FRAMES_WITH_BOXES = [index for index in range(FRAME_COUNT) if index != EMPTY_FRAME]


@pytest.fixture
def scene(tmp_path):
    """The even frames of the first two segments."""
    write_scene(tmp_path / "scene", range(0, 10, 2))
    return tmp_path / "scene"


def reject_tracks(directory, name, *indices):
    session = ReviewSession(directory)
    for index in indices:
        decide(session, "track", name, index, False)


@pytest.mark.parametrize("indices", [FRAMES_WITH_BOXES, range(1, FRAME_COUNT, 4)])
def test_rejected_person_stays_rejected_in_newly_chosen_frames(scene, indices):
    reject_tracks(scene, "walker", 0, 6)
    assert write_scene(scene, indices, shift_px=1) == UpdateSummary(carried_decision_count=2)
    assert list_labeled_frames(scene, "walker") == []
    assert list_labeled_frames(scene, "bystander") == list(indices)

    state = ReviewSession(scene).state
    assert state.undo_step() and state.undo_step()
    assert list_labeled_frames(scene, "walker") == list(indices)


def test_rejection_does_not_spread_to_a_track_that_the_user_left(scene):
    reject_tracks(scene, "walker", 0)
    write_scene(scene, shift_px=1)
    assert list_labeled_frames(scene, "walker") == FRAMES_WITH_BOXES[5:]


def test_track_deleted_box_by_box_stays_rejected_between_those_frames(scene):
    for index in (0, 2, 4):
        path = find_label_path(scene, index)
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    assert write_scene(scene, range(7), shift_px=1).retained_frame_count == 3
    assert list_labeled_frames(scene, "lamp") == [5, 6]


def test_acceptance_does_not_promote_low_score_boxes_in_unseen_frames(scene):
    decide(ReviewSession(scene), "track", "bystander", 0, True)
    write_scene(scene, range(5), scores={"bystander": 0.2})
    assert list_labeled_frames(scene, "bystander") == [0, 2, 4]


def test_unmatched_decision_is_counted_and_applies_when_its_boxes_return(scene):
    reject_tracks(scene, "lamp", 0)
    reject_tracks(scene, "walker", 6)
    assert write_scene(scene, [6, 8]) == UpdateSummary(1, 1)
    assert write_scene(scene, [0, 1, 2], shift_px=1).carried_decision_count == 1
    assert list_labeled_frames(scene, "lamp") == []


def test_decisions_do_not_apply_to_another_recording_of_the_same_name(scene):
    reject_tracks(scene, "lamp", 0)
    assert write_scene(scene, range(5), shift_px=1, seed=1) == UpdateSummary(0, 1)
    assert list_labeled_frames(scene, "lamp") == [0, 1, 2, 3, 4]


def test_edited_frames_and_added_files_survive_every_relabeling(scene):
    session = ReviewSession(scene)
    session.decide_box(get_frame_name(2), "user-1", True, (50, 20, 66, 70))
    decide(session, "box", "walker", 4, True, (14, 30, 24, 50))
    edits = {
        find_label_path(scene, 0): "0 0.4 0.5 0.1 0.5\r\n",
        find_label_path(scene, 6): find_label_path(scene, 6).read_text() + "# checked\n",
        scene / "labels/train/mine.txt": "0 0.5 0.5 0.2 0.6\n",
        scene / "labels/classes.txt": "person\n",
        scene / "data.yaml": "path: /data\n",
    }
    for path, text in edits.items():
        path.write_bytes(text.encode())
    shutil.copyfile(next(scene.glob("images/train/*")), scene / "images/train/mine.png")
    expected = load_people(scene)
    del expected[get_frame_name(8)]

    for indices in ([0, 1, 2, 8], [15]):
        assert write_scene(scene, indices, shift_px=1).retained_frame_count == 4
        people = load_people(scene)
        assert people.keys() == expected.keys() | set(map(get_frame_name, indices))
        assert {frame: people[frame] for frame in expected} == expected
        assert {path: path.read_bytes().decode() for path in edits} == edits


def test_retained_frame_joins_the_track_of_its_new_neighbors(scene):
    decide(ReviewSession(scene), "box", "lamp", 2, False)
    write_scene(scene, [1, 3], names=("bystander", "walker"))
    reject_tracks(scene, "walker", 1)
    assert list_labeled_frames(scene, "walker") == []


def test_relabeling_without_user_work_equals_a_first_labeling(scene, tmp_path):
    for directory in (scene, tmp_path / "fresh"):
        write_scene(directory, [1, 2, 15], shift_px=1)
    assert read_files(scene) == read_files(tmp_path / "fresh")


def test_reviewed_dataset_is_not_replaced_by_one_of_the_other_camera(scene):
    reject_tracks(scene, "lamp", 0)
    with pytest.raises(BadInputError, match="do not apply to camera=rgb"):
        DatasetUpdate(scene, "rgb")
    assert Dataset(scene).info.camera == "thermal"
