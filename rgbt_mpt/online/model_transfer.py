"""A model as a bundle of files on a topic: known file names, a bounded size, and no pickle."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.model_directory import TRACKING_FILES
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import CAMERAS, Camera, Size
from rgbt_mpt.online.state_directory import ModelStore
from rgbt_mpt.settings import DetectorSettings

MAX_BUNDLE_BYTES = 256 << 20
DEFAULT_WARM_UP_SIZE = (320, 240)

ModelBundle = Sequence[tuple[str, bytes]]
"""File names and contents. An empty bundle stands for the base detector."""
CameraShapes = Mapping[Camera, tuple[Size, int]]
"""The image size and the quarter turns of each camera."""


def serialize_model(directory: Path | None) -> ModelBundle:
    """Return the files of a model directory that tracking needs."""
    paths = [directory / name for name in TRACKING_FILES] if directory else []
    return [(path.name, path.read_bytes()) for path in paths if path.exists()]


def compute_digest(bundle: ModelBundle) -> str:
    digest = hashlib.sha256()
    for name, data in bundle:
        digest.update(f"{name}\0{len(data)}\0".encode())
        digest.update(data)
    return digest.hexdigest()


def install_model(
    bundle: ModelBundle,
    digest: str,
    store: ModelStore,
    settings: DetectorSettings,
    shapes: CameraShapes,
) -> CameraDetectors:
    """Validate `bundle`, warm it up for `shapes`, and only then make it current in `store`."""
    _validate_bundle(bundle, digest)
    if not bundle:
        detectors = _load_and_warm_up(settings.model, settings, shapes)
        store.clear()
        return detectors
    if digest == compute_digest(serialize_model(store.current)):
        return _load_and_warm_up(str(store.current), settings, shapes)
    incoming_directory = store.directory / "arrival"
    with write_atomically(incoming_directory, is_generated=lambda _: True) as temporary_path:
        temporary_path.mkdir()
        for name, data in bundle:
            (temporary_path / name).write_bytes(data)
        detectors = _load_and_warm_up(str(temporary_path), settings, shapes)
    store.promote_model(incoming_directory)
    return detectors


def _validate_bundle(bundle: ModelBundle, digest: str) -> None:
    names = [name for name, _ in bundle]
    if set(names) - set(TRACKING_FILES) or len(set(names)) < len(names):
        raise BadInputError(
            f"model file names must be unique and among {', '.join(TRACKING_FILES)}, "
            f"got {names!s:.300}"
        )
    if (size := sum(len(data) for _, data in bundle)) > MAX_BUNDLE_BYTES:
        raise BadInputError(
            f"the model has {size >> 20} MB, above the limit of {MAX_BUNDLE_BYTES >> 20} MB"
        )
    if digest != (actual_digest := compute_digest(bundle)):
        raise BadInputError(
            f"model digest mismatch: expected {digest:.64}, computed {actual_digest}"
        )


def _load_and_warm_up(
    model: str, settings: DetectorSettings, shapes: CameraShapes
) -> CameraDetectors:
    detectors = CameraDetectors(settings.model_copy(update={"model": model}))
    for camera in CAMERAS:
        detectors.prepare(camera, *shapes.get(camera, (DEFAULT_WARM_UP_SIZE, 0)))
    return detectors
