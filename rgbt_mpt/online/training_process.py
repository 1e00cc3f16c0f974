"""One training run, in a child process at idle priority that reports as JSON lines."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass
from enum import Enum

from rgbt_mpt.errors import BadInputError, RefusedError
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.online.state_directory import StateDirectory
from rgbt_mpt.settings import Settings

CANDIDATE = "candidate"
SNAPSHOT_DIRECTORY = "training-data"
START_TIME_FILE = ".last-training"


class TrainingVerdict(Enum):
    """The values of `verdict` in the result of the `Train` action."""

    PASSED = "passed"
    UNPROVEN = "unproven"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    FAILED = "failed"


@dataclass(frozen=True)
class TrainingResult:
    verdict: TrainingVerdict
    message: str = ""


def is_training_due(state: StateDirectory, min_new_frame_count: int) -> bool:
    """Whether a run was interrupted, or enough frames with people were added since the last one.

    A `min_new_frame_count` of 0 disables the second condition.
    """
    if (state.directory / SNAPSHOT_DIRECTORY).exists():
        return True
    if not min_new_frame_count or not state.dataset.exists():
        return False
    start_time_path = state.directory / START_TIME_FILE
    last_start_s = start_time_path.stat().st_mtime if start_time_path.exists() else 0.0
    with state.lock_dataset():
        statuses = [path.stat() for path in state.dataset.glob("labels/*/*.txt")]
    new_frame_count = sum(s.st_size > 0 and s.st_mtime > last_start_s for s in statuses)
    return new_frame_count >= min_new_frame_count


class TrainingProcess:
    """`progress` runs from 0 to 1. `result` is None until the child process has ended."""

    def __init__(self, state: StateDirectory, settings: Settings) -> None:
        self.progress = 0.0
        self.result: TrainingResult | None = None
        self.output_directory = state.directory / CANDIDATE
        self._snapshot = state.directory / SNAPSHOT_DIRECTORY
        self._temporary_snapshot = state.directory / f".{SNAPSHOT_DIRECTORY}"
        self._is_cancelled = False
        shutil.rmtree(self._temporary_snapshot, ignore_errors=True)
        if not self._snapshot.exists():
            self._create_snapshot(state)
        model = str(state.trained.current or settings.model)
        settings_json = settings.with_overrides(model=model, overwrite=True).model_dump_json()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, self._snapshot, self.output_directory, settings_json],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        threading.Thread(target=self._read_reports, daemon=True).start()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._process.kill()

    def _create_snapshot(self, state: StateDirectory) -> None:
        """Hard-link the data set, because the teacher keeps changing it during training."""
        with state.lock_dataset():
            Dataset(state.dataset)  # raises BadInputError if there is none yet
            shutil.copytree(state.dataset, self._temporary_snapshot, copy_function=os.link)
            (state.directory / START_TIME_FILE).touch()
        self._temporary_snapshot.rename(self._snapshot)

    def _read_reports(self) -> None:
        assert self._process.stdout
        result = None
        for line in self._process.stdout:
            if line.startswith("{") and line.endswith("}\n"):
                report = json.loads(line)
                self.progress = report.get("progress", 1.0)
                if "verdict" in report:
                    result = TrainingResult(TrainingVerdict(report["verdict"]), report["message"])
        exit_status = self._process.wait()
        if result is None and not self._is_cancelled:
            # The snapshot stays, so that the next run resumes from its checkpoint.
            message = f"the training process crashed with exit status {exit_status}"
            self.result = TrainingResult(TrainingVerdict.FAILED, message)
            return
        shutil.rmtree(self._snapshot.rename(self._temporary_snapshot))
        self.result = result or TrainingResult(TrainingVerdict.CANCELLED)


def _print_report(**values: object) -> None:
    print(json.dumps(values), flush=True)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


def main(dataset_directory: str, output_directory: str, settings_json: str) -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    os.environ.update(TQDM_DISABLE="1", OMP_WAIT_POLICY="PASSIVE")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    from rgbt_mpt.api.train import train

    try:
        gate_result = train(
            dataset_directory,
            output_directory,
            Settings.model_validate_json(settings_json),
            on_progress=lambda fraction: _print_report(progress=fraction),
        )
        _print_report(verdict=gate_result.name, message=gate_result.reason)
    except RefusedError as error:
        _print_report(verdict=TrainingVerdict.REFUSED.value, message=str(error))
    except (BadInputError, OSError) as error:
        _print_report(verdict=TrainingVerdict.FAILED.value, message=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
