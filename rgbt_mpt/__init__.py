"""Track people by day and in total darkness, with an RGB and a thermal camera."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# These libraries send telemetry unless the variable is set before they are imported.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from rgbt_mpt.api.calibrate import calibrate as calibrate
    from rgbt_mpt.api.check import check as check
    from rgbt_mpt.api.detect import detect as detect
    from rgbt_mpt.api.evaluate import evaluate as evaluate
    from rgbt_mpt.api.label import label as label
    from rgbt_mpt.api.track import track as track
    from rgbt_mpt.api.train import adapt as adapt
    from rgbt_mpt.api.train import train as train
    from rgbt_mpt.errors import BadInputError as BadInputError
    from rgbt_mpt.errors import RefusedError as RefusedError
    from rgbt_mpt.frames import Frame as Frame
    from rgbt_mpt.pipeline import Pipeline as Pipeline
    from rgbt_mpt.review.server import review_labels as review_labels
    from rgbt_mpt.rig.rig import Rig as Rig
    from rgbt_mpt.settings import Settings as Settings
else:
    # Each name is imported on first use, so that a command loads only what it needs.
    _MODULES_BY_NAME = {
        "BadInputError": "errors",
        "RefusedError": "errors",
        "Frame": "frames",
        "calibrate": "api.calibrate",
        "check": "api.check",
        "evaluate": "api.evaluate",
        "label": "api.label",
        "adapt": "api.train",
        "train": "api.train",
        "detect": "api.detect",
        "track": "api.track",
        "Pipeline": "pipeline",
        "review_labels": "review.server",
        "Rig": "rig.rig",
        "Settings": "settings",
    }
    __all__ = list(_MODULES_BY_NAME)

    def __getattr__(name):
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
