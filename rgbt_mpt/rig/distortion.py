"""Lens distortion in normalized image coordinates (x/z, y/z), invertible over the whole plane.

A distortion polynomial is monotonic only up to some radius. Beyond it the model is continued
linearly, so that `undistort` inverts `distort` for every point.
"""

from __future__ import annotations

import cv2
import numpy as np

from rgbt_mpt.frames import Array

MAX_RAY_ANGLE_DEG = 85
MIN_RADIAL_SLOPE = 0.25
"""Distorted radius per radian of ray angle. Below it the polynomial is about to fold back."""
MAX_NEWTON_ITERATIONS = 12
TOLERANCE = 1e-6
_DERIVATIVE_STEP = 1e-6


class LensDistortion:
    """OpenCV's pinhole model (4, 5, 8, 12 or 14 `coefficients`) or its fisheye model (4)."""

    def __init__(self, coefficients: tuple[float, ...], is_fisheye: bool) -> None:
        self._coefficients, self._is_fisheye = np.array(coefficients), is_fisheye
        angles_rad = np.radians(np.arange(0, MAX_RAY_ANGLE_DEG, 0.25))
        axis_points = np.tan(angles_rad)[:, None] * (1, 0)
        # The difference of opposite points cancels the tangential terms.
        distorted_radii = (self._project(axis_points) - self._project(-axis_points))[:, 0] / 2
        is_monotonic = np.diff(distorted_radii) > MIN_RADIAL_SLOPE * angles_rad[1]
        sample_count = max(2, 1 + int(np.logical_and.accumulate(is_monotonic).sum()))
        self._radii = axis_points[:sample_count, 0]
        self._distorted_radii = distorted_radii[:sample_count]

    def distort(self, points: Array) -> Array:
        """Apply the distortion to `points` (N x 2)."""
        excess = np.maximum(np.hypot(*points.T) / self._radii[-1], 1)[:, None]
        return self._project(points / excess) * excess

    def undistort(self, distorted: Array) -> Array:
        """Invert `distort` by Newton's method; `cv2.undistortPoints` diverges for wide lenses."""
        radii = np.clip(np.hypot(*distorted.T), 1e-12, self._distorted_radii[-1])
        gains = np.interp(radii, self._distorted_radii, self._radii) / radii
        points = distorted * gains[:, None]
        offsets = np.array([[0, 0], [1, 0], [0, 1]])[:, None] * _DERIVATIVE_STEP
        for _ in range(MAX_NEWTON_ITERATIONS):
            values = self.distort((points + offsets).reshape(-1, 2)).reshape(3, -1, 2)
            residuals = distorted - values[0]
            if not (np.abs(residuals) > TOLERANCE).any():
                break
            (du_dx, dv_dx), (du_dy, dv_dy) = (values[1:] - values[0]).transpose(0, 2, 1)
            du, dv = residuals.T
            steps = np.column_stack([dv_dy * du - du_dy * dv, du_dx * dv - dv_dx * du])
            determinants = np.maximum(du_dx * dv_dy - du_dy * dv_dx, 1e-18)
            points = points + steps * (_DERIVATIVE_STEP / determinants)[:, None]
        return points

    def _project(self, points: Array) -> Array:
        rays = np.column_stack([points, np.ones(len(points))])[:, None]
        project = cv2.fisheye.projectPoints if self._is_fisheye else cv2.projectPoints
        pixels = project(rays, np.zeros(3), np.zeros(3), np.eye(3), self._coefficients)[0]
        return pixels.reshape(-1, 2)
