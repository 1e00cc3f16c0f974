"""False-color palettes: their colors, their detection and their inversion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from rgbt_mpt.frames import Array
from rgbt_mpt.settings import PALETTES

SAMPLE_GRID_SIDE = 64
FIT_PIXEL_COUNT = 500
MIN_CHROMA = 25
"""A pixel is colored if its channels differ by more than this."""
MAX_GRAY_CHROMA = 3
"""The rounding error of a gray pixel after a conversion through YUV."""
MAX_OVERLAY_FRACTION = 0.3
"""A grayscale image may have this fraction of colored pixels, such as text or an isotherm."""
MAX_COLOR_ERROR = 20.0
"""The mean BGR distance from a palette that compression and a vendor's variant can cause."""
MIN_LEVEL_CORRELATION = 0.95
MIN_COLORED_PIXEL_COUNT = 12
MIN_GRAY_FRACTION = 0.1
_LOOKUP_BIT_DEPTH = 6

# Control points as (level, red, green, blue), interpolated linearly.
_CONTROL_POINTS = {
    "iron": [
        (level, *color)
        for level, color in zip(
            np.linspace(0, 255, 8),
            [(0, 0, 0), (35, 0, 140), (145, 0, 157), (205, 30, 120), (235, 85, 10),
             (249, 140, 0), (254, 200, 5), (255, 255, 245)],
            strict=True,
        )
    ],
    # The default of PureThermal viewers: white to black, then iron for the warmer half.
    "ironblack": [
        (0, 255, 255, 255), (127, 0, 0, 0), (143, 30, 0, 120), (175, 185, 5, 140),
        (191, 225, 55, 50), (207, 240, 110, 10), (239, 255, 225, 30), (255, 255, 255, 240),
    ],
}  # fmt: skip


@dataclass(frozen=True)
class PaletteMatch:
    name: str
    """The palette nearest to the image's colors."""
    color_error: float
    conflicting_name: str = ""
    """A palette that fits about as well and gives a different temperature order, if any."""

    @property
    def is_unambiguous(self) -> bool:
        return self.color_error <= MAX_COLOR_ERROR and not self.conflicting_name


@cache
def get_palette_colors(palette: str) -> Array:
    """Return the (256, 3) float BGR colors of `palette`, from cold to hot."""
    if palette in _CONTROL_POINTS:
        levels, *channels = np.array(_CONTROL_POINTS[palette], float).T
        return np.column_stack([np.interp(range(256), levels, c) for c in channels[::-1]])
    colormap = getattr(cv2, f"COLORMAP_{palette.upper()}")
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), colormap).reshape(256, 3).astype(float)


def invert_palette(colors: Array, palette: str) -> Array:
    """Map uint8 BGR `colors` of shape (..., 3) to the uint8 levels of `palette`."""
    blue, green, red = np.moveaxis(colors >> (8 - _LOOKUP_BIT_DEPTH), -1, 0)
    return _build_lookup_table(palette)[blue, green, red]


