"""Cross-spectral image alignment by edge orientation.

Intensities are unrelated between the cameras, but an edge has the same orientation in both,
whichever side is brighter. Images are therefore compared as gradient fields with doubled angles.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from scipy import fft

from rgbt_mpt.calibration.homography_fit import Matches
from rgbt_mpt.frames import Array, Size, get_image_size
from rgbt_mpt.geometry.homography import transform_points
from rgbt_mpt.geometry.rotation import get_rotation_matrix

PATCHES_PER_SIDE = 16
MIN_PEAK_CORRELATION = 0.22
MATCH_DEVIATION_PX = 0.45
SEARCH_SIDE_PX = 64
MAX_SEARCH_RESULTS = 60
FIELD_OF_VIEW_RATIOS = np.exp(np.arange(np.log(0.5), np.log(2.9), 0.06))
"""The width of the RGB field of view over that of the thermal one."""
ROLLS_RAD = np.radians(np.arange(-12, 13, 4))


def compute_edge_field(image: Array, valid_mask: Array | None = None) -> Array:
    """Return the squared gradient as complex numbers with magnitudes below 1."""
    smoothed = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.7)
    derivatives = cv2.merge([cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)])
    gradient = derivatives.view(np.complex64)[..., 0]
    power = gradient.real**2 + gradient.imag**2
    sample = power[::3, ::3] if valid_mask is None else power[::3, ::3][valid_mask[::3, ::3]]
    field = gradient * gradient / (power + (np.median(sample) if sample.size else 0) + 10)
    return field if valid_mask is None else field * valid_mask


def warp_image(image: Array, homography: Array, size: Size) -> tuple[Array, Array]:
    """Return `image` low-pass filtered and warped to `size`, and the mask of its valid pixels."""
    center = np.divide(get_image_size(image), 2)
    jacobian = np.diff(transform_points(homography, center + [[1, 0], [0, 0], [0, 1]]), axis=0)
    sigma_px = 0.5 / np.sqrt(abs(np.linalg.det(jacobian)) + 1e-6)
    half_pixel = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from pixel centers
    matrix = np.linalg.inv(half_pixel) @ homography @ half_pixel
    smoothed = cv2.GaussianBlur(image, (0, 0), min(sigma_px, 8))
    coverage = cv2.warpPerspective(np.ones_like(image, np.uint8), matrix, size, flags=0)
    warped = cv2.warpPerspective(smoothed, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    return warped, cv2.erode(coverage, np.ones((3, 3), np.uint8)) > 0


def match_patches(
    rgb_images: Sequence[Array], thermal_fields: Sequence[Array], homography: Array, radius_px: int
) -> tuple[Matches, float]:
    """Match each patch within `radius_px` of `homography`, summing over all frame pairs.

    Also return the edge agreement: the mean correlation at zero shift, minus that over all shifts.
    """
    height, width = thermal_fields[0].shape
    stride = max(width, height) // PATCHES_PER_SIDE
    rgb = np.array(
        [compute_edge_field(*warp_image(i, homography, (width, height))) for i in rgb_images]
    )
    thermal = np.array(thermal_fields)
    padded = np.pad(thermal, ((0, 0), (radius_px, radius_px), (radius_px, radius_px)))
    rgb_channels, thermal_channels = (
        np.ascontiguousarray(np.moveaxis(fields, 0, 2)).view(np.float32) for fields in (rgb, padded)
    )

    def average_patches(values: Array) -> Array:
        kernel_size = (2 * stride, 2 * stride)
        means = cv2.blur(values.astype(np.float32), kernel_size, borderType=cv2.BORDER_CONSTANT)
        return means[stride // 2 :: stride, stride // 2 :: stride].ravel()

    def correlate_at(y: int, x: int) -> Array:
        shifted = thermal_channels[y : y + height, x : x + width]
        return average_patches(np.einsum("yxf,yxf->yx", rgb_channels, shifted))

    side = 2 * radius_px + 1
    correlations = np.array([correlate_at(y, x) for y, x in product(range(side), repeat=2)]).T
    energies = [average_patches((np.abs(fields) ** 2).sum(axis=0)) for fields in (rgb, thermal)]
    correlations /= np.sqrt(energies[0] * energies[1] + (0.05 * len(rgb)) ** 2)[:, None]
    correlations = correlations.reshape(-1, side, side)
    agreement = float(
        (correlations[:, radius_px, radius_px] - correlations.mean(axis=(1, 2))).mean()
    )

    rows, columns = np.mgrid[stride // 2 : height : stride, stride // 2 : width : stride]
    centers = np.column_stack([columns.ravel(), rows.ravel()]).astype(float)
    shifts, whitening, valid_mask = _locate_peaks(correlations)
    matches = Matches(
        rgb=transform_points(np.linalg.inv(homography), centers),
        thermal=centers + shifts,
        whitening=whitening,
        groups=(centers // (4 * stride)).astype(int) @ (1, 5),
    )
    return matches[valid_mask], agreement


def _locate_peaks(correlations: Array) -> tuple[Array, Array, Array]:
    """Return each patch's subpixel shift (N x 2), its whitening matrix, and a validity mask."""
    patch_count, side, _ = correlations.shape
    offsets = np.arange(side) - side // 2
    center_prior = 1 - 0.15 * (offsets**2 + offsets[:, None] ** 2) / (side // 2) ** 2
    interior = (correlations * center_prior)[:, 1:-1, 1:-1].reshape(patch_count, -1)
    y, x = np.add(np.divmod(interior.argmax(axis=1), side - 2), 1)
    neighborhood = np.arange(-1, 2)
    window = correlations[
        np.arange(patch_count), y + neighborhood[:, None, None], x + neighborhood[:, None]
    ]  # 3 x 3 x N
    peak = window[1, 1]
    gradient = np.column_stack([window[1, 2] - window[1, 0], window[2, 1] - window[0, 1]]) / 2
    curvature_xx = 2 * peak - window[1, 2] - window[1, 0]
    curvature_yy = 2 * peak - window[2, 1] - window[0, 1]
    curvature_xy = (window[2, 0] + window[0, 2] - window[2, 2] - window[0, 0]) / 4
    hessians = np.array([[curvature_xx, curvature_xy], [curvature_xy, curvature_yy]])
    curvatures, axes = np.linalg.eigh(hessians.transpose(2, 0, 1))
    steps = np.einsum("nji,nj->ni", axes, gradient) / np.maximum(curvatures, 1e-6)
    is_constrained = (curvatures > np.maximum(0.25 * curvatures[:, 1:], 0.02)) & (np.abs(steps) < 1)
    shifts = np.column_stack([offsets[x], offsets[y]])
    shifts = shifts + np.einsum("nij,nj->ni", axes, steps * is_constrained)
    precisions = is_constrained * np.sqrt(np.clip(curvatures / 0.25, 0, 1)) / MATCH_DEVIATION_PX
    whitening = precisions[:, :, None] * axes.transpose(0, 2, 1)
    return shifts, whitening, (peak > MIN_PEAK_CORRELATION) & is_constrained[:, 1]


def search_global_alignment(rgb: Array, thermal: Array) -> list[Array]:
    """Return homographies by descending correlation, over scale, roll, quarter turns and mirror."""
    orientations = _list_orientations(thermal)
    rgb_size, scored = np.array(get_image_size(rgb)), []
    for ratio in FIELD_OF_VIEW_RATIOS:
        scale = ratio * SEARCH_SIDE_PX / max(rgb_size)
        width, height = (rgb_size * scale + 0.2 * ratio * SEARCH_SIDE_PX).astype(int).tolist()
        shape = [
            fft.next_fast_len(max(n, SEARCH_SIDE_PX) + SEARCH_SIDE_PX // 2) for n in (height, width)
        ]
        thermal_spectra = [np.conj(fft.fft2(field, shape)) for _, field in orientations]
        for roll in ROLLS_RAD:
            cosine, sine = scale * np.cos(roll), scale * np.sin(roll)
            similarity = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
            similarity[:2, 2] = ((width, height) - similarity[:2, :2] @ rgb_size) / 2
            image, valid_mask = warp_image(rgb, similarity, (width, height))
            field = _apply_high_pass(compute_edge_field(image, valid_mask)) * valid_mask
            rgb_spectrum = fft.fft2(field, shape)
            for (matrix, _), thermal_spectrum in zip(orientations, thermal_spectra, strict=True):
                scores = fft.ifft2(rgb_spectrum * thermal_spectrum).real
                peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
                y, x = np.where(peak > np.subtract(shape, SEARCH_SIDE_PX * 0.6), peak - shape, peak)
                homography = (
                    np.linalg.inv(matrix) @ [[1, 0, -x], [0, 1, -y], [0, 0, 1]] @ similarity
                )
                scored.append((scores.max() / min(ratio, 1.0), homography))
    scored.sort(key=lambda entry: -entry[0])
    return [homography for _, homography in scored[:MAX_SEARCH_RESULTS]]


def _list_orientations(image: Array) -> list[tuple[Array, Array]]:
    """Return (matrix, edge field) for the downscaled `image` in each rotation and reflection."""
    scale = SEARCH_SIDE_PX / max(get_image_size(image))
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    size = get_image_size(small)
    scaling = np.diag([*np.divide(size, get_image_size(image)), 1])
    reflection = np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]])
    return [
        (
            get_rotation_matrix(size, quarter_turns) @ matrix,
            _apply_high_pass(compute_edge_field(np.rot90(pixels, quarter_turns))),
        )
        for matrix, pixels in ((scaling, small), (reflection @ scaling, small[:, ::-1]))
        for quarter_turns in range(4)
    ]


def _apply_high_pass(field: Array) -> Array:
    """Remove the local mean; two rooms full of horizontal edges would otherwise match anywhere."""
    channels = np.ascontiguousarray(field, np.complex64)[..., None].view(np.float32)
    return (channels - cv2.GaussianBlur(channels, (0, 0), 3)).view(np.complex64)[..., 0]
