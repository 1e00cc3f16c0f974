"""A small generated data set whose boxes are known, for the tests of review and relabeling."""

import numpy as np

from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.dataset_files import get_label_path, read_label_file
from rgbt_mpt.learning.data.dataset_update import DatasetUpdate
from rgbt_mpt.learning.data.labels import Labels

SIZE = (160, 120)
FRAME_COUNT = 20
SEGMENT_LENGTH = 5
EMPTY_FRAME = 7
"""The model found nobody in this frame."""
SCORES = {"walker": 0.9, "bystander": 0.7, "lamp": 0.45, "head": 0.2}


def get_frame_name(index):
    return f"walk_{index:07d}"


def get_xyxy(name, index):
    """`head` is the top of `walker`, and `lamp` is a false positive."""
    corners = {
        "walker": [10 + index, 30, 34 + index, 100],
        "bystander": [80, 40, 100, 95],
        "lamp": [130, 10, 146, 40],
        "head": [15 + index, 30, 29 + index, 46],
    }
    return np.array(corners[name], float)


def write_scene(
    directory, indices=range(FRAME_COUNT), *, shift_px=0.0, names=tuple(SCORES), seed=0, scores=None
):
    """Label or relabel the frames `indices` as `label` does, and return its `UpdateSummary`."""
    update = DatasetUpdate(directory, "thermal")
    background = np.kron(np.random.default_rng(seed).integers(90, 250, (6, 8)), np.ones((20, 20)))
    with write_atomically(directory, update.is_generated) as temporary_path:
        dataset = Dataset.create(temporary_path, NormalizationConfig())
        for index in indices:
            image = background.astype(np.uint8)
            for name, level in (("walker", 70), ("bystander", 85), ("lamp", 120), ("head", 40)):
                left, top, right, bottom = get_xyxy(name, index).astype(int)
                image[top + 1 : bottom - 1, left + 1 : right - 1] = level
            found = [] if index == EMPTY_FRAME else names
            labels = Labels(
                xyxy=np.reshape([get_xyxy(name, index) + shift_px for name in found], (-1, 4)),
                scores=np.array([{**SCORES, **(scores or {})}[name] for name in found]),
                ids=np.arange(1, len(found) + 1),
                origins=np.full(len(found), "both", object),
            )
            segment = index // SEGMENT_LENGTH
            dataset.add(
                get_frame_name(index),
                image,
                labels,
                has_rgb_labels=True,
                is_validation=segment == 3,
                segment_id=f"segment-{segment}",
                stamp_s=0.2 * index,
            )
        return update.carry_over(dataset, ["walk"])


def find_label_path(directory, index):
    return next(directory.glob(f"labels/*/{get_frame_name(index)}.txt"))


def load_people(directory):
    """Return each frame's training boxes, and check that its label file has the same ones."""
    people = {}
    for sample in Dataset(directory).load_samples():
        xyxy = people[sample.path.stem] = sorted(sample.labels.people.xyxy.round(1).tolist())
        if sample.has_rgb_labels:
            file_xyxy = read_label_file(get_label_path(sample.path), sample.size)
            np.testing.assert_allclose(sorted(file_xyxy.round(1).tolist()), xyxy, atol=0.11)
    return people


def list_labeled_frames(directory, name):
    """Return the indices of the frames in which the object `name` is a training label."""
    return sorted(
        index
        for frame, xyxy in load_people(directory).items()
        if xyxy
        and boxes.compute_iou(get_xyxy(name, index := int(frame[-7:]))[None], np.array(xyxy)).max()
        > 0.6
    )


def find_row(session, name, index):
    """Return the row of `session.index` for the object `name` in frame `index`."""
    frame_index = session.get_frame_index(get_frame_name(index))
    xyxy = session.index.samples[frame_index].labels.xyxy
    offset = boxes.compute_iou(get_xyxy(name, index)[None], xyxy).argmax()
    return session.index.first_rows[frame_index] + offset


def decide(session, scope, name, index, is_person, xyxy=None):
    """Decide on the cluster, track or box of the object `name` in frame `index`."""
    row = find_row(session, name, index)
    if scope == "box":
        frame, box = session.get_box(row)
        return session.decide_box(frame, box.box_id, is_person, xyxy)
    group_ids = session.index.clusters if scope == "cluster" else session.index.tracks
    return session.decide_group(scope, group_ids[row], is_person)


def read_files(directory):
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}
