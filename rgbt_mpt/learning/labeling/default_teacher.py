"""The large RGB teacher that offline labeling adds by default."""

from __future__ import annotations

import logging
import time
from pathlib import Path

import numpy as np

from rgbt_mpt.detection.export_cache import get_checkpoint_path, open_detector
from rgbt_mpt.errors import UnavailableError
from rgbt_mpt.learning.labeling.teacher import Teacher
from rgbt_mpt.settings import Settings

log = logging.getLogger(__name__)

DEFAULT_TEACHER = "yolo11m.pt"
MIN_RGB_INPUT = 640
"""A smaller `rgb_input` means large people or a slow CPU, and a large teacher suits neither."""


def open_default_teacher(settings: Settings, frame_count: int) -> Teacher | None:
    """Return the teacher if it can be loaded and labels `frame_count` frames in `teacher_minutes`.

    It is downloaded only if the default detector would be. If a detector is named, the teacher's
    checkpoint must be in the same directory or in the cache.
    """
    if settings.teacher or settings.rgb_input < MIN_RGB_INPUT:
        return None
    if not (frame_count and settings.teacher_minutes):
        return None
    name = DEFAULT_TEACHER
    if settings.named_detector:
        sibling_path = Path(settings.named_detector).expanduser().parent / name
        if sibling_path.is_file():
            name = str(sibling_path)
        elif not get_checkpoint_path(name).is_file():
            return None
    try:
        teacher = Teacher(open_detector(name, settings), uses_augmentation=False)
    except UnavailableError as error:
        log.info("labeling without the large teacher: %s", error)
        return None
    minutes = frame_count * _measure_frame_time_s(teacher, settings.rgb_input) / 60
    if minutes > settings.teacher_minutes:
        log.info(
            "labeling without %s: it needs %.1f minutes, and teacher_minutes is %g",
            *(DEFAULT_TEACHER, minutes, settings.teacher_minutes),
        )
        return None
    log.info("labeling with the large teacher %s", DEFAULT_TEACHER)
    return teacher


def _measure_frame_time_s(teacher: Teacher, input_side: int) -> float:
    image = np.zeros((input_side * 3 // 4, input_side, 3), np.uint8)
    teacher.detect_rgb(image, input_side)  # compiles the network
    started_s = time.perf_counter()
    teacher.detect_rgb(image, input_side)
    return time.perf_counter() - started_s
