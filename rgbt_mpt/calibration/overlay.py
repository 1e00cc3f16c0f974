"""An image on which a rig can be checked by eye."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

import cv2
import numpy as np

from rgbt_mpt import drawing
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Frame
from rgbt_mpt.geometry.resize import scale_size
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.sources.synchronizer import synchronize_frames

PANEL_COUNT = 4
PANEL_SIDE_PX = 640
PAIR_STRIDE = 30
MAX_FRAME_COUNT = 1200


def render_overlay(frames: Iterable[Frame], rig: Rig) -> Array:
    """Draw the warped thermal edges on the RGB images of PANEL_COUNT frame pairs."""
    size, normalize = (
        scale_size(rig.rgb_size, PANEL_SIDE_PX),
        ThermalNormalizer(NormalizationConfig()),
    )
    pairs = synchronize_frames(islice(frames, MAX_FRAME_COUNT), rig, 0.05)
    synchronized = ((pair.primary, pair.secondary) for pair in pairs if pair.secondary)
    panels = []
    for thermal, rgb in islice(synchronized, 0, PANEL_COUNT * PAIR_STRIDE, PAIR_STRIDE):
        try:
            warped = rig.warp_thermal_to_rgb(normalize(thermal.image), size)
            panel = cv2.resize(rgb.image, size)
        except BadFrameError:
            continue
        panel[cv2.Canny(cv2.GaussianBlur(warped, (0, 0), 1.5), 15, 40) > 0] = (0, 255, 0)
        drawing.draw_text(panel, f"thermal edges, frame {thermal.sequence_number}")
        panels.append(panel)
    return drawing.tile_images(panels or [np.zeros((*size[::-1], 3), np.uint8)], 2)
