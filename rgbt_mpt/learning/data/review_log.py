"""`decisions.jsonl`: the append-only log of the user's decisions on a data set's boxes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.file_io.atomic_write import write_text

DECISIONS_FILE = "decisions.jsonl"

Box = tuple[float, float, float, float]
Scope = Literal["cluster", "track", "box"]
SPECIFICITY: dict[Scope | None, int] = {None: 0, "cluster": 1, "track": 2, "box": 3}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ReviewDecision(_Record):
    """A decision on one box, which `frame` and `box_id` identify."""

    frame: str
    box_id: str
    scope: Scope
    """What the user had selected. A less specific scope never overrides a more specific one."""
    is_person: bool
    model_xyxy: Box | None = None
    """The model's box, to match it after relabeling. None for a box that the user drew."""
    user_xyxy: Box | None = None
    """Set if this decision draws, moves or resizes the box."""


class ReviewStep(_Record):
    """One user action, which is the unit of undo."""

    description: str
    decisions: tuple[ReviewDecision, ...]
    is_file_edit: bool = False
    """True for edits that were imported from `labels/`. Undo skips them."""


class Format1Decision(_Record):
    """Format 1 identified a box by its coordinates, and recorded no scope."""

    frame: str
    xyxy: Box
    is_person: bool
    fixed_xyxy: Box | None = None


class _Format1Line(_Record):
    format: Literal[1]
    decisions: list[Format1Decision] = Field([], validation_alias="rulings")
    undo: bool = False


class _Line(_Record):
    format: Literal[2]
    step: ReviewStep | None = None
    undo: bool = False
    exported: bool = False
    """Marks that `labels/` reflects every line above this one."""


_LINE_PARSER: TypeAdapter[_Line | _Format1Line] = TypeAdapter(
    Annotated[_Line | _Format1Line, Field(discriminator="format")]
)


class ReviewLog:
    """The steps that are in effect. Every change is on disk when its method returns."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / DECISIONS_FILE
        self.steps: list[ReviewStep] = []
        self.exported_steps: list[ReviewStep] = []
        """The steps that were in effect when `labels/` was last written."""
        self.format_1_steps: list[list[Format1Decision]] = []
        data = self._path.read_bytes() if self._path.exists() else b""
        self._file_size = len(data)
        # A last line without a newline is a write that a crash interrupted.
        self._valid_size = data.rfind(b"\n") + 1
        for line_number, line in enumerate(data[: self._valid_size].splitlines(), 1):
            if line.strip():
                self._apply_line(self._parse_line(line, line_number))

    @property
    def is_stale(self) -> bool:
        """True if another process has changed the file since it was read."""
        return (self._path.stat().st_size if self._path.exists() else 0) != self._file_size

    @property
    def undoable_step(self) -> ReviewStep | None:
        return next((step for step in reversed(self.steps) if not step.is_file_edit), None)

    def append_step(self, step: ReviewStep) -> None:
        self._append_line(_Line(format=2, step=step))

    def append_undo(self) -> None:
        self._append_line(_Line(format=2, undo=True))

    def mark_exported(self) -> None:
        self._append_line(_Line(format=2, exported=True))

    def replace_steps(self, exported: Sequence[ReviewStep], pending: Sequence[ReviewStep]) -> None:
        """Rewrite the file atomically. `labels/` reflects `exported`, but not yet `pending`."""
        lines = [
            *(_Line(format=2, step=step) for step in exported),
            _Line(format=2, exported=True),
            *(_Line(format=2, step=step) for step in pending),
        ]
        write_text(self._path, "".join(map(_serialize_line, lines)))
        self._file_size = self._valid_size = self._path.stat().st_size
        self.steps, self.exported_steps = [*exported, *pending], list(exported)
        self.format_1_steps = []

    def _parse_line(self, line: bytes, line_number: int) -> _Line | _Format1Line:
        try:
            return _LINE_PARSER.validate_json(line)
        except ValidationError as error:
            raise BadInputError(
                f"{self._path}, line {line_number}: expected a review decision of format 1 or 2: "
                f"{error.errors()[0]['msg']}"
            ) from None

    def _append_line(self, line: _Line) -> None:
        if self.is_stale:
            raise BadInputError(f"{self._path} was changed by another process; try again")
        with self._path.open("ab") as file:
            file.truncate(self._valid_size)
            file.write(_serialize_line(line).encode())
            file.flush()
            os.fsync(file.fileno())
        self._file_size = self._valid_size = self._path.stat().st_size
        self._apply_line(line)

    def _apply_line(self, line: _Line | _Format1Line) -> None:
        if isinstance(line, _Format1Line):
            if line.undo:
                del self.format_1_steps[-1:]
            else:
                self.format_1_steps.append(line.decisions)
        elif line.step:
            self.steps.append(line.step)
        elif line.undo:
            undone = self.undoable_step
            self.steps = [step for step in self.steps if step is not undone]
        elif line.exported:
            self.exported_steps = self.steps.copy()


def _serialize_line(line: _Line) -> str:
    return line.model_dump_json(exclude_defaults=True) + "\n"
