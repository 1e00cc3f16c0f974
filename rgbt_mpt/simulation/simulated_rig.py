"""Two simulated pinhole cameras in a room with walking people, and the ground truth."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame, Size, get_image_size
from rgbt_mpt.geometry import boxes
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import ThermalSettings
from rgbt_mpt.simulation.textures import (
    AMBIENT_C,
    Texture,
    create_panel_texture,
    create_person_texture,
)
from rgbt_mpt.sources.base import Entry, Source

START_NS = 1_700_000_000 * 10**9
FIELD_OF_VIEW_DEG = {"rgb": 62.0, "thermal": 57.0}
THERMAL_ROTATION_VECTOR = (0.012, -0.02, 0.025)
OVERSAMPLING = {"rgb": 1, "thermal": 2}
WALL_DISTANCE_M = 9.0
ROOM_HALF_WIDTH_M = 14.0
MEAN_PERSON_HEIGHT_M = 1.77
TURN_PERIOD_S = 12.0


@dataclass(frozen=True)
class Scene:
    seconds: float = 20.0
    seed: int = 0
    """Selects the trajectories and the noise; the room is fixed."""
    people: int = 4
    ranges_m: tuple[float, float] = (3.2, 7.5)
    dark_s: tuple[float, float] = (np.inf, np.inf)
    """The interval in which the lights are off."""
    shutter_s: tuple[float, float] = (np.inf, np.inf)
    """The interval in which the thermal image is frozen, as in a flat-field correction."""
    turn_rad: float = 0.0
    """The amplitude of the robot's yaw, with a period of TURN_PERIOD_S."""
    furniture: bool = True
    camera_height_m: float = 1.0
    baseline_m: float = 0.0
    thermal_delay_s: float = 0.12
    rgb_size: Size = (640, 480)
    thermal_size: Size = (160, 120)
    rgb_hz: float = 30.0
    thermal_hz: float = 8.7
    distinct_clothing: bool = False
    """Gives each person their own garment temperatures and coat length."""
    thermal_contrast: float = 1.0
    """Scales the difference between the clothing and the ambient temperature."""
    reflectivity: float = 0.0
    """The thermal reflectivity of the floor and the wall. RGB shows no reflections."""


DIFFICULT_SCENE = Scene(distinct_clothing=True, thermal_contrast=0.25, reflectivity=0.4)
"""Insulating clothes and polished surfaces: a COCO detector misses most people in thermal."""


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """One person in each row. Boxes are not clipped to the image."""

    xyxy: Array
    visible: Array
    """The fraction of each box that is not occluded."""
    positions_m: Array
    """N x 2: to the right of the RGB camera, and in front of it."""


@dataclass(frozen=True, eq=False)
class _Billboard:
    """A vertical textured rectangle that stands on the floor."""

    texture: Texture
    x_m: float
    z_m: float
    aspect_scale: float = 1.0
    """Scales the width. A negative value mirrors the texture."""

    @property
    def corners(self) -> Array:
        x, y = self.aspect_scale * self.texture.width_m / 2, self.texture.height_m
        return np.array([[-x, -y, 0], [x, -y, 0], [x, 0, 0], [-x, 0, 0]]) + (self.x_m, 0, self.z_m)


