"""Robust homography fitting with model selection."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from scipy.optimize import least_squares

from rgbt_mpt.frames import Array, Size
from rgbt_mpt.geometry.columns import Columns
from rgbt_mpt.geometry.homography import transform_points

PRIOR_DEVIATIONS = np.array([0.03, 0.02, 0.02, 0.02])
"""Of the aspect scale, the shear and the two perspective terms, for nearly parallel cameras."""
COST_PER_PARAMETER = 3.0
INLIER_DEVIATIONS = 2.5
LOSS_SCALE = 1.5
MIN_MATCH_COUNT = 12
FOLD_COUNT = 3
REFERENCE_SIDE_PX = 160
"""Pixel limits are given for a thermal image with this longer side, and scale with the image."""


class TransformModel(IntEnum):
    """The value is the number of parameters."""

    TRANSLATION = 2
    SIMILARITY = 4
    AFFINE = 6
    PERSPECTIVE = 8


@dataclass(frozen=True, eq=False)
class Matches(Columns):
    """Point correspondences between the two images."""

    rgb: Array = field(default_factory=lambda: np.zeros((0, 2)))
    thermal: Array = field(default_factory=lambda: np.zeros((0, 2)))
    whitening: Array = field(default_factory=lambda: np.zeros((0, 2, 2)))
    """N x 2 x 2, from pixel errors to standard deviations. An edge constrains one direction."""
    groups: Array = field(default_factory=lambda: np.zeros(0, int))
    """Matches of one time segment or image region have correlated errors, and share a group."""

    def compute_errors(self, homography: Array) -> Array:
        """Return the reprojection errors (N x 2) in thermal pixels."""
        return transform_points(homography, self.rgb) - self.thermal

    def compute_whitened_errors(self, homography: Array) -> Array:
        return np.einsum("nij,nj->ni", self.whitening, self.compute_errors(homography))

    def get_inlier_mask(self, homography: Array) -> Array:
        return np.linalg.norm(self.compute_whitened_errors(homography), axis=1) < INLIER_DEVIATIONS


@dataclass(frozen=True, eq=False)
class HomographyFit:
    homography: Array
    model: TransformModel
    cost: float
    parameters: Array
    covariance: Array


class HomographyFitter:
    """Fits a similarity transform after a small projective distortion with a zero-mean prior."""

    def __init__(self, rgb_size: Size, initial_homography: Array) -> None:
        width, height = rgb_size
        self._centering = np.array(
            [[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, max(rgb_size) / 2]]
        )
        if np.linalg.det(initial_homography) * initial_homography[2, 2] < 0:  # mirrored
            self._centering[0] *= -1
        centered = initial_homography @ np.linalg.inv(self._centering)
        (a, b, x), (c, d, y), _ = centered / centered[2, 2]
        self._initial_parameters = np.array([x, y, (a + d) / 2, (c - b) / 2, 0, 0, 0, 0])

    def fit(self, matches: Matches, model: TransformModel) -> HomographyFit:
        def compute_residuals(parameters: Array) -> Array:
            errors = matches.compute_whitened_errors(self._build_homography(parameters))
            distortion = parameters[TransformModel.SIMILARITY :]
            return np.concatenate(
                [errors.ravel(), distortion / PRIOR_DEVIATIONS[: len(distortion)]]
            )

        # The convex loss finds the basin, and the Cauchy loss then rejects the outliers.
        parameters = self._initial_parameters[:model]
        for loss in ("soft_l1", "cauchy"):
            result = least_squares(
                compute_residuals,
                parameters,
                loss=loss,
                f_scale=LOSS_SCALE,
                x_scale="jac",
                max_nfev=30,
            )
            parameters = result.x
        # SciPy's Jacobian is scaled by the loss, which would overestimate the covariance.
        step = 1e-5
        perturbed = np.array([compute_residuals(p) for p in parameters + step * np.eye(model)])
        jacobian = (perturbed - result.fun).T / step
        weights = 1 / (1 + (result.fun / LOSS_SCALE) ** 2)
        information = jacobian.T @ (jacobian * weights[:, None]) + 1e-6 * np.eye(model)
        return HomographyFit(
            homography=self._build_homography(parameters),
            model=model,
            cost=float(result.cost),
            parameters=parameters,
            covariance=np.linalg.pinv(information),
        )

    def select_model(self, matches: Matches) -> HomographyFit:
        """Fit a similarity, an affine and a perspective model, and penalize their parameters."""
        fits = [self.fit(matches, m) for m in TransformModel if m >= TransformModel.SIMILARITY]
        return min(fits, key=lambda fit: fit.cost + COST_PER_PARAMETER * fit.model)

    def estimate_uncertainty(
        self, matches: Matches, fit: HomographyFit, rgb_points: Array
    ) -> Array:
        """Return the expected error of `fit` at `rgb_points` (N x 2), in thermal pixels."""
        full_fit = self.fit(matches, TransformModel.PERSPECTIVE)
        samples = np.random.default_rng(0).multivariate_normal(
            full_fit.parameters, full_fit.covariance, 60, check_valid="ignore"
        )
        sampled = np.array(
            [transform_points(self._build_homography(s), rgb_points) for s in samples]
        )
        errors = sampled - transform_points(fit.homography, rgb_points)
        return np.linalg.norm(errors, axis=2).mean(axis=0)

    def cross_validate(self, matches: Matches, model: TransformModel) -> Array:
        """Return each match's error in thermal pixels, under a fit without its group."""
        errors_px = np.zeros(len(matches))
        for fold in range(FOLD_COUNT):
            is_held_out = matches.groups % FOLD_COUNT == fold
            if is_held_out.any():
                has_enough = np.count_nonzero(~is_held_out) >= MIN_MATCH_COUNT
                fit = self.fit(matches[~is_held_out] if has_enough else matches, model)
                errors = matches[is_held_out].compute_errors(fit.homography)
                errors_px[is_held_out] = np.linalg.norm(errors, axis=1)
        return errors_px

    def _build_homography(self, parameters: Array) -> Array:
        x, y, cosine, sine, aspect_scale, shear, tilt_x, tilt_y = np.concatenate(
            [parameters, self._initial_parameters[len(parameters) :]]
        )
        similarity = np.array([[cosine, -sine, x], [sine, cosine, y], [0, 0, 1]])
        distortion = np.array(
            [[1 + aspect_scale, shear, 0], [shear, 1 - aspect_scale, 0], [tilt_x, tilt_y, 1]]
        )
        return similarity @ distortion @ self._centering


def create_point_grid(size: Size) -> Array:
    """Return 100 evenly spaced points (100 x 2) in an image of `size`."""
    return np.mgrid[0.05:1:0.1, 0.05:1:0.1].reshape(2, -1).T * size
