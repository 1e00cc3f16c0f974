"""Thermal frames as one white-hot channel: telemetry rows, stacked frames, palette and polarity."""

from __future__ import annotations

import logging
from dataclasses import replace

import cv2
import numpy as np

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Array, Frame, Size, format_size, get_image_size
from rgbt_mpt.settings import ThermalSettings
from rgbt_mpt.sources import palettes

log = logging.getLogger(__name__)

STACKED_WIDTH, STACKED_HALF_HEIGHT = 256, 192
MAX_STACKED_EXTRA_ROW_COUNT = 8
LEPTON_HEIGHT = 120
LEPTON_TELEMETRY_SIZE = (160, 122)


class MissingSettingError(BadFrameError):
    """The frame can be decoded only if the setting `name` is `value`."""

    def __init__(self, message: str, name: str, value: str) -> None:
        super().__init__(message)
        self.name = name
        self.value = value


def is_stacked_size(size: Size) -> bool:
    """Return whether `size` is that of an InfiRay or Topdon frame, with or without extra rows."""
    extra_row_count = size[1] - 2 * STACKED_HALF_HEIGHT
    return size[0] == STACKED_WIDTH and 0 <= extra_row_count <= MAX_STACKED_EXTRA_ROW_COUNT


class ThermalDecoder:
    """Decodes one thermal stream. A detected palette stays selected while the frames fit it."""

    def __init__(self, settings: ThermalSettings) -> None:
        self._settings = settings
        self.detected_palette: str | None = None

    def decode(self, frame: Frame) -> Frame:
        """Return `frame` with lazy decoding to one channel in which warmer is higher.

        RGB frames and frames that are already decoded are returned unchanged.
        """
        if frame.camera != "thermal" or frame.is_thermal_decoded:
            return frame
        settings = self._settings
        width, height = frame.size
        if settings.stacked:
            height = _get_half_height(frame.size)
        height = min(height, settings.picture_rows or height)

        def decode_image(min_width: int) -> Array:
            image = frame.decode(min_width)
            if settings.stacked:
                image = _extract_data_half(image)
            else:
                _reject_stacked_image(image)
                _reject_telemetry_rows(image[:height])
            image = self._convert_to_one_channel(image[:height])
            if settings.polarity == "black_hot":
                return -image if image.dtype.kind == "f" else ~image
            return image

        options = [settings.polarity, settings.palette, "stacked" * settings.stacked]
        labels = [option for option in options if option not in ("", "white_hot", "none", "auto")]
        return replace(
            frame,
            size=(width, height),
            decode=decode_image,
            encoding=" ".join([frame.encoding, *labels]),
            is_thermal_decoded=True,
        )

    def _convert_to_one_channel(self, image: Array) -> Array:
        if image.ndim == 2:
            return image
        if image.shape[2] == 1:
            return image[..., 0]
        image = image[..., :3]
        if image.dtype != np.uint8:
            is_supported = image.dtype in (np.uint16, np.float32)
            return cv2.cvtColor(
                image if is_supported else image.astype(np.float32), cv2.COLOR_BGR2GRAY
            )
        if palette := self._select_palette(image):
            return palettes.invert_palette(image, palette)
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def _select_palette(self, image: Array) -> str | None:
        """Return the palette of the 8-bit BGR `image`, or None if it is grayscale."""
        configured = self._settings.palette
        if configured not in ("auto", "none"):
            return configured
        colors = palettes.sample_colors(image)
        if self.detected_palette and palettes.fits_palette(colors, self.detected_palette):
            return self.detected_palette
        match = palettes.match_palette(colors)
        if match is None:
            self.detected_palette = None
        elif configured == "auto" and match.is_unambiguous:
            if match.name != self.detected_palette:
                log.info("detected the thermal palette %s", match.name)
            self.detected_palette = match.name
        else:
            raise MissingSettingError(_describe_palette_match(match), "palette", match.name)
        return self.detected_palette


def _describe_palette_match(match: palettes.PaletteMatch) -> str:
    if match.color_error > palettes.MAX_COLOR_ERROR:
        return (
            f"the thermal image is in color and fits no palette (nearest: {match.name}, color "
            f"error {match.color_error:.0f}, limit {palettes.MAX_COLOR_ERROR:.0f}); check that "
            f"the cameras are not swapped, switch the driver to grayscale, or set palette to "
            f"{match.name}"
        )
    alternative = f" or {match.conflicting_name}" if match.conflicting_name else ""
    return f"the thermal image is in false color; set palette to {match.name}{alternative}"


def _get_half_height(size: Size) -> int:
    return STACKED_HALF_HEIGHT if is_stacked_size(size) else size[1] // 2


def _extract_data_half(image: Array) -> Array:
    """Return the 16-bit half of a stacked `image`, or the preview if a driver converted colors."""
    half_height = _get_half_height(get_image_size(image))
    if image.shape[2:] == (2,):
        lower_rows = np.ascontiguousarray(image[half_height:]).view("<u2")[..., 0]
    elif image.dtype == np.uint16 and image.ndim == 2:
        lower_rows = image[half_height:]
    else:
        return image[:half_height]
    # Extra rows can precede or follow the data: select the window without a step at either end.
    row_steps = np.abs(np.diff(lower_rows[:, ::8].astype(np.int32), axis=0)).sum(axis=1)
    start = int(np.convolve(row_steps, np.ones(half_height - 1), "valid").argmin())
    return lower_rows[start : start + half_height]


def _reject_stacked_image(image: Array) -> None:
    size = get_image_size(image)
    if not is_stacked_size(size):
        return
    halves = np.split(image, [STACKED_HALF_HEIGHT])
    upper_median, lower_median = (np.median(half[::8, ::8], axis=(0, 1)) for half in halves)
    middle_rows = image[STACKED_HALF_HEIGHT - 3 : size[1] - STACKED_HALF_HEIGHT + 3].astype(float)
    row_steps = np.abs(np.diff(middle_rows, axis=0)).reshape(len(middle_rows) - 1, -1).mean(axis=1)
    has_seam = row_steps[2:-2].max() > 5 * row_steps[[0, 1, -2, -1]].mean()
    if image.shape[2:] == (2,) or (has_seam and np.abs(upper_median - lower_median).max() > 10):
        raise MissingSettingError(
            f"the {format_size(size)} thermal frame is a preview stacked above 16-bit data; "
            "use the preset topdon_tc001 or infiray_p2",
            "preset",
            "topdon_tc001",
        )


def _reject_telemetry_rows(image: Array) -> None:
    if image.shape[::-1] != LEPTON_TELEMETRY_SIZE:
        return
    low, high = np.percentile(image[:LEPTON_HEIGHT:3, ::3], [0.5, 99.5])
    is_outlier = np.abs(image[LEPTON_HEIGHT:] - (low + high) / 2) > 1.5 * (high - low) + 1
    if is_outlier.mean() > 0.3:
        raise MissingSettingError(
            f"the last two rows of the {format_size(LEPTON_TELEMETRY_SIZE)} thermal frame are "
            "telemetry; use the preset lepton",
            "preset",
            "lepton",
        )
