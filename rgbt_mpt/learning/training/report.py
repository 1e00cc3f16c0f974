"""The training report: one self-contained HTML page."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from importlib.resources import files

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from rgbt_mpt import drawing
from rgbt_mpt.detection.model_directory import Manifest
from rgbt_mpt.frames import Array
from rgbt_mpt.learning.data.condition_coverage import measure_coverage
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.replay_buffer import select_diverse_samples
from rgbt_mpt.learning.training.trainer import Progress
from rgbt_mpt.learning.training.validation_gate import GateResult
from rgbt_mpt.learning.training.validation_metrics import Candidate

IMAGE_WIDTH = 320
PERSON_COLOR, IGNORED_COLOR = (80, 230, 80), (0, 190, 255)


def render_report(
    result: GateResult,
    samples: Sequence[Sample],
    progress: Progress,
    previous: Candidate,
    student: Candidate,
    manifest: Manifest,
) -> str:
    with_people = [sample for sample in samples if len(sample.labels.people)]
    examples = select_diverse_samples([s for s in with_people if s.is_validation], 4)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True).render(
        result=result,
        progress=progress,
        manifest=manifest,
        frame_count=len(samples),
        rgb_frame_count=sum(sample.has_rgb_labels for sample in samples),
        validation_frame_count=sum(sample.is_validation for sample in samples),
        person_count=sum(len(sample.labels.people) for sample in samples),
        label_images=[
            (s.path.stem, _draw_boxes(s, s.labels.people.xyxy, s.labels.ignore_regions.xyxy))
            for s in select_diverse_samples(with_people, 9)
        ],
        detection_images=[
            [_draw_detections(sample, candidate) for candidate in (previous, student)]
            for sample in examples
        ],
        curve_image=_plot_losses(progress.losses),
        conditions=measure_coverage(samples),
    )


def _draw_detections(sample: Sample, candidate: Candidate) -> str:
    xyxy = candidate.detect(sample).filter_by_score(candidate.start_score).xyxy
    return _draw_boxes(sample, xyxy, xyxy[:0])


def _draw_boxes(sample: Sample, person_xyxy: Array, ignored_xyxy: Array) -> str:
    scale = IMAGE_WIDTH / sample.size[0]
    canvas = drawing.convert_to_bgr(cv2.resize(sample.load_image(), None, fx=scale, fy=scale))
    for xyxy, color in ((ignored_xyxy, IGNORED_COLOR), (person_xyxy, PERSON_COLOR)):
        for box in (xyxy * scale).astype(int).tolist():
            cv2.rectangle(canvas, box[:2], box[2:], color, 1)
    return _encode_data_url("jpeg", cv2.imencode(".jpg", canvas)[1].tobytes())


def _plot_losses(losses: list[float]) -> str:
    figure = Figure((7, 2.4), layout="constrained")
    axes = figure.subplots()
    window = max(1, len(losses) // 25)
    smoothed = np.convolve(losses, np.ones(window) / window, "valid")
    axes.plot(losses, color="#c8d6e5", linewidth=0.6)
    axes.plot(np.arange(len(smoothed)) + window // 2, smoothed, color="#1f5fa8")
    axes.set(xlabel="step", ylabel="training loss")
    figure.savefig(buffer := io.BytesIO(), format="png")
    return _encode_data_url("png", buffer.getvalue())


def _encode_data_url(image_format: str, content: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
