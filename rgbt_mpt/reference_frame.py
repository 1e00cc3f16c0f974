"""The pixel coordinates and the clock in which tracks are kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from rgbt_mpt.frames import Array, Camera, Frame, Size
from rgbt_mpt.geometry.boxes import Detections, get_image_bounds
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.rig.selection import RigSelection


@dataclass(frozen=True)
class ReferenceChange:
    """The steps that carry existing tracks into a changed reference frame."""

    box_mappings: tuple[Callable[[Array], Array], ...] = ()
    clock_shift_s: float = 0.0


class ReferenceFrame:
    """With a rig, the RGB camera's pixels and clock; without one, those of the active camera."""

    def __init__(self, rigs: RigSelection, sizes: Mapping[Camera, Size] | None = None) -> None:
        self._rigs = rigs
        self.sizes = dict(sizes or {})
        self.rig = rigs.select_for_recording(sizes) if sizes else None
        self.camera: Camera | None = None
        """The camera whose pixels the tracks are in; None before the first update."""
        self._source: Camera | None = None

    def activate_camera(self, source: Camera) -> bool:
        """Record that `source` updates the tracks. Return False if existing tracks are invalid."""
        previous, self._source = self.camera, source
        self.camera = "rgb" if self.rig else source
        return self.camera == previous

    def set_size(self, camera: Camera, size: Size) -> ReferenceChange:
        mappings: tuple[Callable[[Array], Array], ...] = ()
        if camera == self.camera and camera in self.sizes:
            scale = get_image_bounds(size)[[2, 3, 2, 3]] / (self.sizes[camera] * 2)
            mappings = (lambda xyxy: xyxy * scale,)
        self.sizes[camera] = size
        change = self._select_rig()
        return replace(change, box_mappings=mappings + change.box_mappings)

    def set_calibrated_rig(self, rig: Rig) -> ReferenceChange:
        self._rigs = self._rigs.with_calibrated_rig(rig)
        return self._select_rig()

    def set_model_rig(self, rig: Rig | None) -> ReferenceChange:
        """Offer a model's rig, which does not replace a rig that is in use."""
        self._rigs = self._rigs.with_model_rig(rig)
        return ReferenceChange() if self.rig else self._select_rig()

    def get_time_s(self, frame: Frame) -> float:
        """Return the stamp of `frame` on the reference clock."""
        return self.rig.get_reference_time_s(frame) if self.rig else frame.stamp_s

    def get_camera(self, source: Camera) -> Camera:
        """Return the camera whose pixels a result for a frame of `source` is in."""
        return "rgb" if self.rig else self.camera or source

    def get_size(self, source: Camera) -> Size:
        return self.rig.rgb_size if self.rig else self.sizes.get(self.get_camera(source), (0, 0))

    def get_bounds(self, camera: Camera) -> Array:
        """Return the region that `camera` observes, as xyxy."""
        if self.rig:
            return self.rig.get_camera_bounds(camera)
        return get_image_bounds(self.sizes.get(camera, (0, 0)))

    def get_quarter_turns(self, camera: Camera) -> int:
        return self.rig.quarter_turns[camera] if self.rig else 0

    @property
    def shared_bounds(self) -> Array | None:
        return self.rig.shared_bounds if self.rig else None

    def map_detections(self, camera: Camera, detections: Detections) -> Detections:
        """Map `detections` from the pixels of `camera` to the reference frame."""
        if self.rig and camera == "thermal":
            return replace(detections, xyxy=self.rig.boxes_to_rgb(detections.xyxy))
        return detections

    def map_boxes_to_camera(self, camera: Camera, xyxy: Array) -> Array:
        return self.rig.boxes_to_thermal(xyxy) if self.rig and camera == "thermal" else xyxy

    def map_motion(self, camera: Camera, motion: Array) -> Array:
        """Map a 3x3 image motion from the pixels of `camera` to the reference frame."""
        if self.rig and camera == "thermal":
            return self.rig.inverse @ motion @ self.rig.homography
        return motion

    def _select_rig(self) -> ReferenceChange:
        old, new = self.rig, self._rigs.select_for_sizes(self.sizes)
        self.rig = new
        # Only tracks from thermal detections depend on the rig, and a resized rig maps alike.
        if old == new or self._source != "thermal" or (old and new and old.sizes != new.sizes):
            return ReferenceChange()
        self.camera = "rgb" if new else "thermal"
        mappings = ([old.boxes_to_thermal] if old else []) + ([new.boxes_to_rgb] if new else [])
        clock_shift_s = (old.thermal_delay if old else 0) - (new.thermal_delay if new else 0)
        return ReferenceChange(tuple(mappings), clock_shift_s)
