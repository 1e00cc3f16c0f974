import numpy as np
import pytest
from builders import write_images

import rgbt_mpt
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.simulation.export import write_bag
from rgbt_mpt.simulation.simulated_rig import START_NS, Scene, SimulatedRig


def compute_label_ious(dataset_directory):
    """The IoU of each label of the `lit` recording with the nearest ground truth box."""
    simulated, ious = SimulatedRig(Scene(seed=1)), []
    for sample in Dataset(dataset_directory).load_samples():
        expected = simulated.get_ground_truth(sample.stamp_s - START_NS / 1e9, "thermal").xyxy
        ious += boxes.compute_iou(sample.labels.people.xyxy, expected).max(axis=1).tolist()
    return np.array(ious)


@pytest.fixture
def label_through_rig(settings, recordings, tmp_path):
    """Label the `lit` recording through its rig, premultiplied by a 3x3 matrix."""

    def label(error_matrix):
        rig = Rig.load(recordings / "rig.yaml")
        rig.with_overrides(rgb_to_thermal=error_matrix @ rig.homography).save(tmp_path / "rig.yaml")
        overrides = {"rig": str(tmp_path / "rig.yaml"), "max_frames": 40}
        rgbt_mpt.label(recordings / "lit", tmp_path / "out", settings.with_overrides(**overrides))
        return Dataset(tmp_path / "out")

    return label


def test_labels_match_the_simulated_people(dataset):
    ious = compute_label_ious(dataset)
    assert len(ious) > 200 and np.mean(ious > 0.5) > 0.9
    assert (dataset / "data.yaml").exists() and any((dataset / "labels/val").iterdir())


def test_only_lit_frames_are_background_and_labels_are_reproducible(settings, recordings, tmp_path):
    settings = settings.with_overrides(rig=str(recordings / "rig.yaml"))
    write_bag(SimulatedRig(Scene(seconds=1, people=0)), tmp_path / "empty")
    for name in ("first", "second"):
        rgbt_mpt.label([recordings / "dark", tmp_path / "empty"], tmp_path / name, settings)
    first, second = (Dataset(tmp_path / name).load_samples() for name in ("first", "second"))
    dark_samples = [sample for sample in first if sample.stamp_s - START_NS / 1e9 > 2.05]
    assert dark_samples and not any(sample.has_rgb_labels for sample in dark_samples)
    empty_samples = [sample for sample in first if sample.path.name.startswith("empty")]
    assert any(sample.has_rgb_labels and not len(sample.labels.people) for sample in empty_samples)
    assert [(s.path.name, s.is_validation, s.labels.xyxy.tolist()) for s in first] == [
        (s.path.name, s.is_validation, s.labels.xyxy.tolist()) for s in second
    ]


def test_shifted_rig_is_refined_and_rgb_labels_are_used(label_through_rig, recordings):
    dataset = label_through_rig(np.array([[1, 0, 6], [0, 1, -3], [0, 0, 1]]))
    assert all(sample.has_rgb_labels for sample in dataset.load_samples())
    assert np.mean(compute_label_ious(dataset.directory) > 0.5) > 0.9
    xyxy, true_rig = np.array([[280.0, 150, 360, 390]]), Rig.load(recordings / "rig.yaml")
    assert dataset.rig.boxes_to_thermal(xyxy) == pytest.approx(
        true_rig.boxes_to_thermal(xyxy), abs=2
    )


def test_rgb_labels_are_dropped_if_the_rig_cannot_be_refined(label_through_rig, caplog):
    dataset = label_through_rig(np.array([[-1, 0, 160], [0, 1, 0], [0, 0, 1]]))
    assert not any(sample.has_rgb_labels for sample in dataset.load_samples())
    assert "RGB labels are not used" in caplog.text


def test_black_hot_recording_is_rejected_until_its_polarity_is_set(coco, tmp_path):
    simulated = SimulatedRig(Scene(seed=1))
    images = [~simulated.render_image("thermal", time_s) for time_s in range(12)]
    source = write_images(tmp_path / "source/thermal", images)
    settings = coco.with_overrides(stills=True)
    with pytest.raises(BadInputError, match="--polarity black_hot"):
        rgbt_mpt.label(source, tmp_path / "out", settings)
    rgbt_mpt.label(source, tmp_path / "out", settings.with_overrides(polarity="black_hot"))
    assert (
        sum(len(sample.labels.people) for sample in Dataset(tmp_path / "out").load_samples()) > 12
    )
