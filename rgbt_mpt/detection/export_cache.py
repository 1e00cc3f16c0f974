"""Resolves detector names to ONNX files in a cache, so that tracking never imports torch."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from rgbt_mpt.detection.detector import EXPORT_VERSION, Detector
from rgbt_mpt.errors import BadInputError, UnavailableError
from rgbt_mpt.settings import DetectorSettings

log = logging.getLogger(__name__)

HUB_PREFIX = "hf:"
UNAVAILABLE_STATUS = 4
_ULTRALYTICS_NAME = re.compile(r"yolov?\d+[a-z]{1,2}(\.pt)?")


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rgbt_mpt"


def require_training_packages(purpose: str, *extra_modules: str) -> None:
    for module in ("torch", "ultralytics", "onnx", "nncf", "flask", *extra_modules):
        if not find_spec(module):
            extra = "train,hf" if module in extra_modules else "train"
            raise BadInputError(
                f"{purpose} needs {module}: pip install '.[{extra}]' in the rgbt_mpt checkout"
            )


def open_detector(name: str, settings: DetectorSettings) -> Detector:
    """Open a checkpoint, an Ultralytics name, `hf:REPO`, or a model directory's ONNX file."""
    return Detector.from_file(get_or_export_onnx(name), settings)


def get_checkpoint_path(name: str) -> Path:
    """Return the local path of a checkpoint, which may still have to be downloaded."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if _ULTRALYTICS_NAME.fullmatch(name):
        return get_cache_directory() / "weights" / Path(name).with_suffix(".pt")
    raise BadInputError(f"detector {name}: no such file, Ultralytics name or hf:REPO")


def get_or_export_onnx(name: str) -> Path:
    """Return the ONNX file of the detector `name`, exporting it on first use."""
    cache_key = name.encode()
    if not name.startswith(HUB_PREFIX):
        path = get_checkpoint_path(name)
        if path.suffix == ".onnx":
            return path
        cache_key = path.read_bytes() if path == Path(name).expanduser() else path.name.encode()
    digest = hashlib.sha256(cache_key).hexdigest()[:24]
    onnx_path = get_cache_directory() / f"exports-{EXPORT_VERSION}" / f"{digest}.onnx"
    if not onnx_path.is_file():
        _run_export_process(name, onnx_path)
    return onnx_path


def _run_export_process(name: str, onnx_path: Path) -> None:
    extra_modules = ["transformers"] * name.startswith(HUB_PREFIX)
    require_training_packages(f"without a model directory, exporting {name}", *extra_modules)
    log.info("exporting the detector %s to ONNX; the result is cached", name)
    command = [sys.executable, "-m", "rgbt_mpt.detection.export", name, str(onnx_path)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        reason = (process.stderr.strip() or f"exit status {process.returncode}").splitlines()[-1]
        error_type = UnavailableError if process.returncode == UNAVAILABLE_STATUS else BadInputError
        raise error_type(f"detector {name}: {reason}")
