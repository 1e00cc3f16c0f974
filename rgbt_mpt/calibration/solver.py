"""Estimation and validation of a rig from one window of frames."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rgbt_mpt.calibration.box_correspondences import BoxCorrespondences, Hypothesis
from rgbt_mpt.calibration.delay import DelayEstimate, DelayEstimator
from rgbt_mpt.calibration.edge_alignment import (
    compute_edge_field,
    match_patches,
    search_global_alignment,
)
from rgbt_mpt.calibration.frame_buffer import CalibrationBuffer
from rgbt_mpt.calibration.homography_fit import (
    MIN_MATCH_COUNT,
    REFERENCE_SIDE_PX,
    HomographyFit,
    HomographyFitter,
    Matches,
    TransformModel,
    create_point_grid,
)
from rgbt_mpt.calibration.parallax import estimate_parallax
from rgbt_mpt.calibration.sequences import (
    LOW_RATE_PERIOD_S,
    select_common_times,
    spread_indices,
)
from rgbt_mpt.errors import RefusedError, TooDarkError
from rgbt_mpt.frames import Array
from rgbt_mpt.geometry.homography import transform_points
from rgbt_mpt.rig.rig import Rig

MIN_DURATION_S = 2.0
HYPOTHESIS_COUNT = 4
MIN_SIGNIFICANCE = 4.0
MAX_DELAY_ERROR_S = 0.03
MAX_DELAY_ERROR_PERIODS = 0.1
MIN_EDGE_AGREEMENT = 0.045
MIN_EXPLAINED_FRACTION = 0.7
MAX_UNCERTAINTY_PX = 0.8

Schedule = list[tuple[TransformModel, int]]
"""The model and the patch search radius in pixels, for each iteration."""
COARSE_SCHEDULE: Schedule = [
    (TransformModel.SIMILARITY, 5),
    (TransformModel.AFFINE, 3),
    (TransformModel.PERSPECTIVE, 3),
]
FINE_SCHEDULE: Schedule = [(TransformModel.PERSPECTIVE, 4), (TransformModel.PERSPECTIVE, 2)]


@dataclass(frozen=True, eq=False)
class _Candidate:
    hypothesis: Hypothesis
    matches: Matches
    """Those from boxes have negative groups."""
    edge_agreement: float = 0.0
    explained_fraction: float = 0.0

    @property
    def evidence(self) -> tuple[float, float]:
        """Of edges and of boxes, relative to their thresholds."""
        return (
            self.edge_agreement / MIN_EDGE_AGREEMENT,
            self.explained_fraction / MIN_EXPLAINED_FRACTION,
        )


def solve_rig(
    buffer: CalibrationBuffer, initial_rig: Rig | None = None, delay_s: float | None = None
) -> Rig:
    """Return a validated rig, or raise RefusedError with what to record instead.

    `initial_rig` is one more hypothesis. A known `delay_s` is not estimated, and needs no people.
    """
    if buffer.duration_s < MIN_DURATION_S:
        advice = "record 20 seconds of people walking in the light"
        if buffer.dark_frame_count:
            raise TooDarkError(f"{buffer.dark_frame_count} RGB frames are too dark; {advice}")
        raise RefusedError(
            f"the recording is too short: {buffer.duration_s:.1f} s, below the minimum of "
            f"{MIN_DURATION_S:.0f} s; {advice}"
        )
    if delay_s is None and not buffer.has_people:
        raise RefusedError("no person was detected; walk across the field of view of both cameras")
    return _Solver(buffer).solve(initial_rig, delay_s)


class _Solver:
    """Homographies are between the working coordinates of the two `CameraSequence`s."""

    def __init__(self, buffer: CalibrationBuffer) -> None:
        self._buffer = buffer
        self._rgb, self._thermal = buffer.sequences["rgb"], buffer.sequences["thermal"]
        self._correspondences = BoxCorrespondences(self._rgb.boxes, self._thermal.boxes)
        self._delay_estimator = DelayEstimator(
            self._rgb.images, self._thermal.images, self._correspondences, buffer.clock_offset_s
        )
        self._px_scale = max(self._thermal.images.size) / REFERENCE_SIDE_PX

    def solve(self, initial_rig: Rig | None, known_delay_s: float | None) -> Rig:
        hypotheses = self._generate_hypotheses(initial_rig, known_delay_s)
        candidates = [self._refine(h, COARSE_SCHEDULE, frame_count=5) for h in hypotheses]
        best = max(candidates, key=lambda candidate: sum(candidate.evidence))
        delay = DelayEstimate(best.hypothesis.delay_s, 0.0, np.inf)
        for _ in range(2):
            if known_delay_s is None:
                delay = self._delay_estimator.estimate_delay(best.hypothesis)
            hypothesis = replace(best.hypothesis, delay_s=delay.delay_s)
            best = self._refine(hypothesis, FINE_SCHEDULE, frame_count=24)
        self._validate_evidence(best, delay)
        return self._create_rig(best)

    def _generate_hypotheses(
        self, initial_rig: Rig | None, delay_s: float | None
    ) -> list[Hypothesis]:
        delays_s = self._delay_estimator.list_candidate_delays() if delay_s is None else [delay_s]
        hypotheses = self._select_distinct(self._correspondences.search_hypotheses(delays_s))
        if hypotheses:
            delay_s = hypotheses[0].delay_s
        elif delay_s is None:
            delay_s = min(
                delays_s, key=lambda candidate_s: abs(candidate_s - self._buffer.clock_offset_s)
            )
        # A median image suppresses people and noise, but needs a camera that moves little.
        is_video = self._delay_estimator.period_s <= LOW_RATE_PERIOD_S
        rgb, thermal = (
            np.median(images, axis=0).astype(np.float32)
            for images in self._sample_image_pairs(delay_s, 15 if is_video else 1)
        )
        hypotheses += self._select_distinct(
            Hypothesis(homography, delay_s) for homography in search_global_alignment(rgb, thermal)
        )
        if initial_rig:
            to_rgb = np.linalg.inv(self._rgb.from_camera)
            hypotheses.append(
                Hypothesis(self._thermal.from_camera @ initial_rig.homography @ to_rgb, delay_s)
            )
        return hypotheses

    def _select_distinct(self, hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
        """Return the first HYPOTHESIS_COUNT of `hypotheses` whose homographies differ."""
        test_points = np.array([[0.2, 0.2], [0.8, 0.2], [0.5, 0.8]]) * self._rgb.images.size
        min_distance_px = 0.04 * max(self._thermal.images.size)
        selected: list[tuple[Array, Hypothesis]] = []
        for hypothesis in hypotheses:
            mapped = transform_points(hypothesis.homography, test_points)
            if all(np.abs(mapped - other).max() > min_distance_px for other, _ in selected):
                selected.append((mapped, hypothesis))
                if len(selected) == HYPOTHESIS_COUNT:
                    break
        return [hypothesis for _, hypothesis in selected]

    def _sample_image_pairs(
        self, delay_s: float, max_count: int
    ) -> tuple[list[Array], list[Array]]:
        """Return RGB and thermal images from the better synchronized half of the frames."""
        rgb, thermal = self._rgb.images, self._thermal.images
        times_s = select_common_times(rgb.times_s, thermal.times_s, delay_s)
        offsets_s = np.abs(rgb.compute_time_offsets(times_s - delay_s))
        offsets_s += np.abs(thermal.compute_time_offsets(times_s))
        times_s = times_s[offsets_s <= max(np.median(offsets_s), 0.02)]
        times_s = times_s[spread_indices(len(times_s), max_count)]
        return [rgb.sample_image(t - delay_s) for t in times_s], [
            thermal.sample_image(t) for t in times_s
        ]

    def _refine(self, hypothesis: Hypothesis, schedule: Schedule, frame_count: int) -> _Candidate:
        """Alternate between matching edges and boxes near `hypothesis`, and fitting it."""
        rgb_images, thermal_images = self._sample_image_pairs(hypothesis.delay_s, frame_count)
        fields = [compute_edge_field(image) for image in thermal_images]
        for model, radius_px in schedule:
            self._buffer.raise_if_cancelled()
            radius_px = max(round(radius_px * self._px_scale), 2)
            from_edges, _ = match_patches(rgb_images, fields, hypothesis.homography, radius_px)
            from_boxes = self._correspondences.match_points(hypothesis)
            matches = Matches.concatenate(
                replace(from_boxes, groups=-1 - from_boxes.groups), from_edges
            )
            if len(matches) < MIN_MATCH_COUNT:
                return _Candidate(hypothesis, matches)
            fit = HomographyFitter(self._rgb.images.size, hypothesis.homography).fit(matches, model)
            hypothesis = replace(hypothesis, homography=fit.homography)
        _, edge_agreement = match_patches(rgb_images, fields, hypothesis.homography, 3)
        explained_fraction = self._correspondences.compute_explained_fraction(hypothesis)
        return _Candidate(hypothesis, matches, edge_agreement, explained_fraction)

    def _validate_evidence(self, candidate: _Candidate, delay: DelayEstimate) -> None:
        advice = "check that both cameras show the same scene, and walk back and forth across it"
        if max(candidate.evidence) < 1:
            raise RefusedError(
                f"the images do not match: edge agreement is {candidate.edge_agreement:.3f} "
                f"(minimum {MIN_EDGE_AGREEMENT}), and {candidate.explained_fraction:.0%} of the "
                f"thermal boxes match RGB boxes (minimum {MIN_EXPLAINED_FRACTION:.0%}); {advice}"
            )
        if delay.significance < MIN_SIGNIFICANCE:
            raise RefusedError(
                f"the motion in {self._buffer.image_count} frame pairs is not simultaneous: its "
                f"significance is {delay.significance:.1f} (minimum {MIN_SIGNIFICANCE}); {advice}, "
                "for 30 frames or more"
            )
        limit_s = max(MAX_DELAY_ERROR_S, MAX_DELAY_ERROR_PERIODS * self._delay_estimator.period_s)
        if delay.standard_error_s > limit_s:
            raise RefusedError(
                f"thermal_delay has a standard error of {delay.standard_error_s:.3f} s, above the "
                f"limit of {limit_s:.3f} s; walk faster, closer, and change direction"
            )

    def _validate_coverage(
        self, fitter: HomographyFitter, matches: Matches, fit: HomographyFit
    ) -> None:
        rgb_size, thermal_size = self._rgb.images.size, self._thermal.images.size
        points = transform_points(np.linalg.inv(fit.homography), create_point_grid(thermal_size))
        points = points[((points >= 0) & (points <= rgb_size)).all(axis=1)]
        if not len(points):
            raise RefusedError("the fields of view do not overlap; point the cameras the same way")
        uncertainties_px = fitter.estimate_uncertainty(matches, fit, points) / self._px_scale
        if uncertainties_px.mean() > MAX_UNCERTAINTY_PX:
            x, y = np.average(points / rgb_size, axis=0, weights=uncertainties_px**3) - 0.5
            side = f"the {'right' if x > 0 else 'left'} half of the image"
            raise RefusedError(
                f"the homography is uncertain by {uncertainties_px.mean():.1f} px at a width of "
                f"{REFERENCE_SIDE_PX}, above the limit of {MAX_UNCERTAINTY_PX} px; walk across "
                f"{side if abs(x) > abs(y) else 'the image, both near and far'}"
            )

    def _create_rig(self, candidate: _Candidate) -> Rig:
        rgb, thermal, matches = self._rgb, self._thermal, candidate.matches
        fitter = HomographyFitter(rgb.images.size, candidate.hypothesis.homography)
        fit = fitter.select_model(matches)
        self._validate_coverage(fitter, matches, fit)
        hypothesis = replace(candidate.hypothesis, homography=fit.homography)
        homography, parallax = estimate_parallax(self._correspondences, hypothesis)
        errors_px = fitter.cross_validate(matches, fit.model)
        box_errors_px = errors_px[matches.groups < 0]
        error_px = np.median(box_errors_px if len(box_errors_px) >= MIN_MATCH_COUNT else errors_px)

        to_rgb, to_thermal = np.linalg.inv(rgb.from_camera), np.linalg.inv(thermal.from_camera)
        rgb_scale, thermal_scale = (max(s.images.size) / max(s.camera_size) for s in (rgb, thermal))
        homography = to_thermal @ homography @ rgb.from_camera
        inliers = transform_points(to_rgb, matches.rgb[matches.get_inlier_mask(fit.homography)])
        try:
            return Rig(
                rgb_size=rgb.camera_size,
                thermal_size=thermal.camera_size,
                rgb_to_thermal=(homography / homography[2, 2]).tolist(),
                thermal_delay=round(hypothesis.delay_s, 4),
                parallax=np.round(to_thermal[:2, :2] @ parallax * rgb_scale, 6).tolist(),
                rgb_turns=rgb.quarter_turns,
                rgb_lens=rgb.lens,
                thermal_lens=thermal.lens,
                error_px=round(float(error_px) / thermal_scale, 2),
                covered=np.round([*inliers.min(axis=0), *inliers.max(axis=0)]).tolist(),
            )
        except ValueError:
            raise RefusedError(
                "the homography is degenerate; walk across the whole image"
            ) from None
