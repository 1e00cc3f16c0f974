"""Opens the files in fixtures/format_1, which version 0.1.0 wrote. Never regenerate them.

The frames are simulated. `expected_samples.json` holds the samples as that version read them,
with the review decisions applied. The model directories have no detector files.
"""

import json
import shutil

import numpy as np
import pytest
import yaml
from fixtures.models import FORMAT_1_DIRECTORY, add_detectors

from rgbt_mpt.detection.model_directory import Model
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.replay_buffer import load_replay_buffer
from rgbt_mpt.online.model_transfer import compute_digest, install_model, serialize_model
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import RobotSettings


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "format_1")


def assert_samples_match(samples, root, prefix):
    all_expected = json.loads((FORMAT_1_DIRECTORY / "expected_samples.json").read_text())
    samples_by_name = {str(sample.path.relative_to(root)): sample for sample in samples}
    assert samples and set(samples_by_name) == {n for n in all_expected if n.startswith(prefix)}
    for name, sample in samples_by_name.items():
        expected, labels = all_expected[name], sample.labels
        for field in ("has_rgb_labels", "is_validation", "segment_id", "stamp_s"):
            assert getattr(sample, field) == expected[field]
        columns = labels.xyxy.round(2), labels.scores, labels.ids, labels.origins
        rows = zip(*(column.tolist() for column in columns), strict=True)
        expected_rows = zip(*map(expected.get, ("xyxy", "scores", "ids", "origins")), strict=True)
        assert sorted(rows) == sorted(expected_rows)
        assert sample.load_image().shape == (120, 160)


def assert_contains(actual, expected):
    """Later versions may add keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"format"}:
            assert_contains(actual[key], expected[key])
    else:
        assert actual == expected


def test_rig_opens_and_keeps_every_field(root):
    rig = Rig.load(root / "rig.yaml")
    assert rig.points_to_thermal(np.array([[320.0, 240], [100, 80]])) == pytest.approx(
        np.array([[77.0675, 58.1799], [18.4879, 13.4712]]), abs=0.01
    )
    rig.save(root / "saved.yaml")
    assert_contains(*(yaml.safe_load((root / n).read_text()) for n in ("saved.yaml", "rig.yaml")))


def test_dataset_opens_with_its_review_decisions(root):
    dataset = Dataset(root / "dataset")
    assert_samples_match(dataset.load_samples(), root, "dataset/")
    assert dataset.rig.thermal_delay == 0.1052


def test_model_opens_with_its_replay_buffer(root, settings):
    model = Model.open(add_detectors(root / "model", settings))
    assert_samples_match(load_replay_buffer(model, "thermal"), root, "model/")
    assert model.rig.thermal_delay == 0.1052
    model.save()
    manifests = (
        yaml.safe_load((p / "model/model.yaml").read_text()) for p in (root, FORMAT_1_DIRECTORY)
    )
    assert_contains(*manifests)


def test_state_directory_opens(root, settings):
    state = StateDirectory(RobotSettings(state_dir=str(root / "state")), "/fleet/robot1")
    assert state.rig.thermal_delay == 0.1052 and state.is_recording_enabled
    assert_samples_match(Dataset(state.dataset).load_samples(), root, "state/")
    assert (state.trained.current.name, state.received.current.name) == ("0002", "0001")
    assert state.trained.roll_back() and state.trained.current.name == "0001"
    bundle = serialize_model(add_detectors(state.trained.current, settings))
    detectors = install_model(bundle, compute_digest(bundle), state.received, settings, {})
    assert detectors.model.rig == state.rig and state.received.current.name == "0002"
