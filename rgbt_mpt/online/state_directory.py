"""The state that a robot keeps across reboots. Every change is atomic, so a kill is safe."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field

from rgbt_mpt.detection.model_directory import RIG_FILE
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import STAGING_PREFIX, write_text
from rgbt_mpt.file_io.text_formats import read_yaml, validate_fields
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import RobotSettings

MAX_HISTORY_LENGTH = 3


class _ModelHistory(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    models: list[Annotated[str, Field(pattern=r"^\d+$")]] = []
    """Directory names, oldest first. The last is the current model."""


class ModelStore:
    """Numbered model directories, and a history file that names the current one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._history_path = directory / "current.yaml"

    @property
    def current(self) -> Path | None:
        history = self._read_history()
        return self.directory / history[-1] if history else None

    @property
    def has_history(self) -> bool:
        """Whether a model was ever promoted, even if it has been rolled back."""
        return self._history_path.exists()

    def promote_model(self, model_directory: Path) -> None:
        """Move `model_directory` into the store, and make it the current model."""
        self.directory.mkdir(parents=True, exist_ok=True)
        name = f"{1 + max((int(path.name) for path in self._list_models()), default=0):04d}"
        model_directory.rename(self.directory / name)
        self._write_history([*self._read_history(), name][-MAX_HISTORY_LENGTH:])

    def roll_back(self) -> bool:
        """Make the previous model current. Return False if there is no current model."""
        history = self._read_history()
        if history:
            self._write_history(history[:-1])
        return bool(history)

    def clear(self) -> None:
        if self._read_history():
            self._write_history([])

    def _list_models(self) -> list[Path]:
        return [path for path in self.directory.iterdir() if path.name.isdigit()]

    def _read_history(self) -> list[str]:
        path = self._history_path
        return validate_fields(_ModelHistory, read_yaml(path), path).models if path.exists() else []

    def _write_history(self, history: list[str]) -> None:
        write_text(self._history_path, yaml.safe_dump(_ModelHistory(models=history).model_dump()))
        unused_paths = sorted(path for path in self._list_models() if path.name not in history)
        # The newest is kept, so that a rollback can be undone manually.
        for path in unused_paths[:-1]:
            shutil.rmtree(path)


class StateDirectory:
    """The subdirectory of `state_dir` for one ROS namespace."""

    def __init__(self, settings: RobotSettings, namespace: str) -> None:
        # ROS names are not empty and contain no dots, so each namespace has its own directory.
        name = namespace.strip("/").replace("/", ".") or "no-namespace"
        self.directory = Path(settings.state_dir).expanduser() / name
        self.rig_file = self.directory / RIG_FILE
        self.dataset = self.directory / "dataset"
        self.trained = ModelStore(self.directory / "models")
        self.received = ModelStore(self.directory / "received")
        """The tracker's copies, because the student node may run on another machine."""
        self._recording_stopped_path = self.directory / "recording-stopped"

    @property
    def rig(self) -> Rig | None:
        return Rig.load(self.rig_file) if self.rig_file.exists() else None

    @property
    def is_recording_enabled(self) -> bool:
        return not self._recording_stopped_path.exists()

    def set_recording_enabled(self, is_enabled: bool) -> None:
        """Persist the choice as an empty file, which can be created on a full disk too."""
        self.directory.mkdir(parents=True, exist_ok=True)
        if is_enabled:
            self._recording_stopped_path.unlink(missing_ok=True)
        else:
            with self._recording_stopped_path.open("a") as file:
                os.fsync(file.fileno())

    @contextmanager
    def lock_dataset(self) -> Iterator[None]:
        """Block until no other process reads or writes the data set."""
        with self._open_lock_file("dataset") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def acquire_node_lock(self, node_name: str) -> IO[str]:
        """Exclude other `node_name` nodes until the returned file is closed or the process ends."""
        try:
            file = self._open_lock_file(node_name)
        except OSError as error:
            raise BadInputError(f"state_dir is not writable: {error}") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise BadInputError(
                f"another {node_name} node is using {self.directory}; "
                "stop it, or set a different state_dir or namespace"
            ) from None
        return file

    def _open_lock_file(self, name: str) -> IO[str]:
        self.directory.mkdir(parents=True, exist_ok=True)
        return (self.directory / f".{name}.lock").open("a")


def remove_temporary_paths(directory: Path) -> None:
    """Delete the leftovers of killed writes. The caller must be the only writer of `directory`."""
    for path in list(directory.rglob(f"{STAGING_PREFIX}*")):
        shutil.rmtree(path, ignore_errors=True)
