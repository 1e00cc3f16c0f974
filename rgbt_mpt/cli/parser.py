"""The commands and their arguments."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rgbt_mpt import settings as groups
from rgbt_mpt.cli.options import add_settings
from rgbt_mpt.errors import BadInputError

SOURCE_HELP = (
    "A ROS 2 or ROS 1 bag; a directory with rgb/ and thermal/, or with rgb.mp4 and thermal.mp4; "
    "or a MOTChallenge sequence."
)
_DECODING = (groups.SourceSettings, groups.ThermalSettings)
_DETECTING = (*_DECODING, groups.RigSettings, groups.DetectorSettings)
_LABELING = (*_DETECTING, groups.LightingSettings, groups.LabelSettings)
_POSITIONS = (groups.PositionSettings, groups.PositionTopicSettings)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInputError(f"{message}; see {self.prog} --help")


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the top-level parser, and each command's parser by name."""
    parser = _Parser("rgbt-mpt", description="Track people with an RGB and a thermal camera.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str,
        description: str,
        settings_groups: Sequence[type[groups.SettingsGroup]] = (),
        source_nargs: str | None = None,
        output: str = "",
    ) -> argparse.ArgumentParser:
        """`source_nargs` is "" for one SOURCE, "?" or "+". `output` is the metavar of `-o`."""
        command = subparsers.add_parser(
            name, help=description, description=description, allow_abbrev=False
        )
        if source_nargs is not None:
            _add_path(command, "source", "SOURCE", SOURCE_HELP, source_nargs or None)
        if output:
            command.add_argument(
                "-o", "--output", type=Path, required=True, metavar=output, help="The output path."
            )
        if settings_groups:
            add_settings(command, [*settings_groups, groups.RunSettings])
        return command

    command = add_command(
        "demo",
        "Learn and track, on a simulated rig or on SOURCE.",
        (*_DETECTING, groups.TrainSettings),
        "?",
    )
    _add_path(command, "-o --output", "DIRECTORY", "(default: demo/DATE)")

    command = add_command(
        "check",
        "Inspect the camera streams and report problems. Without SOURCE, inspect live topics.",
        (*_DETECTING, groups.LightingSettings, *_POSITIONS),
        "?",
    )
    _add_path(command, "-o --output", "sheet.png", "The contact sheet (default: a temporary file).")

    command = add_command(
        "calibrate",
        "Estimate the homography and the delay from video or stills of people.",
        (*_DECODING, groups.DetectorSettings, groups.LightingSettings),
        "",
        "rig.yaml",
    )
    _add_path(command, "--overlay", "FILE", "The alignment image (default: beside the rig).")
    manual = command.add_mutually_exclusive_group()
    _add_path(manual, "--points", "CSV", "Point pairs: rgb_x, rgb_y, thermal_x, thermal_y.")
    _add_path(manual, "--matrix", "CSV", "A 3x3 homography from RGB to thermal.")
    manual.add_argument(
        "--calibration",
        type=Path,
        action="append",
        metavar="FILE",
        help="A Kalibr camchain, or an OpenCV or ROS stereo calibration, which is checked against "
        "the images. Repeat it for a calibration in two files.",
    )
    command.add_argument(
        "--delay", type=float, metavar="S", help="thermal_delay for a calibration from a file."
    )

    add_command("label", "Pseudo-label thermal frames with the teacher.", _LABELING, "+", "DATASET")

    command = add_command(
        "train",
        "Train, validate and export the student.",
        (groups.DetectorSettings, groups.TrainSettings),
        output="MODEL",
    )
    _add_path(command, "dataset", "DATASET", "A data set written by label.", "+")

    add_command(
        "adapt", "Calibrate, label and train.", (*_LABELING, groups.TrainSettings), "+", "MODEL"
    )

    command = add_command(
        "detect", "Write detections down to a low score, for evaluation.", _DETECTING, "", "det.txt"
    )
    command.add_argument(
        "--camera", choices=("rgb", "thermal"), required=True, help="The camera to detect in."
    )

    command = add_command(
        "track",
        "Write tracks as MOTChallenge text, or as a bag if the output ends in .mcap or .db3.",
        (*_DETECTING, groups.TrackingSettings, *_POSITIONS),
        "",
        "tracks.txt",
    )
    _add_path(command, "--video", "FILE", "Write a video with the tracks drawn.")
    _add_path(command, "--log", "FILE", "Write a CSV file: frame, stamp, camera, ms.")
    _add_path(command, "--detections", "FILE", "Track these boxes instead of running a detector.")

    command = add_command("evaluate", "Score tracks against ground truth.")
    _add_path(command, "tracks", "tracks.txt", "The tracks, as MOTChallenge text.")
    _add_path(command, "truth", "gt.txt", "The ground truth, as MOTChallenge text.")
    command.add_argument("--json", action="store_true", help="Print JSON.")
    _add_path(command, "--plot", "FILE", "Plot the x-y and x-t trajectories.")
    add_settings(command, [groups.RunSettings])

    command = add_command("review", "Review and correct labels on a local page.")
    _add_path(command, "dataset", "DATASET", "A data set written by label.")
    command.add_argument("--port", type=int, default=0, metavar="N", help="(default: a free port)")
    return parser, dict(subparsers.choices)


def _add_path(
    parser: argparse._ActionsContainer,
    names: str,
    metavar: str,
    help_text: str,
    nargs: str | None = None,
) -> None:
    parser.add_argument(*names.split(), type=Path, nargs=nargs, metavar=metavar, help=help_text)
