import itertools
import os
import random
import signal
import time

import numpy as np
import pytest
from builders import make_detections

from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import RobotSettings


def open_state(directory, namespace="/robot"):
    return StateDirectory(RobotSettings(state_dir=str(directory)), namespace)


def write_until_killed(state):
    dataset = Dataset(state.dataset)
    for index in itertools.count():
        Rig.aligned((640, 480), (160, 120)).save(state.rig_file)
        path = dataset.add(
            f"{os.getpid()}_{index}",
            np.zeros((120, 160), np.uint8),
            Labels.from_detections(make_detections(10, top=10, height=60), "both"),
            has_rgb_labels=True,
            is_validation=False,
            segment_id="",
            stamp_s=0,
        )
        if index % 4:
            dataset.remove(path)
        (candidate := state.directory / "candidate").mkdir(exist_ok=True)
        (candidate / "weights").write_text("complete")
        state.trained.promote_model(candidate)
        if index % 3 == 2:
            state.trained.roll_back()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_state_stays_consistent_when_the_writer_is_killed(tmp_path):
    state, generator = open_state(tmp_path), random.Random(0)
    Dataset.create(state.dataset, NormalizationConfig())
    for _ in range(100):
        if not (child_pid := os.fork()):
            try:
                write_until_killed(state)
            finally:
                os._exit(1)
        time.sleep(generator.uniform(0.005, 0.06))
        os.kill(child_pid, signal.SIGKILL)
        assert os.waitpid(child_pid, 0)[1] == signal.SIGKILL
        assert state.rig is None or state.rig.rgb_size == (640, 480)
        samples, model = Dataset(state.dataset).load_samples(), state.trained.current
        assert all(len(sample.labels.people) == 1 for sample in samples)
        assert model is None or (model / "weights").read_text() == "complete"
    assert state.rig and samples and state.trained.has_history


def test_node_lock_excludes_only_the_same_node_in_the_same_namespace(tmp_path):
    with open_state(tmp_path).acquire_node_lock("teacher"):
        with pytest.raises(BadInputError, match="another teacher node"):
            open_state(tmp_path).acquire_node_lock("teacher")
        open_state(tmp_path).acquire_node_lock("student").close()
        open_state(tmp_path, "/other").acquire_node_lock("teacher").close()
    open_state(tmp_path).acquire_node_lock("teacher").close()
