"""Output validation and atomic writes that never destroy an input or a user's file."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
from pydantic import BaseModel

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.frames import Array

STAGING_PREFIX = ".partial-"

InputPaths = Iterable[Path | str | None]


def validate_output_path(path: Path, overwrite: bool, *, inputs: InputPaths = ()) -> None:
    """Raise `BadInputError` unless a file may be written at `path`.

    `inputs` are the files and directories that the command reads; empty entries are skipped.
    """
    _reject_input_overlap(path, inputs)
    if path.is_dir():
        raise BadInputError(f"output {path} is a directory, expected a file name")
    if path.exists() and not overwrite:
        raise BadInputError(f"output {path} exists; pass --overwrite to replace it")


def validate_output_directory(
    path: Path,
    overwrite: bool,
    *,
    inputs: InputPaths = (),
    manifest: tuple[str, type[BaseModel]] | None = None,
) -> None:
    """Raise `BadInputError` unless a directory may be written at `path`.

    `manifest` is the name and schema of the YAML file that identifies an earlier output.
    A directory that is not empty is replaced only if it has a valid manifest.
    """
    _reject_input_overlap(path, inputs)
    if path.is_dir() and not any(path.iterdir()):
        return
    if not path.exists():
        return
    if not path.is_dir():
        raise BadInputError(f"output {path} is a file, expected a directory name")
    if manifest is None:
        raise BadInputError(f"output {path} is not empty; choose another output")
    manifest_name, schema = manifest
    try:
        validate_fields(schema, read_yaml(path / manifest_name), path / manifest_name)
    except BadInputError as error:
        raise BadInputError(
            f"output {path} has other files, which rgbt_mpt did not write ({error}); "
            "choose another output"
        ) from None
    if not overwrite:
        raise BadInputError(f"output {path} exists; pass --overwrite to replace it")


def _reject_input_overlap(path: Path, inputs: InputPaths) -> None:
    if not path.exists():
        return
    output = path.resolve()
    for input_path in (Path(entry).expanduser() for entry in inputs if entry):
        # A bag or a data set may consist of symbolic links to files stored elsewhere.
        links = filter(Path.is_symlink, input_path.rglob("*"))
        for target in (entry.resolve() for entry in (input_path, *links) if entry.exists()):
            if target.is_relative_to(output):
                raise BadInputError(
                    f"output {path} would replace the input {input_path}; choose another output"
                )
            if output.is_file() and output.is_relative_to(target):
                raise BadInputError(
                    f"output {path} would replace a file of the input {input_path}; "
                    "choose another output"
                )


@contextmanager
def write_atomically(
    path: Path, is_generated: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` on success.

    The permissions of an existing `path` are kept. When a directory is replaced, `is_generated`
    is called with the relative path of each old file. Files for which it returns False are kept,
    and take precedence over new files. By default, only files that were written again are replaced.
    """
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # a device or a pipe must be written to, never replaced
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    staging_directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=path.parent))
    temporary_path = staging_directory / f"new{path.suffix}"
    backup_path = staging_directory / "old"
    try:
        yield temporary_path
        _fsync_tree(temporary_path)
        if path.is_dir():
            _keep_user_files(path, temporary_path, is_generated)
            path.rename(backup_path)
        elif path.exists():
            _copy_permissions(path, temporary_path)
        temporary_path.replace(path)
    finally:
        if backup_path.exists() and temporary_path.exists():  # stopped between the two renames
            backup_path.rename(path)
        shutil.rmtree(staging_directory)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_image(path: Path, image: Array) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def _keep_user_files(
    old_root: Path, new_root: Path, is_generated: Callable[[Path], bool] | None
) -> None:
    """Link the entries of `old_root` that are not generated into `new_root`."""

    def merge_directory(old_directory: Path, new_directory: Path) -> None:
        for old_path in old_directory.iterdir():  # unlike rglob, this fails if it is unreadable
            new_path = new_directory / old_path.name
            if old_path.is_dir() and not old_path.is_symlink():
                merge_directory(old_path, new_path)
            elif not (
                is_generated(old_path.relative_to(old_root)) if is_generated else new_path.exists()
            ):
                new_directory.mkdir(parents=True, exist_ok=True)
                new_path.unlink(missing_ok=True)
                _link_or_copy(old_path, new_path)
        if not any(old_directory.iterdir()):
            new_directory.mkdir(parents=True, exist_ok=True)
        if new_directory.is_dir():
            _copy_permissions(old_directory, new_directory)

    merge_directory(old_root, new_root)


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:  # FAT and exFAT have no hard links
        shutil.copy2(source, destination, follow_symlinks=False)


def _copy_permissions(source: Path, destination: Path) -> None:
    status = source.stat()
    with suppress(PermissionError):  # only root may change the owner
        os.chown(destination, status.st_uid, status.st_gid)
    if destination.stat().st_mode != status.st_mode:
        shutil.copymode(source, destination)


def _fsync_tree(root: Path) -> None:
    """Flush `root` to disk before the rename, so that a power loss leaves no empty file."""
    for path in [root, *root.rglob("*")]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
