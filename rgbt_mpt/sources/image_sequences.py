"""The order and the timestamps of image files, derived from their names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import Camera
from rgbt_mpt.sources.base import get_natural_sort_key

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm", ".npy"}
MIN_PERIOD_NS, MAX_PERIOD_NS = 4 * 10**6, 3600 * 10**9
UNIX_TIME_RANGE_NS = range(10**18, 42 * 10**17)
"""The years 2001 to 2103."""
MAX_LENGTH_DIFFERENCE_FRACTION = 0.02
_TIMESTAMP_NAME = re.compile(
    r"(?P<prefix>.*?[a-z_ -])??(?:(?P<seconds>\d{10})[_-](?P<subseconds>\d{6}|\d{9})"
    r"|(?P<integer>\d+)(?:\.(?P<fraction>\d+))?)[a-z_ -]*",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class ImageSequence:
    """One camera's files in capture order."""

    paths: list[Path]
    stamps_ns: list[int] | None
    """None until `assign_timestamps` if the names are not timestamps."""


def list_image_sequence(directory: Path) -> ImageSequence:
    paths = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not paths:
        raise BadInputError(f"{directory} contains no images")
    stem, count = Counter(path.stem for path in paths).most_common(1)[0]
    if count > 1:
        raise BadInputError(f"{directory} has {count} images named {stem}; keep one file format")
    stamps_ns = parse_timestamps([path.stem for path in paths])
    if stamps_ns is None:
        return ImageSequence(sorted(paths, key=lambda path: get_natural_sort_key(path.name)), None)
    ordered = sorted(zip(stamps_ns, paths, strict=True))
    return ImageSequence([path for _, path in ordered], [stamp_ns for stamp_ns, _ in ordered])


def parse_timestamps(stems: list[str]) -> list[int] | None:
    """Return `stems` as nanoseconds, or None unless all are timestamps at a plausible rate.

    A decimal number is in seconds. An integer is Unix time in s, ms, us or ns, or else nanoseconds.
    """
    matches = [match for stem in stems if (match := _TIMESTAMP_NAME.fullmatch(stem))]
    # A varying prefix is part of the order, as in 10-09-59.9 and 10-10-00.0.
    if len(matches) < len(stems) or len({match["prefix"] for match in matches}) > 1:
        return None
    values = [int(match["seconds"] or match["integer"]) for match in matches]
    fractions = [match["subseconds"] or match["fraction"] or "" for match in matches]
    if any(fractions):
        stamps_ns = [
            seconds * 10**9 + int(fraction[:9].ljust(9, "0"))
            for seconds, fraction in zip(values, fractions, strict=True)
        ]
        return stamps_ns if _are_plausible_stamps(stamps_ns) else None
    for unit_ns in (10**9, 10**6, 10**3, 1):
        stamps_ns = [value * unit_ns for value in values]
        is_unix_time = min(stamps_ns) in UNIX_TIME_RANGE_NS
        if (is_unix_time or (unit_ns == 1 and len(stems) > 1)) and _are_plausible_stamps(stamps_ns):
            return stamps_ns
    return None


def assign_timestamps(
    directory: Path, sequences: Mapping[Camera, ImageSequence], fps: float, stills: bool
) -> dict[Camera, list[int]]:
    """Return each image's stamp in nanoseconds: from its name, or else from its index and `fps`."""
    named_stamps = {
        c: sequence.stamps_ns for c, sequence in sequences.items() if sequence.stamps_ns
    }
    if len(named_stamps) == len(sequences):
        return named_stamps
    if named_stamps and len({len(sequence.paths) for sequence in sequences.values()}) == 1:
        return dict.fromkeys(sequences, *named_stamps.values())
    stems = {camera: [path.stem for path in s.paths] for camera, s in sequences.items()}
    indices = _match_indices(directory, stems, stills)
    return {camera: [round(index * 1e9 / fps) for index in indices[camera]] for camera in sequences}


def discard_timestamps(sequence: ImageSequence) -> ImageSequence:
    return replace(sequence, stamps_ns=None)


def are_lengths_similar(first_count: float, second_count: float) -> bool:
    """Return whether two frame counts differ only as much as stopping two recorders explains."""
    tolerance = max(1, MAX_LENGTH_DIFFERENCE_FRACTION * max(first_count, second_count))
    return abs(first_count - second_count) <= tolerance


def _are_plausible_stamps(stamps_ns: list[int]) -> bool:
    if max(stamps_ns) >= UNIX_TIME_RANGE_NS.stop:
        return False
    periods_ns = [later - earlier for earlier, later in pairwise(sorted(stamps_ns))]
    if not periods_ns:
        return True
    return min(periods_ns) > 0 and MIN_PERIOD_NS <= median(periods_ns) <= MAX_PERIOD_NS


def _match_indices(
    directory: Path, stems: Mapping[Camera, list[str]], stills: bool
) -> dict[Camera, list[int]]:
    """Return each image's time index. Shared names keep the cameras in step over missing files."""
    indices = {camera: list(range(len(names))) for camera, names in stems.items()}
    if len(stems) == 1:
        return indices
    rgb_count, thermal_count = len(stems["rgb"]), len(stems["thermal"])
    problem = f"{directory} has {rgb_count} RGB and {thermal_count} thermal images"
    shared_indices = _index_by_shared_names(stems)
    if shared_indices is None and rgb_count != thermal_count:
        # Names such as rgb_0007 and ir_0007 share only their number.
        numbers = {
            camera: [re.sub(r"^\D*0*(?=\d)|\D*$", "", stem) for stem in names]
            for camera, names in stems.items()
        }
        shared_indices = _index_by_shared_names(numbers)
    if stills:
        if shared_indices is None and rgb_count != thermal_count:
            raise BadInputError(f"{problem}; give both images of each pair the same name")
        return shared_indices or indices
    indices = shared_indices or indices
    rgb, thermal = indices["rgb"], indices["thermal"]
    if abs(rgb[0] - thermal[0]) <= 1 and not are_lengths_similar(rgb[-1], thermal[-1]):
        raise BadInputError(
            f"{problem} that start together, so the frame rates differ or one sequence is "
            "incomplete; name the files by their timestamps, such as 12.533.png, or remove the "
            "images that have no counterpart"
        )
    return indices


def _index_by_shared_names(names: Mapping[Camera, list[str]]) -> dict[Camera, list[int]] | None:
    """Return each name's index in the union of both cameras' names, if most names are shared."""
    rgb_names, thermal_names = set(names["rgb"]), set(names["thermal"])
    has_duplicates = len(rgb_names) + len(thermal_names) < sum(map(len, names.values()))
    shared_count = len(rgb_names & thermal_names)
    if has_duplicates or 2 * shared_count <= min(len(rgb_names), len(thermal_names)):
        return None
    union = sorted(rgb_names | thermal_names)
    if stamps_ns := parse_timestamps(union):
        ordered = [name for _, name in sorted(zip(stamps_ns, union, strict=True))]
    else:
        ordered = sorted(union, key=lambda name: get_natural_sort_key(f"{name}."))
    indices_by_name = {name: index for index, name in enumerate(ordered)}
    return {camera: [indices_by_name[name] for name in names[camera]] for camera in names}
