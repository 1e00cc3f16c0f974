"""Installs the package with pip, as users do. `./run test -m install` selects these tests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from rgbt_mpt import evaluate
from rgbt_mpt.detection.export_cache import get_or_export_onnx

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def run_isolated(*command, cwd=None):
    """Run without the search paths of `./run`, and return the standard output."""
    excluded_names = ("PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
    environment = {name: os.environ[name] for name in os.environ if name not in excluded_names}
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "demo", "runs", "*.egg-info")
    source = shutil.copytree(ROOT, directory / "source", symlinks=True, ignore=ignored)
    run_isolated("pip", "wheel", "--no-deps", "--wheel-dir", directory, source)
    return next(directory.glob("*.whl"))


def create_pip_command(directory, python_version):
    """Create a virtual environment, and return its `pip install` command for NumPy 1."""
    run_isolated(f"python{python_version}", "-m", "venv", "--without-pip", directory)
    constraints = ROOT / "config/constraints-numpy1.txt"
    return "pip", "--python", directory, "install", "--quiet", "--no-compile", "-c", constraints


@pytest.mark.parametrize("python_version", ["3.10", "3.12"])
def test_pip_resolves_all_extras_to_pinned_versions(wheel, tmp_path, python_version):
    command = create_pip_command(tmp_path, python_version)
    report = run_isolated(
        *command, "--dry-run", "--report=-", f"{wheel}[train,hf,onnxruntime,test]"
    )
    versions = {
        canonicalize_name(package["metadata"]["name"]): package["metadata"]["version"]
        for package in json.loads(report)["install"]
    }
    assert versions["numpy"].startswith("1.")
    pinned_names = {line.partition("==")[0] for line in command[-1].read_text().splitlines()}
    assert set(versions) - pinned_names == {"rgbt-mpt"}, "./run lock"


def test_track_and_evaluate_under_numpy_1_without_torch(wheel, recordings, settings, tmp_path):
    run_isolated(*create_pip_command(tmp_path / "venv", "3.10"), wheel)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    program, tracks = tmp_path / "venv/bin/rgbt-mpt", tmp_path / "tracks.txt"
    detector, ground_truth = get_or_export_onnx(settings.detector), recordings / "gt.txt"
    options = "--detector", detector, "--rgb-input", "320", "--rig", recordings / "rig.yaml"
    run_isolated(program, "track", recordings / "dark", "-o", tracks, *options, cwd=tmp_path)
    options = "--json", "--plot", tmp_path / "plot.png"
    scores = json.loads(run_isolated(program, "evaluate", tracks, ground_truth, *options))
    assert scores["IDF1"] > 50
    assert scores == pytest.approx(vars(evaluate(tracks, ground_truth)))
