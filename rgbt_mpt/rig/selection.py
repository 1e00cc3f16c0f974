"""Selection of the rig that applies, by priority and image size."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Camera, Size
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import RigSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RigSelection:
    """The priority is the settings, then the aligner's rig, then the model's copy."""

    aligned: bool = False
    user_rig: Rig | None = None
    calibrated_rig: Rig | None = None
    model_rig: Rig | None = None

    @staticmethod
    def from_settings(settings: RigSettings, model_rig: Rig | None = None) -> RigSelection:
        user_rig = Rig.load(Path(settings.rig).expanduser()) if settings.rig else None
        return RigSelection(aligned=settings.aligned, user_rig=user_rig, model_rig=model_rig)

    def with_calibrated_rig(self, rig: Rig | None) -> RigSelection:
        return replace(self, calibrated_rig=rig)

    def with_model_rig(self, rig: Rig | None) -> RigSelection:
        return replace(self, model_rig=rig)

    def select_for_recording(self, sizes: Mapping[Camera, Size]) -> Rig | None:
        """Like `select_for_sizes`, but a `user_rig` for other `sizes` is a BadInputError."""
        if self.user_rig:
            self.user_rig.validate_sizes(sizes, "the rig")
        return self.select_for_sizes(sizes) if len(sizes) == 2 else None

    def select_for_sizes(self, sizes: Mapping[Camera, Size]) -> Rig | None:
        """Return the first rig that matches `sizes`, which may still lack a camera."""
        if self.aligned:
            return Rig.aligned(sizes["rgb"], sizes["thermal"]) if len(sizes) == 2 else None
        candidates = {"the rig": self.user_rig, "the aligner's rig": self.calibrated_rig}
        if len(sizes) == 2:
            candidates["the model's rig"] = self.model_rig
        for origin, rig in candidates.items():
            if rig is not None:
                try:
                    rig.validate_sizes(sizes, origin)
                    return rig
                except BadInputError as error:
                    log.warning("%s, so that rig is ignored", error)
        return None
