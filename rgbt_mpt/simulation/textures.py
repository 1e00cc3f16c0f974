"""RGB and thermal textures of the simulated room and its people."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Array, Camera

AMBIENT_C = 20.0
SKIN_C = 33.5
PIXELS_PER_M = 60

# Polygons around the two unoccluded people in Ultralytics' bus.jpg. Each is used with two tints.
_OUTLINES = (
    "103,409 120,399 145,401 158,409 153,437 150,466 176,492 185,535 199,552 201,585 181,602 "
    "193,655 193,689 178,697 186,742 190,791 203,849 225,868 245,877 243,885 200,897 177,897 "
    "176,855 161,809 148,754 126,702 118,705 111,754 95,791 86,852 106,886 103,899 71,898 52,883 "
    "59,846 63,812 78,791 74,700 60,695 64,625 60,563 63,495 95,471 105,440",
    "263,422 272,408 294,407 306,425 306,452 302,478 329,488 338,520 343,548 336,566 322,568 "
    "330,625 337,686 339,723 314,754 289,778 299,814 292,821 282,817 293,852 287,858 262,855 "
    "255,843 256,818 247,772 244,705 225,697 233,637 239,600 234,563 238,514 252,490 274,472 "
    "266,446",
)
_TINTS = ((1, 1, 1), (1, 1, 1), (0.55, 0.6, 1.0), (1.6, 2.2, 1.4))
_HEIGHTS_M = (1.84, 1.76, 1.68, 1.8)
_DEFAULT_CLOTHING = (26.0, 29.0, 0.58)
_CLOTHING = ((24.5, 30, 0.6), (30, 25.5, 0.48), (27, 31, 0.72), (29.5, 30, 0.5), (25, 25, 0.55))
"""Upper and lower garment temperatures in Celsius, and the hem as a fraction of the height."""


@dataclass(frozen=True, eq=False)
class Texture:
    images: dict[Camera, Array]
    """8-bit BGR, and float32 Celsius."""
    opacity: Array
    width_m: float
    height_m: float


@cache
def create_person_texture(index: int, distinct_clothing: bool, thermal_contrast: float) -> Texture:
    """`thermal_contrast` scales the difference between the clothing and the ambient temperature."""
    outline = np.array([point.split(",") for point in _OUTLINES[index % 2].split()], np.int32)
    left, top, width, height = cv2.boundingRect(outline)
    color = _load_photograph()[top : top + height, left : left + width].astype(np.float32)
    opacity = cv2.fillPoly(np.zeros((height, width), np.float32), [outline - (left, top)], [1.0])
    row_fractions = np.linspace(0, 1, height)[:, None]
    color *= np.where(row_fractions[..., None] > 0.16, _TINTS[index % 4], 1)

    upper_c, lower_c, hem = (
        _CLOTHING[index % len(_CLOTHING)] if distinct_clothing else _DEFAULT_CLOTHING
    )
    clothing_c = np.array([upper_c + 1, upper_c, lower_c, lower_c - 0.5, 25])
    clothing_c = AMBIENT_C + thermal_contrast * (clothing_c - AMBIENT_C)
    profile_c = np.interp(
        row_fractions, [0.13, 0.18, hem, hem + 0.08, 0.92, 1], [SKIN_C, *clothing_c]
    )
    gray = color.mean(axis=2)
    folds_c = np.clip((gray - cv2.GaussianBlur(gray, (0, 0), 14)) / 25, -1.2, 1.2)
    images: dict[Camera, Array] = {
        "rgb": cv2.GaussianBlur(np.clip(color, 0, 255).astype(np.uint8), (0, 0), 1),
        "thermal": (profile_c + thermal_contrast * folds_c).astype(np.float32),
    }
    height_m = _HEIGHTS_M[index % 4]
    return Texture(images, opacity, height_m * width / height, height_m)


def create_panel_texture(
    width_m: float, height_m: float, gray_level: int, patch_count: int, seed: int
) -> Texture:
    """Create a wall, a floor or a cabinet. Some of its patches are visible in one camera only."""
    random = np.random.default_rng(seed)
    size = (round(width_m * PIXELS_PER_M), round(height_m * PIXELS_PER_M))
    variation = cv2.resize(random.normal(0, 1, (6, 12)), size, interpolation=cv2.INTER_CUBIC)
    color = gray_level + 5 * variation[..., None] + random.uniform(-14, 14, 3)
    celsius = AMBIENT_C + random.uniform(-1, 1.5) + 0.3 * variation
    for _ in range(patch_count):
        x, y = (random.uniform(0, 1, 2) * size).astype(int)
        width, height = (random.uniform(0.2, 1.1, 2) * PIXELS_PER_M).astype(int)
        patch, visibility = np.s_[y : y + height, x : x + width], random.random()
        if visibility < 0.85:
            color[patch] = random.uniform(60, 210) + random.uniform(-30, 30, 3)
        if visibility > 0.25:  # one in twelve is a radiator or a screen, as warm as a person
            celsius[patch] = AMBIENT_C + (
                10 if random.random() < 1 / 12 else random.uniform(-2.5, 3)
            )
    images: dict[Camera, Array] = {
        "rgb": np.clip(color, 0, 255).astype(np.uint8),
        "thermal": celsius.astype(np.float32),
    }
    return Texture(images, np.ones(size[::-1], np.float32), width_m, height_m)


def _load_photograph() -> Array:
    package = find_spec("ultralytics")
    photograph = None
    if package and package.origin:
        photograph = cv2.imread(str(Path(package.origin).with_name("assets") / "bus.jpg"))
    if photograph is None:
        raise BadInputError("the simulated rig needs assets/bus.jpg of the ultralytics package")
    return photograph
