import itertools
import json
import shutil

import numpy as np
import pytest
from fixtures.models import FORMAT_1_DIRECTORY
from review.scene import (
    decide,
    find_label_path,
    get_frame_name,
    get_xyxy,
    list_labeled_frames,
    load_people,
    read_files,
    write_scene,
)

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.learning.data import dataset_files
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.data.review_boxes import apply_decisions
from rgbt_mpt.review.session import ReviewSession

FRAME = get_frame_name(0)
ADDED_ROW, ADDED_XYXY = "0 0.4 0.5 0.1 0.5\n", [56, 30, 72, 90]


@pytest.fixture
def scene(tmp_path):
    write_scene(tmp_path / "scene", [0, 1, 2, 5, 6])
    return tmp_path / "scene"


def make_labels(xyxy, scores):
    origins = np.full(len(scores), "both", object)
    return Labels(np.array(xyxy, float), np.array(scores), np.full(len(scores), -1), origins)


def load_rows(directory):
    return {
        sample.path.stem: sorted(
            zip(sample.labels.xyxy.tolist(), sample.labels.scores.tolist(), strict=True)
        )
        for sample in Dataset(directory).load_samples()
    }


def write_format_1_log(directory, *steps):
    lines = [json.dumps({"format": 1, "rulings": step}) + "\n" for step in steps]
    (directory / "decisions.jsonl").write_text("".join(lines))


def test_most_specific_decision_wins_in_every_order():
    labels = make_labels([get_xyxy("walker", 0)], [0.9])
    box = apply_decisions(labels, ())[0]
    for scopes in (("cluster", "track"), ("cluster", "box"), ("cluster", "track", "box")):
        for order, expected in itertools.product(itertools.permutations(scopes), (True, False)):
            decisions = [box.make_decision(FRAME, s, expected == (s == scopes[-1])) for s in order]
            assert apply_decisions(labels, decisions)[0].is_label == expected


@pytest.mark.parametrize("rows", [(0, 1), (1, 0)])
def test_accepted_body_and_head_give_one_label(rows):
    labels = make_labels([get_xyxy("walker", 0), get_xyxy("head", 0)], [0.2, 0.2])
    body, head = reviewed = apply_decisions(labels, ())
    decisions = [reviewed[row].make_decision(FRAME, "cluster", True) for row in rows]
    assert [box.is_label for box in apply_decisions(labels, decisions)] == [True, False]
    decisions.append(body.make_decision(FRAME, "box", False))
    assert not any(box.is_label for box in apply_decisions(labels, decisions))
    decisions.append(head.make_decision(FRAME, "box", True))
    assert apply_decisions(labels, decisions)[1].is_label


def test_decision_follows_its_box_when_rows_are_reordered(scene):
    decide(ReviewSession(scene), "box", "lamp", 0, False)
    path = scene / f"details/train/{FRAME}.json"
    details = json.loads(path.read_text())
    path.write_text(json.dumps(details | {"boxes": details["boxes"][::-1]}))
    assert load_people(scene)[FRAME] == [[10, 30, 34, 100], [80, 40, 100, 95]]


def test_undoing_random_actions_restores_every_state(scene):
    random, session, history = np.random.default_rng(0), ReviewSession(scene), []
    for _ in range(25):
        before = load_people(scene)
        scope, name = random.choice(["cluster", "track", "box"]), random.choice(["head", "walker"])
        xyxy = (5.0, 5.0, *random.uniform(20, 90, 2)) if random.random() < 0.3 else None
        if decide(session, str(scope), name, random.choice([0, 5]), random.random() < 0.6, xyxy):
            history.append(before)
    assert len(history) > 10
    for expected in reversed(history):
        assert ReviewSession(scene).state.undo_step()
        assert load_people(scene) == expected


def test_label_file_edits_survive_decisions_and_undo(scene):
    session, path = ReviewSession(scene), find_label_path(scene, 0)
    decide(session, "track", "lamp", 0, False)
    path.write_text(path.read_text().splitlines(keepends=True)[0] + ADDED_ROW)
    expected = [get_xyxy("walker", 0).tolist(), ADDED_XYXY]
    assert load_people(scene)[FRAME] == expected

    decide(session, "cluster", "bystander", 0, True)
    assert load_people(scene)[FRAME] == expected
    descriptions = [session.state.undo_step().description for _ in range(2)]
    assert descriptions[1] == "reject a track of 3 boxes" and session.state.undo_step() is None
    assert load_people(scene)[FRAME] == [*expected, get_xyxy("lamp", 0).tolist()]


