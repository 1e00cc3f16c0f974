"""Selecting the source class for a path."""

from __future__ import annotations

from pathlib import Path

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Camera
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.base import Source
from rgbt_mpt.sources.directory_source import DirectorySource
from rgbt_mpt.sources.mot import SEQUENCE_FILE, SequenceInfo
from rgbt_mpt.sources.video_reader import VIDEO_SUFFIXES

STREAM_NAMES: dict[Camera, tuple[str, ...]] = {
    "rgb": ("rgb", "visible", "color", "colour", "vis", "vi"),
    "thermal": ("thermal", "lwir", "tir", "infrared", "ir"),
}
"""The names of each camera's directory or video, in order of precedence."""
_NEAR_INFRARED_NAMES = ("infrared", "ir")


def open_source(path: Path, settings: Settings, sequence_camera: Camera | None) -> Source:
    """Open a bag or a directory. `sequence_camera` is the camera of a MOTChallenge sequence."""
    if not path.exists():
        raise BadInputError(f"{path}: no such file or directory")
    if (path / SEQUENCE_FILE).is_file():
        return _open_mot_sequence(path, settings, sequence_camera)
    if stream_paths := _find_stream_paths(path):
        return DirectorySource(path, stream_paths, settings, settings)

    from rgbt_mpt.sources.bag_reader import list_bag_files  # slow to import
    from rgbt_mpt.sources.bag_source import BagSource

    if list_bag_files(path):
        return BagSource(path, settings, settings)
    raise BadInputError(
        f"{path} is not a source: expected a bag, or a directory with rgb/ and thermal/, "
        f"with rgb.mp4 and thermal.mp4, or with {SEQUENCE_FILE}"
    )


def list_input_paths(path: Path) -> list[Path]:
    """Return `path` and the videos or image directories in it, without opening them."""
    return [path, *_find_stream_paths(path).values()]


def _open_mot_sequence(path: Path, settings: Settings, camera: Camera | None) -> Source:
    if camera is None:
        raise BadInputError(
            f"{path} is a single-camera sequence; specify --mode rgb or --mode thermal"
        )
    info = SequenceInfo.read(path)
    if not (path / info.imdir).is_dir():
        raise BadInputError(f"{path} contains no images: {info.imdir}/ is missing")
    sequence_settings = settings.with_overrides(fps=info.framerate)
    return DirectorySource(path, {camera: path / info.imdir}, sequence_settings, settings)


def _find_stream_paths(directory: Path) -> dict[Camera, Path]:
    paths_by_name: dict[str, list[Path]] = {}
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
            paths_by_name.setdefault(path.stem.lower(), []).append(path)
    if "depth" in paths_by_name:  # the infrared images of a depth camera are not thermal
        for name in _NEAR_INFRARED_NAMES:
            paths_by_name.pop(name, None)
    stream_paths: dict[Camera, Path] = {}
    for camera, names in STREAM_NAMES.items():
        paths = next((paths_by_name[name] for name in names if name in paths_by_name), [])
        if len(paths) > 1:
            raise BadInputError(
                f"{directory} has both {paths[0].name} and {paths[1].name}; keep one"
            )
        if paths:
            stream_paths[camera] = paths[0]
    return stream_paths
