import os
import shutil
import warnings
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from rgbt_mpt.cli.main import main
from rgbt_mpt.detection.export_cache import get_checkpoint_path
from rgbt_mpt.settings import Settings
from rgbt_mpt.simulation.export import write_bag, write_ground_truth
from rgbt_mpt.simulation.fallback_detector import TEACHER, is_fallback_detector, resolve_detector
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def settings():
    """Settings with a real detector. The simulated people are large, so rgb_input is small."""
    resolved = resolve_detector(Settings(rgb_input=320))
    if resolved.detector:
        warnings.warn(
            f"no detector could be downloaded; using a student of {TEACHER}", stacklevel=1
        )
    return resolved.with_overrides(detector=str(get_checkpoint_path(resolved.base_detector)))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RGBT_MPT_DATA"):
        pytest.skip("RGBT_MPT_DATA is not set")
    return Path(os.environ["RGBT_MPT_DATA"])


@pytest.fixture(scope="session")
def coco(settings):
    """Settings for real recordings."""
    if is_fallback_detector(settings):
        pytest.skip("needs a detector trained on COCO; set RGBT_MPT_DETECTOR")
    return Settings(detector=settings.detector)


@pytest.fixture(scope="session")
def options(settings):
    return ["--detector", settings.detector, "--rgb-input", "320"]


@pytest.fixture
def cli(capsys):
    """Run a command, check its exit status, and return its output or its error line."""

    def run_command(*arguments, status=0):
        exit_status = main([str(word) for word in arguments])
        output = capsys.readouterr()
        assert exit_status == status, output.err
        if status:
            assert output.err.splitlines()[-1].startswith("rgbt-mpt: ")
        return output.err.splitlines()[-1] if status else output.out

    return run_command


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Bags: `lit` for training, and `dark` (lights off after 2 s) with its ground truth."""
    directory = tmp_path_factory.mktemp("recordings é")
    write_bag(SimulatedRig(Scene(seconds=16, seed=1, rgb_hz=15)), directory / "lit")
    dark = SimulatedRig(Scene(seconds=5, seed=2, dark_s=(2, 99)))
    write_bag(dark, directory / "dark")
    write_ground_truth(dark, directory / "gt.txt")
    dark.rig.save(directory / "rig.yaml")
    return directory


@pytest.fixture(scope="session")
def _dataset(recordings, options):
    arguments = [
        "label",
        recordings / "lit",
        "--rig",
        recordings / "rig.yaml",
        "-o",
        recordings / "dataset",
    ]
    assert main([*map(str, arguments), *options]) == 0
    return recordings / "dataset"


@pytest.fixture
def dataset(_dataset, tmp_path):
    return shutil.copytree(_dataset, tmp_path / "dataset")


@pytest.fixture(scope="session")
def model(recordings, options):
    """A model directory from `adapt`, with automatic calibration."""
    arguments = ["adapt", recordings / "lit", "--epochs", 2, "-o", recordings / "model"]
    assert main([*map(str, arguments), *options]) == 0
    return recordings / "model"
