"""`rgbt-mpt`: exit status 0 for success, 2 for invalid input, 3 for failed validation."""

from __future__ import annotations

import logging
import os
import signal
import sys
from collections.abc import Sequence

from rgbt_mpt.cli import commands
from rgbt_mpt.cli.options import load_settings
from rgbt_mpt.cli.parser import build_parsers
from rgbt_mpt.errors import BadInputError, RefusedError


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rgbt_mpt").setLevel(logging.INFO)
    # The command reports a damaged file itself, so the logs of OpenCV and FFmpeg are redundant.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # removes temporary outputs
    try:
        arguments = build_parsers()[0].parse_args(argv)
        getattr(commands, f"run_{arguments.command}")(arguments, load_settings(arguments))
    except (BadInputError, RefusedError, OSError) as error:
        print(f"rgbt-mpt: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 3 if isinstance(error, RefusedError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
