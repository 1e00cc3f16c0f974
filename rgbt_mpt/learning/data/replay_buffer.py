"""The replay buffer: frames of earlier trainings, stored in a model to prevent forgetting."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rgbt_mpt.detection.model_directory import Model
from rgbt_mpt.detection.normalization import NormalizationConfig
from rgbt_mpt.frames import Camera
from rgbt_mpt.learning.data.dataset import Dataset, Sample
from rgbt_mpt.learning.data.diversity_sampler import DiversitySampler, compute_frame_descriptor

CAPACITY = {False: 96, True: 48}
"""Frame counts by `is_validation`: to train the next student on, and to test it on."""


def load_replay_buffer(model: Model | None, camera: Camera) -> list[Sample]:
    if model is None or not model.get_replay_buffer_path(camera).exists():
        return []
    return Dataset(model.get_replay_buffer_path(camera)).load_samples()


def save_replay_buffer(
    replay_samples: Sequence[Sample],
    new_samples: Sequence[Sample],
    directory: Path,
    normalization: NormalizationConfig,
) -> None:
    """`replay_samples` keep half of the capacity, so that one long recording cannot evict them."""
    dataset = Dataset.create(directory, normalization, new_samples[0].camera)
    for is_validation, capacity in CAPACITY.items():
        old = [s for s in replay_samples if s.is_validation == is_validation]
        new = [s for s in new_samples if s.is_validation == is_validation and len(s.labels.people)]
        selected = select_diverse_samples(old, max(capacity // 2, capacity - len(new)))
        selected += select_diverse_samples(new, capacity - len(selected))
        for index, sample in enumerate(selected):
            dataset.add(
                f"{index:03d}",
                sample.load_image(),
                sample.labels,
                has_rgb_labels=sample.has_rgb_labels,
                is_validation=is_validation,
                segment_id=sample.segment_id,
                stamp_s=sample.stamp_s,
            )


def select_diverse_samples(samples: Sequence[Sample], max_count: int) -> list[Sample]:
    sampler = DiversitySampler[Sample](max_count)
    for sample in samples:
        sampler.try_add(sample, compute_frame_descriptor(sample.load_image(), sample.labels))
    return sampler.keys
