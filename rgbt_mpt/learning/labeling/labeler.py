"""From synchronized frames to labeled images, one burst at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rgbt_mpt.detection.camera_detectors import CameraDetectors
from rgbt_mpt.detection.export_cache import HUB_PREFIX, open_detector
from rgbt_mpt.frames import Array, Frame, Size, get_image_size
from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.geometry.resize import resize_image, scale_size
from rgbt_mpt.geometry.rotation import detect_upright, rotate_boxes, rotate_image
from rgbt_mpt.learning.data.labels import IGNORE_SCORE, Labels, suppress_duplicates
from rgbt_mpt.learning.labeling.label_fusion import combine_labels
from rgbt_mpt.learning.labeling.rgb_visibility import RgbVisibility
from rgbt_mpt.learning.labeling.teacher import SLICE_FRACTION, Teacher, fuse_boxes_weighted
from rgbt_mpt.learning.labeling.track_refinement import refine_labels_by_track
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings
from rgbt_mpt.switching.lighting_classifier import measure_lighting

BACKGROUND_FRAME_COUNT = 8


@dataclass(frozen=True, eq=False)
class Observation:
    """The teachers' detections at one instant, each in its own camera's pixels."""

    name: str
    time_s: float
    """On the RGB clock."""
    image: Array
    thermal_detections: Detections
    rgb_time_s: float
    rgb_detections: Detections | None = None
    """None if the RGB frame was missing or unusable."""
    rgb_visibility: RgbVisibility | None = None


class Labeler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.detectors = CameraDetectors(settings)
        model = self.detectors.model
        base_name = model.manifest.started_from if model else settings.base_detector
        is_transformer = base_name.startswith(HUB_PREFIX)
        self._thermal_teacher = Teacher(
            self.detectors.detectors["thermal"], uses_augmentation=bool(model) or not is_transformer
        )
        self.rgb_teachers = [
            Teacher(self.detectors.detectors["rgb"], uses_augmentation=not is_transformer),
            *(
                Teacher(open_detector(name, settings), not name.startswith(HUB_PREFIX))
                for name in settings.teacher
            ),
        ]
        self._next_id = 1

    def observe(self, name: str, thermal: Frame, rgb: Frame | None, rig: Rig | None) -> Observation:
        """Run the teachers on a thermal frame and, if it is usable, on its paired RGB frame."""
        image = self.detectors.prepare_image(thermal, self._settings.stills)
        input_side = self.detectors.get_input_side("thermal", thermal.size)
        has_rgb = bool(rig and rgb and measure_lighting(rgb, self._settings).usable)
        detections = detect_upright(
            lambda upright, _: self._thermal_teacher.detect_thermal(upright, input_side, has_rgb),
            image,
            thermal.size,
            rig.quarter_turns["thermal"] if rig else 0,
        )
        time_s = rig.get_reference_time_s(thermal) if rig else thermal.stamp_s
        observation = Observation(name, time_s, image, detections, rgb_time_s=time_s)
        if rig is None or rgb is None or not has_rgb:
            return observation
        return replace(
            observation,
            rgb_time_s=rgb.stamp_s,
            rgb_detections=self._detect_rgb(rgb, rgb.size, rig.quarter_turns["rgb"]),
            rgb_visibility=RgbVisibility.from_image(rgb.image, rgb.size, self._settings.rgb_input),
        )

    def observe_rgb(self, name: str, frame: Frame) -> Observation | None:
        """Run the RGB teachers for an RGB student. Return None if `frame` is unusable."""
        if not measure_lighting(frame, self._settings).usable:
            return None
        size = scale_size(frame.size, min(max(frame.size), self._settings.rgb_input))
        return Observation(
            name=name,
            time_s=frame.stamp_s,
            image=resize_image(frame.decode(size[0]), size),
            thermal_detections=Detections(),
            rgb_time_s=frame.stamp_s,
            rgb_detections=self._detect_rgb(frame, size, 0),
        )

    def label(self, burst: Sequence[Observation], rig: Rig | None) -> list[tuple[Array, Labels]]:
        """Return the upright image and the labels of each observation."""
        images = [observation.image for observation in burst]
        times_s = [observation.time_s for observation in burst]
        thermal_labels = self._refine_by_track(
            times_s, [observation.thermal_detections for observation in burst], "thermal", times_s
        )
        rgb_labels = self._refine_by_track(
            # A slow RGB camera pairs one frame with several, and tracking needs distinct times.
            [observation.rgb_time_s + 1e-4 * index for index, observation in enumerate(burst)],
            [observation.rgb_detections or Detections() for observation in burst],
            "rgb",
            times_s,
        )
        if self._settings.camera == "rgb":
            return [
                (image, suppress_duplicates(labels[labels.scores >= IGNORE_SCORE]))
                for image, labels in zip(images, rgb_labels, strict=True)
            ]
        background = None
        if len(images) >= BACKGROUND_FRAME_COUNT:
            background = np.median(images[:: len(images) // (BACKGROUND_FRAME_COUNT - 1)], axis=0)
        return [
            _label_thermal_image(observation, rgb, thermal, rig, background)
            for observation, rgb, thermal in zip(burst, rgb_labels, thermal_labels, strict=True)
        ]

    def _detect_rgb(self, frame: Frame, size: Size, quarter_turns: int) -> Detections:
        """Return the fused boxes of all RGB teachers, in the pixels of `size`."""
        input_side = self._settings.rgb_input

        def detect(image: Array, upright_size: Size) -> Detections:
            detections = fuse_boxes_weighted(
                [teacher.detect_rgb(image, input_side) for teacher in self.rgb_teachers]
            )
            scale = np.tile(np.divide(upright_size, get_image_size(image)), 2)
            return replace(detections, xyxy=detections.xyxy * scale)

        image = frame.decode(round(input_side / SLICE_FRACTION))
        return detect_upright(detect, image, size, quarter_turns)

    def _refine_by_track(
        self,
        times_s: list[float],
        frames: list[Detections],
        origin: str,
        target_times_s: list[float],
    ) -> list[Labels]:
        if self._settings.stills:
            return [Labels.from_detections(detections, origin) for detections in frames]
        labels = refine_labels_by_track(times_s, frames, origin, target_times_s, self._next_id)
        last_id = int(Labels.concatenate(*labels).ids.max(initial=0))
        self._next_id = max(self._next_id, last_id + 1)
        return labels


def _label_thermal_image(
    observation: Observation,
    rgb: Labels,
    thermal: Labels,
    rig: Rig | None,
    background: Array | None,
) -> tuple[Array, Labels]:
    image, mapped_rgb, is_visible = observation.image, Labels(), None
    if rig and observation.rgb_detections is not None and observation.rgb_visibility:
        mapped_rgb = replace(rgb, xyxy=rig.boxes_to_thermal(rgb.xyxy))
        is_visible = observation.rgb_visibility.get_visible_mask(rig.boxes_to_rgb(thermal.xyxy))
    labels = combine_labels(mapped_rgb, thermal, image, background, is_visible)
    quarter_turns = rig.quarter_turns["thermal"] if rig else 0
    xyxy = rotate_boxes(labels.xyxy, get_image_size(image), quarter_turns)
    return rotate_image(image, quarter_turns), replace(labels, xyxy=xyxy)
