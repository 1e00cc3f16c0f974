"""From the page in Chromium to `label` and `train`, with a real detector."""

from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import expect
from review import page_driver as user
from review.scene import load_people

import rgbt_mpt
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.review_boxes import compute_box_id
from rgbt_mpt.learning.data.review_matching import group_tracks
from rgbt_mpt.learning.training.validation_gate import Split
from rgbt_mpt.simulation.export import write_bag
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig


def list_label_tracks(directory, recording):
    """Return the model's labels of each track of `recording`, longest track first."""
    samples = Dataset(directory).load_samples(reviewed=False)
    tracks = group_tracks([s for s in samples if s.path.stem.startswith(recording)])
    return sorted(([b for b in track if b.is_positive] for track in tracks), key=len, reverse=True)


def open_box(page, server, box):
    frame = box.sample.path.stem
    page.goto(f"{server.address}#{urlencode({'frame': frame, 'box': compute_box_id(box.xyxy)})}")
    expect(page.locator("#frame-title")).to_contain_text(frame)
    expect(page.locator("#frame .selected")).to_have_count(1)


def compute_max_iou(xyxy, other_xyxy):
    return boxes.compute_iou(xyxy[None], np.reshape(other_xyxy, (-1, 4))).max(initial=0)


def test_rejected_person_stays_rejected_after_relabeling(page, server, settings, tmp_path):
    for name, duration_s in (("walk", 2.0), ("other", 0.6)):
        simulation = SimulatedRig(Scene(seconds=duration_s, seed=1, rgb_hz=15))
        write_bag(simulation, tmp_path / name)
    simulation.rig.save(tmp_path / "rig.yaml")
    directory, settings = (
        tmp_path / "dataset",
        settings.with_overrides(rig=str(tmp_path / "rig.yaml")),
    )
    sources = [tmp_path / "walk", tmp_path / "other"]
    rgbt_mpt.label(sources, directory, settings.with_overrides(max_frames=4, thermal_input=256))
    reviewed_frames = load_people(directory).keys()
    person, other_person = (list_label_tracks(directory, source.name)[0] for source in sources)
    server.start(directory)
    for step_count, track in enumerate((person, other_person), 1):
        open_box(page, server, track[0])
        page.keyboard.press("t")
        user.wait_for_step_count(page, step_count)

    summary = rgbt_mpt.label(sources[0], directory, settings.with_overrides(overwrite=True))
    assert "review decisions: 1 carried over, 1 not carried over" in summary.describe()
    people, tracks = load_people(directory), list_label_tracks(directory, "walk")

    def is_same_person(track):
        return any(
            new.sample.path.stem == old.sample.path.stem
            and compute_max_iou(old.xyxy, new.xyxy) > 0.5
            for old in person
            for new in track
        )

    rejected = [box for track in tracks if is_same_person(track) for box in track]
    others = [box for track in tracks if not is_same_person(track) for box in track]
    assert sum(box.sample.path.stem not in reviewed_frames for box in rejected) >= 3
    assert all(compute_max_iou(box.xyxy, people[box.sample.path.stem]) < 0.9 for box in rejected)
    assert others
    assert all(compute_max_iou(box.xyxy, people[box.sample.path.stem]) > 0.9 for box in others)


def test_reviewed_labels_reach_training_and_the_gate(page, server, dataset, settings, tmp_path):
    def count_validation_labels():
        return sum(len(path.read_text().splitlines()) for path in dataset.glob("labels/val/*"))

    server.start(dataset)
    page.goto(server.address)
    user.wait_for_step_count(page, 0)
    # The gate counts every accepted label, but not every one of the model's.
    label_rows = page.locator("article:has(rect.label)")
    for step_count in range(1, label_rows.count() + 1):
        user.click_button(label_rows.first, "accept")
        user.wait_for_step_count(page, step_count)
    label_count = count_validation_labels()
    tracks = [track for track in list_label_tracks(dataset, "lit") if track]
    rejected = next(track for track in tracks if track[0].sample.is_validation)
    open_box(page, server, rejected[0])
    page.keyboard.press("t")
    user.wait_for_step_count(page, step_count + 1)
    user.drag(page, (2, 2), (14, 30))
    user.wait_for_step_count(page, step_count + 2)
    assert count_validation_labels() == label_count - len(rejected) + 1

    short_training = settings.with_overrides(epochs=1, train_minutes=0.01, int8=False)
    result = rgbt_mpt.train(dataset, tmp_path / "model", short_training)
    assert result.comparisons[Split.WITH_RGB].person_count == count_validation_labels()
    replayed = Dataset(tmp_path / "model/memory/thermal").load_samples()
    training_origins = [s.labels.people.origins for s in replayed if not s.is_validation]
    assert set(np.concatenate(training_origins)) == {"user"}