class SimulatedRig(Source):
    """World axes are x right, y down and z forward. Thermal pixels are centikelvin."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._rates_hz: dict[Camera, float] = {"rgb": scene.rgb_hz, "thermal": scene.thermal_hz}
        counts = {camera: int(scene.seconds * self._rates_hz[camera]) for camera in CAMERAS}
        super().__init__(Path("simulated"), counts, ThermalSettings())
        self.sizes = {"rgb": scene.rgb_size, "thermal": scene.thermal_size}
        self._walk_parameters = np.random.default_rng(scene.seed).uniform(0, 1, (scene.people, 4))
        self._get_background = lru_cache(maxsize=2)(self._render_background)
        self._wall = create_panel_texture(2 * ROOM_HALF_WIDTH_M, 8, 170, 170, seed=1)
        self._floor = create_panel_texture(
            2 * ROOM_HALF_WIDTH_M, WALL_DISTANCE_M - 0.3, 120, 50, seed=2
        )
        self._furniture = [
            _Billboard(create_panel_texture(1.0, 0.7, 95, 1, seed=3), -1.5, 6.4),
            _Billboard(create_panel_texture(0.45, 1.9, 140, 2, seed=4), 1.3, 5.2),
        ] * scene.furniture

    def get_camera_model(self, camera: Camera) -> CameraModel:
        return CameraModel.from_field_of_view(FIELD_OF_VIEW_DEG[camera], self.sizes[camera])

    @cached_property
    def rig(self) -> Rig:
        """The true rig."""
        homography = self._get_projection("thermal") @ np.linalg.inv(self._get_projection("rgb"))
        focal_ratio = self.get_camera_model("thermal").fx / self.get_camera_model("rgb").fx
        return Rig.aligned(self.sizes["rgb"], self.sizes["thermal"]).with_overrides(
            rgb_to_thermal=homography / homography[2, 2],
            thermal_delay=self.scene.thermal_delay_s,
            parallax=(-self.scene.baseline_m * focal_ratio / MEAN_PERSON_HEIGHT_M, 0.0),
        )

    def get_yaw_rad(self, time_s: float) -> float:
        """Return the robot's yaw, positive to the right."""
        return float(self.scene.turn_rad * np.sin(2 * np.pi * time_s / TURN_PERIOD_S))

    def get_ground_truth(self, time_s: float, camera: Camera = "rgb") -> GroundTruth:
        people, yaw_rad = self._get_people(time_s), self.get_yaw_rad(time_s)
        billboards = people + self._furniture
        corners = np.array([self._project_points(camera, yaw_rad, b.corners) for b in billboards])
        xyxy = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        depths_m = np.array([billboard.z_m for billboard in billboards])
        occluded = (boxes.compute_ioa(xyxy, xyxy) * (depths_m < depths_m[:, None])).sum(axis=1)
        positions_m = np.array([[p.x_m, 0, p.z_m] for p in people]).reshape(-1, 3)
        return GroundTruth(
            xyxy=xyxy[: len(people)],
            visible=np.clip(1 - occluded[: len(people)], 0, 1),
            positions_m=(positions_m @ _get_yaw_rotation(yaw_rad).T)[:, ::2],
        )

    def render_image(self, camera: Camera, time_s: float) -> Array:
        scene = self.scene
        if camera == "thermal" and scene.shutter_s[0] <= time_s < scene.shutter_s[1]:
            time_s = scene.shutter_s[0]
        yaw_rad, people = self.get_yaw_rad(time_s), self._get_people(time_s)
        canvas = self._get_background(camera, yaw_rad).copy()
        if camera == "thermal" and scene.reflectivity:
            canvas += scene.reflectivity * self._render_reflections(people, yaw_rad)
        for billboard in sorted(people + self._furniture, key=lambda billboard: -billboard.z_m):
            self._draw_texture(canvas, camera, yaw_rad, billboard.texture, billboard.corners)
        random = np.random.default_rng([scene.seed, round(abs(time_s) * 1e4)])
        if camera == "thermal":
            celsius = cv2.resize(canvas, self.sizes[camera], interpolation=cv2.INTER_AREA)
            celsius = cv2.GaussianBlur(celsius, (0, 0), 0.6) + random.normal(0, 0.07, celsius.shape)
            return ((celsius + 273.15) * 100).astype(np.uint16)
        gain = 0.005 if scene.dark_s[0] <= time_s < scene.dark_s[1] else 1.0
        start = random.integers(1 << 16)
        noise = self._rgb_noise[start : start + canvas.size].reshape(canvas.shape)
        return cv2.addWeighted(canvas, gain, noise, 1, -2)

    def create_frame(self, camera: Camera, sequence_number: int) -> Frame:
        """Return a frame that is rendered when it is first decoded. Numbers start at 1."""
        time_s = (sequence_number - 1) / self._rates_hz[camera]
        delay_s = self.scene.thermal_delay_s * (camera == "thermal")
        stamp_ns = START_NS + round((time_s + delay_s) * 1e9)
        render = lru_cache(maxsize=1)(partial(self.render_image, camera, time_s))
        return Frame(
            camera, stamp_ns, self.sizes[camera], lambda _: render(), sequence_number, camera
        )

    def _iterate_entries(self, cameras: Collection[Camera]) -> Iterator[Entry]:
        def iterate_times(camera: Camera) -> Iterator[tuple[float, Camera]]:
            return (
                (index / self._rates_hz[camera], camera) for index in range(self.counts[camera])
            )

        for _, camera in heapq.merge(*map(iterate_times, cameras)):
            yield camera, partial(self.create_frame, camera)

    @cached_property
    def _rgb_noise(self) -> Array:
        sample_count = np.prod(self.sizes["rgb"]) * 3 + (1 << 16)
        return np.random.default_rng(0).integers(0, 5, sample_count, np.uint8)

    def _get_people(self, time_s: float) -> list[_Billboard]:
        scene, people = self.scene, []
        near_m, far_m = scene.ranges_m
        for index, (x_phase, z_phase, speed, gait_phase) in enumerate(self._walk_parameters):
            depth_fraction = (
                index + 0.5 + 0.5 * np.sin(0.35 * time_s + 7 * z_phase)
            ) / scene.people
            z_m = near_m + depth_fraction * (far_m - near_m)
            angle = (0.3 + 0.25 * speed) * time_s + 2 * np.pi * x_phase
            x_m = max(0.48 * z_m - 0.4, 0.1 * z_m) * np.sin(angle)
            gait_scale = 1 + 0.06 * np.sin(9 * time_s + 7 * gait_phase)
            texture = create_person_texture(index, scene.distinct_clothing, scene.thermal_contrast)
            people.append(
                _Billboard(texture, x_m, z_m, gait_scale * (1 if np.cos(angle) > 0 else -1))
            )
        return people

    def _get_projection(self, camera: Camera) -> Array:
        rotation = cv2.Rodrigues(np.array(THERMAL_ROTATION_VECTOR) * (camera == "thermal"))[0]
        return self.get_camera_model(camera).matrix @ rotation

    def _project_points(self, camera: Camera, yaw_rad: float, points_m: Array) -> Array:
        in_camera = (points_m + (0, self.scene.camera_height_m, 0)) @ _get_yaw_rotation(yaw_rad).T
        in_camera[:, 0] -= self.scene.baseline_m * (camera == "thermal")
        pixels = in_camera @ self._get_projection(camera).T
        return pixels[:, :2] / pixels[:, 2:]

    def _render_background(self, camera: Camera, yaw_rad: float) -> Array:
        width, height = np.multiply(self.sizes[camera], OVERSAMPLING[camera])
        canvas = np.full((height, width), AMBIENT_C, np.float32)
        if camera == "rgb":
            canvas = np.full((height, width, 3), 120, np.uint8)
        x, z = ROOM_HALF_WIDTH_M, WALL_DISTANCE_M
        floor_corners = np.array([[-x, 0, z], [x, 0, z], [x, 0, 0.3], [-x, 0, 0.3]])
        wall_corners = _Billboard(self._wall, 0, z).corners
        for texture, corners in ((self._floor, floor_corners), (self._wall, wall_corners)):
            self._draw_texture(canvas, camera, yaw_rad, texture, corners, fills_canvas=True)
        return canvas

    def _render_reflections(self, people: list[_Billboard], yaw_rad: float) -> Array:
        """Return the mirror images of `people` in wall and floor, in kelvin above ambient."""
        canvas = np.full_like(self._get_background("thermal", yaw_rad), AMBIENT_C)
        for person in people:
            in_wall = replace(person, z_m=2 * WALL_DISTANCE_M - person.z_m).corners
            for corners in (in_wall, person.corners * (1, -1, 1)):
                self._draw_texture(canvas, "thermal", yaw_rad, person.texture, corners)
        return canvas - AMBIENT_C

    def _draw_texture(
        self,
        canvas: Array,
        camera: Camera,
        yaw_rad: float,
        texture: Texture,
        corners_m: Array,
        fills_canvas: bool = False,
    ) -> None:
        outline = self._project_points(camera, yaw_rad, corners_m) * OVERSAMPLING[camera]
        bounds = boxes.get_image_bounds(get_image_size(canvas))
        if not fills_canvas:
            extent = np.concatenate([outline.min(axis=0), outline.max(axis=0) + 2])
            bounds = boxes.clip_boxes(extent, bounds)
        left, top, right, bottom = bounds.astype(int)
        if right <= left or bottom <= top:
            return
        width, height = get_image_size(texture.opacity)
        source = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
        target = (outline - (left, top)).astype(np.float32)
        homography = cv2.getPerspectiveTransform(source - 0.5, target - 0.5)
        size = (right - left, bottom - top)
        opacity = cv2.warpPerspective(texture.opacity, homography, size)
        image = cv2.warpPerspective(
            texture.images[camera], homography, size, borderMode=cv2.BORDER_REPLICATE
        )
        region = canvas[top:bottom, left:right]
        region[:] = cv2.blendLinear(image, region, opacity, 1 - opacity)


def _get_yaw_rotation(yaw_rad: float) -> Array:
    return cv2.Rodrigues(np.array([0, -yaw_rad, 0.0]))[0]