def test_box_moved_in_a_label_file_keeps_its_track_id(scene):
    find_label_path(scene, 0).write_text("0 0.5625 0.5 0.125 0.4\n")
    people = Dataset(scene).load_samples()[0].labels.people
    assert (people.ids.tolist(), people.origins.tolist()) == ([2], ["user"])


def test_repeated_and_empty_rows_add_no_label(scene):
    find_label_path(scene, 0).write_text(2 * ADDED_ROW + "0 0.9 0.9 0 0\n")
    assert Dataset(scene).load_samples()[0].labels.people.xyxy.tolist() == [ADDED_XYXY]


def test_interrupted_export_is_not_mistaken_for_an_edit(scene, monkeypatch):
    write_label_file = dataset_files.write_label_file

    def fail_after_first_frame(path, *arguments):
        if path.stem != FRAME:
            raise OSError("No space left on device")
        write_label_file(path, *arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(dataset_files, "write_label_file", fail_after_first_frame)
        decide(ReviewSession(scene), "track", "lamp", 0, False)
    assert [len(s.labels.people) for s in Dataset(scene).load_samples()] == [2, 2, 2, 3, 3]
    session = ReviewSession(scene)
    assert list_labeled_frames(scene, "lamp") == [5, 6]
    session.state.undo_step()
    assert list_labeled_frames(scene, "lamp") == [0, 1, 2, 5, 6]


def test_partial_last_line_is_dropped_and_a_damaged_line_is_named(scene):
    path = scene / "decisions.jsonl"
    path.write_text('{"format":2,"ste')
    decide(ReviewSession(scene), "box", "lamp", 0, False)
    assert list_labeled_frames(scene, "lamp") == [1, 2, 5, 6]
    path.write_text(path.read_text() + '{"format":3}\n')
    with pytest.raises(BadInputError, match=r"decisions\.jsonl, line 3: expected"):
        Dataset(scene).load_samples()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ADDED_ROW + "1 0.5 0.5 0.1 0.1\n", "row 2: expected class 0"),
        ("0 64 60 16 60\n", "got 0 64 60 16 60"),
        ("0 0.1 0.1 0.3 0.1 0.3 0.6 0.1 0.6\n", "polygons"),
    ],
)
def test_invalid_label_file_is_refused(scene, text, message):
    find_label_path(scene, 0).write_text(text)
    with pytest.raises(BadInputError, match=message):
        Dataset(scene).load_samples()


def test_format_1_decisions_are_migrated_exported_and_undoable(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "dataset", tmp_path / "dataset")
    files, expected = read_files(directory), load_rows(directory)
    assert read_files(directory) == files

    session = ReviewSession(directory)
    assert load_rows(directory) == expected and load_people(directory)
    assert '"format":1' not in (directory / "decisions.jsonl").read_text()
    assert [bool(session.state.undo_step()) for _ in range(4)] == [True, True, True, False]
    originals = Dataset(directory).load_samples(reviewed=False)
    assert list(map(len, load_people(directory).values())) == [
        len(sample.labels.people) for sample in originals
    ]


def test_last_format_1_decision_still_wins(scene):
    def make_decisions(name, indices, is_person):
        return [
            {"frame": get_frame_name(i), "xyxy": get_xyxy(name, i).tolist(), "is_person": is_person}
            for i in indices
        ]

    correction = make_decisions("walker", [0], True)[0] | {"fixed_xyxy": [10, 30, 20, 50]}
    write_format_1_log(
        scene,
        make_decisions("lamp", [0], True),
        make_decisions("lamp", [0, 1, 5, 9], False),
        [correction],
        make_decisions("walker", [0, 1, 5], True),
    )
    ReviewSession(scene)
    assert list_labeled_frames(scene, "lamp") == [2, 6]
    assert load_people(scene)[FRAME] == [[10, 30, 20, 50], get_xyxy("bystander", 0).tolist()]
    write_scene(scene, [9])
    assert list_labeled_frames(scene, "lamp") == []


def test_remove_keeps_a_frame_whose_label_file_was_edited(scene):
    find_label_path(scene, 0).write_text(ADDED_ROW)
    dataset = Dataset(scene)
    for path in dataset.list_image_paths():
        dataset.remove(path)
    assert load_people(scene) == {FRAME: [ADDED_XYXY]}
