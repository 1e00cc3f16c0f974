import numpy as np
import onnxruntime
import pytest

from rgbt_mpt.detection import runtime
from rgbt_mpt.detection.export_cache import get_or_export_onnx, open_detector
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.settings import DetectorSettings
from rgbt_mpt.simulation.simulated_rig import Scene, SimulatedRig


def test_both_runtimes_return_the_same_boxes_and_scores(settings):
    image = next(SimulatedRig(Scene(seconds=1, seed=2)).read_frames(["rgb"])).image
    openvino_detections, onnx_detections = (
        open_detector(settings.detector, DetectorSettings(runtime=name))(image, 320, 0.05)
        for name in ("openvino", "onnxruntime")
    )
    for detections, others in (
        (openvino_detections.filter_by_score(0.3), onnx_detections),
        (onnx_detections.filter_by_score(0.3), openvino_detections),
    ):
        assert len(detections) >= 2
        distances_px = np.abs(detections.xyxy[:, None] - others.xyxy).max(axis=2)
        # The tolerances allow for OpenVINO's bfloat16 arithmetic on some CPUs.
        assert distances_px.min(axis=1).max() < 3
        assert detections.scores == pytest.approx(others.scores[distances_px.argmin(1)], abs=0.03)


@pytest.mark.parametrize("name", ["openvino", "onnxruntime"])
def test_truncated_file_is_rejected(settings, tmp_path, name):
    path = tmp_path / "detector.onnx"
    path.write_bytes(get_or_export_onnx(settings.detector).read_bytes()[:999])
    with pytest.raises(BadInputError, match=r"detector\.onnx cannot be loaded"):
        runtime.NetworkFile(path, DetectorSettings(runtime=name)).compile_network((96, 96))


@pytest.mark.parametrize("has_cuda_provider", [True, False])
def test_cuda_libraries_are_preloaded_or_a_shadowed_build_is_reported(
    monkeypatch, tmp_path, caplog, has_cuda_provider
):
    providers, preload_calls = ["CUDAExecutionProvider"] * has_cuda_provider, []
    monkeypatch.setattr(runtime, "distributions", lambda name: [name])
    monkeypatch.setattr(runtime, "NVIDIA_DEVICE_PATHS", [tmp_path])
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preload_calls.append(True))
    assert runtime.is_cuda_available.__wrapped__() == has_cuda_provider
    assert len(preload_calls) == has_cuda_provider
    assert ("shadows onnxruntime-gpu" in caplog.text) != has_cuda_provider
