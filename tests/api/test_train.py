import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from builders import write_images

import rgbt_mpt
from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.model_directory import Model, is_generated_model_file
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.data.replay_buffer import CAPACITY, load_replay_buffer

CHECKPOINT_TIMEOUT_S = 300
NETWORK_GUARD = """
import sys
def block_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        open({log_path!r}, "a").write(f"{{event}} {{arguments}}")
        raise OSError("the test blocks network access")
sys.addaudithook(block_network)
"""


def test_model_is_complete_and_has_no_pickle_and_no_rgb_image(model):
    paths = [path.relative_to(model) for path in model.rglob("*") if path.is_file()]
    expected_names = {"model.yaml", "rig.yaml", "report.html", "rgb.onnx", "thermal.safetensors"}
    assert expected_names <= set(map(str, paths))
    assert [path for path in paths if not is_generated_model_file(path)] == []
    replay_samples = load_replay_buffer(Model.open(model), "thermal")
    assert 0 < len(replay_samples) <= sum(CAPACITY.values())
    assert not (model / "memory/rgb").exists()
    report = (model / "report.html").read_text()
    assert "Estimated gain" in report and "data:image/jpeg" in report and "://" not in report
    assert Model.open(model).rig.thermal_delay == pytest.approx(0.12, abs=0.033)


def test_stored_operating_point_applies_unless_a_setting_overrides_it(model, settings, tmp_path):
    stored = Model.open(shutil.copytree(model, tmp_path / "model"))
    assert stored.manifest.thermal_side == 160 and stored.manifest.thermal_input >= 256
    values = {"thermal_input": 288, "thermal_score": 0.33}
    replace(stored, manifest=stored.manifest.model_copy(update=values)).save()

    def get_operating_point(size, **overrides):
        changed = settings.with_overrides(model=str(stored.directory), **overrides)
        detectors = CameraDetectors(changed)
        input_side = detectors.get_input_side("thermal", size)
        return input_side, detectors.get_start_score("thermal", changed)

    assert get_operating_point((160, 120)) == (288, 0.33)
    assert get_operating_point((160, 120), thermal_input=320, thermal_score=0.5) == (320, 0.5)
    assert get_operating_point((640, 512))[0] == 640


def test_student_warns_of_another_frame_format(cli, model, tmp_path, caplog):
    image = np.random.default_rng(0).integers(0, 256, (256, 320), np.uint8)
    write_images(tmp_path / "input/thermal", [image])
    cli("track", tmp_path / "input", "--model", model, "-o", tmp_path / "tracks.txt")
    assert "trained on 160x120 mono16" in caplog.text


def test_killed_run_resumes_and_keeps_the_old_model_and_user_files(model, dataset, tmp_path):
    output = shutil.copytree(model, tmp_path / "model")
    old_detector = (output / "thermal.onnx").read_bytes()
    user_paths = [output / "notes.txt", output / "thermal.engine", output / "memory/notes.txt"]
    for path in user_paths:
        path.write_text("user data")
    (output / "thermal.int8.bin").write_bytes(b"stale")
    arguments = ["train", dataset, "--from", model, "-o", output, "--overwrite", "--no-int8"]
    arguments += ["--epochs", 999, "--train-minutes", 0.35]
    command = [sys.executable, "-m", "rgbt_mpt", *map(str, arguments)]
    deadline_s = time.monotonic() + CHECKPOINT_TIMEOUT_S
    with subprocess.Popen(command) as process:
        try:
            while not any(tmp_path.glob(".model.work/*/checkpoint.pt")):
                assert process.poll() is None and time.monotonic() < deadline_s
                time.sleep(0.2)
        finally:
            process.kill()
    assert (output / "thermal.onnx").read_bytes() == old_detector

    resumed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert resumed.returncode == 0 and "resuming the training" in resumed.stderr, resumed.stderr
    assert (output / "thermal.onnx").read_bytes() != old_detector
    assert [path.read_text() for path in user_paths] == ["user data"] * 3
    assert not (output / "thermal.int8.bin").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dataset", "model"]


def test_directory_with_a_foreign_manifest_is_not_replaced(cli, tmp_path):
    (output := tmp_path / "model").mkdir()
    (output / "model.yaml").write_text("nc: 80\nbackbone: []\n")
    assert "did not write" in cli("train", tmp_path / "data", "-o", output, "--overwrite", status=2)
    assert [path.name for path in output.iterdir()] == ["model.yaml"]


def test_student_of_corrupt_labels_is_refused_with_a_report(cli, dataset, options, tmp_path):
    for path in (dataset / "labels/train").iterdir():
        path.write_text("0 0.1 0.1 0.1 0.1\n")
    shutil.rmtree(dataset / "details")  # each held-out frame becomes its own segment
    output = tmp_path / "model"
    error = cli("train", dataset, "-o", output, "--epochs", 4, "--no-int8", *options, status=3)
    assert "refused" in error and not output.exists()
    assert "refused" in (tmp_path / "model-refused.html").read_text()


def test_rgb_student_keeps_the_thermal_student(settings, model, recordings, tmp_path):
    settings = settings.with_overrides(model=str(model), camera="rgb", epochs=1, int8=False)
    rgbt_mpt.adapt(recordings / "dark", output := tmp_path / "model", settings)
    for name, is_unchanged in (("thermal.onnx", True), ("rgb.onnx", False)):
        assert ((output / name).read_bytes() == (model / name).read_bytes()) == is_unchanged
    assert Model.open(output).manifest.thermal_input == Model.open(model).manifest.thermal_input
    assert Dataset(output / "memory/rgb").load_samples()[0].load_image().ndim == 3


def test_adapt_and_track_open_no_connection(recordings, options, tmp_path, monkeypatch):
    log_path = tmp_path / "attempts"
    (tmp_path / "sitecustomize.py").write_text(NETWORK_GUARD.format(log_path=str(log_path)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in ("YOLO_OFFLINE", "CI", "PYTEST_CURRENT_TEST", "NNCF_CI"):
        monkeypatch.delenv(name, raising=False)
    source, model = recordings / "dark", tmp_path / "model"
    short_run = ["--epochs", 1, "--max-frames", 12]
    for arguments in (
        ["adapt", source, "--rig", recordings / "rig.yaml", *short_run, "-o", model],
        ["track", source, "--model", model, "-o", tmp_path / "tracks.txt"],
    ):
        command = [sys.executable, "-m", "rgbt_mpt", *map(str, arguments), *options]
        subprocess.run(command, check=True)
    assert not log_path.exists()
    # A synthetic audit event shows that the guard is active, without using the network.
    program = "import sys; sys.audit('socket.connect')"
    subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert log_path.exists()