def sample_colors(image: Array) -> Array:
    """Return (N, 3) pixels on a grid over `image`, without the border where overlays are drawn."""
    height, width = image.shape[:2]
    interior = image[height // 8 : -height // 8, width // 8 : -width // 8]
    side = SAMPLE_GRID_SIDE
    return cv2.resize(interior, (side, side), interpolation=cv2.INTER_NEAREST).reshape(-1, 3)


def fits_palette(colors: Array, palette: str) -> bool:
    """Return whether the (N, 3) uint8 BGR `colors` are consistent with `palette`."""
    colors = _subsample(colors)
    return _measure_error(colors, invert_palette(colors, palette), palette) <= MAX_COLOR_ERROR


def match_palette(colors: Array) -> PaletteMatch | None:
    """Return the best palette for the (N, 3) uint8 BGR `colors`, or None if they are grayscale."""
    blue, green, red = colors.T
    brightness = np.maximum(np.maximum(blue, green), red)
    is_colored = brightness - np.minimum(np.minimum(blue, green), red) > MIN_CHROMA
    if is_colored.sum() < MIN_COLORED_PIXEL_COUNT:
        return None
    colored = _subsample(colors[is_colored])
    # Black and white are excluded, because many palettes start or end with them.
    gray_fraction = np.mean(~is_colored & (brightness > 40) & (brightness < 245))
    if gray_fraction > MIN_GRAY_FRACTION and _has_iron_gradient(colored):
        return PaletteMatch("ironblack", _fit_palette(_subsample(colors), "ironblack")[1])
    may_be_overlay = is_colored.mean() <= MAX_OVERLAY_FRACTION
    if may_be_overlay and gray_fraction > MIN_GRAY_FRACTION:
        return None
    match = _find_nearest_palette(_subsample(colors))
    if may_be_overlay and _fit_palette(colored, match.name)[1] > MAX_COLOR_ERROR:
        return None
    return match


def has_natural_colors(image: Array) -> bool:
    """Return whether `image` is 8-bit BGR, and neither grayscale nor in a known palette."""
    if image.ndim == 2 or image.dtype != np.uint8:
        return False
    colors = sample_colors(image)
    if match := match_palette(colors):
        return match.color_error > MAX_COLOR_ERROR
    return bool(np.median(np.ptp(colors, axis=1)) > MAX_GRAY_CHROMA)


def _find_nearest_palette(colors: Array) -> PaletteMatch:
    # Any image with little color is near ironblack, so that palette has its own test.
    fits = {name: _fit_palette(colors, name) for name in PALETTES if name != "ironblack"}
    best_name, *other_names = sorted(fits, key=lambda name: fits[name][1])
    best_levels, best_error = fits[best_name]
    for name in other_names:
        levels, error = fits[name]
        if error < 1.25 * best_error + 0.25 and not _are_correlated(levels, best_levels):
            return PaletteMatch(best_name, best_error, name)
    return PaletteMatch(best_name, best_error)


def _has_iron_gradient(colored: Array) -> bool:
    """Return whether `colored` spans the warm half of ironblack, as a uniform overlay does not."""
    hsv = cv2.cvtColor(np.ascontiguousarray(colored[None]), cv2.COLOR_BGR2HSV)[0]
    # Measured from cyan, the palette runs from blue (60) through red (180) to yellow (240).
    hues_deg = (2.0 * hsv[:, 0] - 180) % 360
    low, high = np.percentile(hues_deg, [5, 95])
    return bool(55 < low < 100 and low + 20 < high < 250)


def _subsample(colors: Array) -> Array:
    return colors[:: len(colors) // FIT_PIXEL_COUNT | 1]  # an odd stride visits all columns


def _fit_palette(colors: Array, palette: str) -> tuple[Array, float]:
    """Return the nearest level for each of `colors`, and their mean distance to `palette`."""
    levels = _find_nearest_levels(colors, palette)
    return levels, _measure_error(colors, levels, palette)


def _measure_error(colors: Array, levels: Array, palette: str) -> float:
    distances = np.linalg.norm(get_palette_colors(palette)[levels] - colors, axis=1)
    return float(np.minimum(distances, 3 * MAX_COLOR_ERROR).mean())  # limits the effect of text


def _are_correlated(first: Array, second: Array) -> bool:
    first, second = first - first.mean(), second - second.mean()
    norm_product = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(first @ second >= MIN_LEVEL_CORRELATION * norm_product)


def _find_nearest_levels(colors: Array, palette: str) -> Array:
    palette_colors = get_palette_colors(palette).astype(np.float32)
    # The squared distance, without the term that is the same for all levels.
    costs = (palette_colors**2).sum(axis=1) - 2 * colors.astype(np.float32) @ palette_colors.T
    return costs.argmin(axis=1)


@cache
def _build_lookup_table(palette: str) -> Array:
    step = 1 << (8 - _LOOKUP_BIT_DEPTH)
    cube = np.moveaxis(np.mgrid[:256:step, :256:step, :256:step], 0, -1) + (step - 1) / 2
    levels = [_find_nearest_levels(plane.reshape(-1, 3), palette) for plane in cube]
    return np.array(levels, np.uint8).reshape(cube.shape[:3])
