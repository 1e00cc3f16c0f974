"""Inference on an ONNX file: OpenVINO on a CPU, ONNX Runtime on CUDA."""

from __future__ import annotations

import logging
import os
import platform
from collections.abc import Callable
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Array, Size
from rgbt_mpt.settings import DetectorSettings

log = logging.getLogger(__name__)

MAX_AUTOMATIC_THREAD_COUNT = 4
NVIDIA_DEVICE_PATHS = (Path("/dev/nvidiactl"), Path("/dev/nvhost-ctrl-gpu"), Path("/dev/dxg"))
"""Present with a discrete GPU, on a Jetson, and under WSL."""
_CUDA_PROVIDER = "CUDAExecutionProvider"
_REQUIRED_OUTPUTS = ({"logits", "distances"}, {"logits", "shares"})
_OPTIONAL_OUTPUTS = {"features"}

Network = Callable[[Array], dict[str, Array]]
"""Maps a uint8 BGR batch of shape (1, height, width, 3) to the outputs by name."""


def get_int8_paths(detector_path: Path) -> tuple[Path, Path]:
    """Return the paths of the graph and the weights of a detector's INT8 copy."""
    return detector_path.with_suffix(".int8.xml"), detector_path.with_suffix(".int8.bin")


class NetworkFile:
    """A detector file held in memory, so that tracking survives the removal of its directory."""

    def __init__(self, path: Path, settings: DetectorSettings) -> None:
        cpu_count = len(os.sched_getaffinity(0))
        self._thread_count = settings.threads or min(cpu_count, MAX_AUTOMATIC_THREAD_COUNT)
        self._uses_cuda = settings.runtime != "openvino" and is_cuda_available()
        self._uses_onnxruntime = self._uses_cuda or settings.runtime == "onnxruntime"
        if self._uses_onnxruntime and not find_spec("onnxruntime"):
            raise BadInputError("runtime onnxruntime is not installed: pip install onnxruntime")
        graph_path, weights_path = get_int8_paths(path)
        # OpenVINO only emulates INT8 arithmetic on Arm.
        supports_int8 = not self._uses_onnxruntime and platform.machine() == "x86_64"
        uses_int8 = settings.int8 and supports_int8 and graph_path.exists()
        self.path = graph_path if uses_int8 else path
        # Given bytes instead of a path, neither runtime follows references to other files.
        self._model = self.path.read_bytes()
        self._weights = weights_path.read_bytes() if uses_int8 else b""
        runtime = "ONNX Runtime" if self._uses_onnxruntime else "OpenVINO"
        self.device = f"{runtime} on {'CUDA' if self._uses_cuda else 'CPU'}" + ", 8-bit" * uses_int8

    def compile_network(self, input_size: Size) -> Network:
        """Compile the graph for `input_size` (width, height), and run it once to validate it."""
        try:
            if self._uses_onnxruntime:
                network = _compile_onnxruntime(self._model, self._thread_count, self._uses_cuda)
            else:
                network = _compile_openvino(
                    self._model, self._weights, input_size, self._thread_count
                )
            outputs = network(np.zeros((1, *input_size[::-1], 3), np.uint8))
            if set(outputs) - _OPTIONAL_OUTPUTS not in _REQUIRED_OUTPUTS:
                raise ValueError("it was not exported by rgbt_mpt; give the checkpoint")
        except Exception as error:  # neither runtime has a common exception type
            reason = str(error).strip().splitlines()[-1]
            raise BadInputError(f"{self.path} cannot be loaded as a detector: {reason}") from None
        return network


@cache
def is_cuda_available() -> bool:
    """Whether there is an NVIDIA GPU, and a build of ONNX Runtime that can use it."""
    # The metadata is checked first, because importing ONNX Runtime costs memory.
    has_gpu_build = any(distributions(name="onnxruntime_gpu"))
    if not has_gpu_build or not any(path.exists() for path in NVIDIA_DEVICE_PATHS):
        return False
    import onnxruntime

    if _CUDA_PROVIDER not in onnxruntime.get_available_providers():
        log.warning(
            "the CPU package onnxruntime shadows onnxruntime-gpu; "
            "uninstall both, then install onnxruntime-gpu"
        )
        return False
    if hasattr(onnxruntime, "preload_dlls"):  # since 1.21
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip wheels are not on the library path
    return True


def _compile_onnxruntime(model: bytes, thread_count: int, uses_cuda: bool) -> Network:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [_CUDA_PROVIDER] * uses_cuda + ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model, options, providers)
    if uses_cuda and _CUDA_PROVIDER not in session.get_providers():
        raise RuntimeError("ONNX Runtime cannot start CUDA; repair it, or set runtime to openvino")
    output_names = [output.name for output in session.get_outputs()]

    def run_inference(batch: Array) -> dict[str, Array]:
        return dict(zip(output_names, session.run(output_names, {"image": batch}), strict=True))

    return run_inference


@cache
def _get_openvino_core() -> Any:
    import openvino

    return openvino.Core()


def _compile_openvino(model: bytes, weights: bytes, input_size: Size, thread_count: int) -> Network:
    core = _get_openvino_core()
    graph = core.read_model(model, weights)
    graph.reshape([1, input_size[1], input_size[0], 3])
    # Pinned threads would compete with the other nodes for the same cores.
    options: dict[str, object] = {
        "INFERENCE_NUM_THREADS": thread_count,
        "ENABLE_CPU_PINNING": False,
    }
    if weights:  # bfloat16 between INT8 layers only adds conversions
        options["INFERENCE_PRECISION_HINT"] = "f32"
    compiled_model = core.compile_model(graph, "CPU", options)
    request = compiled_model.create_infer_request()
    output_names = [output.any_name for output in compiled_model.outputs]

    def run_inference(batch: Array) -> dict[str, Array]:
        outputs = request.infer([batch], share_inputs=True, share_outputs=True)
        return dict(zip(output_names, outputs.values(), strict=True))

    return run_inference
