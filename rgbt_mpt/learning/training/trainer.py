"""The training loop: bounded in time, resumable, and stopped early by validation."""

from __future__ import annotations

import copy
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rgbt_mpt.detection import yolo  # first: it sets the environment that torch starts with

# isort: split
import numpy as np
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm

from rgbt_mpt.detection.detector import Detector, get_input_side
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import Array
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.training.augmentation import create_training_image
from rgbt_mpt.learning.training.loss import compute_detection_loss, compute_distillation_loss
from rgbt_mpt.learning.training.operating_point import filter_tuning_samples
from rgbt_mpt.learning.training.validation_metrics import (
    MIN_DETECTION_SCORE,
    MIN_PERSON_COUNT,
    cache_detections,
    match_detections,
)
from rgbt_mpt.settings import Settings

log = logging.getLogger(__name__)

BATCH_SIZE = 8
MIN_STEPS_PER_EPOCH = 8
CHECKPOINT_INTERVAL_S = 15.0
MIN_BATCH_NORM_STEP_COUNT = 200
"""A shorter training could not adapt the weights to new batch normalization statistics."""
MAX_GRADIENT_NORM = 10.0
AVERAGING_RATE = 6
"""The averaged weights follow about the last 1 / AVERAGING_RATE of the steps so far."""
VALIDATION_COUNT = 4
"""Validations per training, evenly spaced."""
VALIDATION_MARGIN = 2.0
"""AP50 points. A smaller drop from the best validation is noise, and the later weights win."""


@dataclass(frozen=True)
class TrainingHyperparameters:
    """The defaults are the product's. `benchmarks/ablation.py` varies them."""

    learning_rate: float = 1e-3
    warm_up_step_count: int = 100
    """In steps and not as a fraction, so that a very short training changes the weights little."""
    is_pretrained: bool = True
    augment_appearance: bool = True
    replay_image_count: int = 2
    """Images of each batch from the replay buffer, on which the previous model is distilled."""
    previous_weight: float = 0.45
    """The previous model's fraction in the final weights, which limits forgetting (WiSE-FT)."""


FROM_SCRATCH = TrainingHyperparameters(
    learning_rate=2e-3, warm_up_step_count=20, is_pretrained=False, previous_weight=0
)


@dataclass
class Progress:
    step: int = 0
    fraction: float = 0.0
    elapsed_s: float = 0.0
    losses: list[float] = field(default_factory=list)
    validation_aps: dict[int, float] = field(default_factory=dict)
    """AP50 on held-out pseudo-labels, by step."""
    selected_step: int = 0
    """The step whose weights are returned."""


class Trainer:
    """Trains a copy of `network`. Validation samples select the training length."""

    def __init__(
        self,
        network: yolo.Yolo,
        samples: Sequence[Sample],
        replay_samples: Sequence[Sample],
        settings: Settings,
        hyperparameters: TrainingHyperparameters,
    ) -> None:
        self.samples = [sample for sample in samples if not sample.is_validation]
        self._replay_samples = [sample for sample in replay_samples if not sample.is_validation]
        self._validation_samples = filter_tuning_samples(samples)
        self._settings, self._hyperparameters = settings, hyperparameters
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._previous, self._student, self._average, self._selected = (
            copy.deepcopy(network).to(self.device, memory_format=torch.channels_last).eval()
            for _ in range(4)
        )
        self._student.requires_grad_()
        self._assigner = yolo.TargetAssigner(self._student)
        self._optimizer = torch.optim.AdamW(self._student.parameters(), weight_decay=0, fused=True)
        self.progress = Progress()

    def run(
        self,
        checkpoint_path: Path | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> yolo.Yolo:
        """Train, resuming from `checkpoint_path` if it exists, and return the student."""
        if checkpoint_path and checkpoint_path.exists():
            self._load_checkpoint(checkpoint_path)
        progress, settings = self.progress, self._settings
        steps_per_epoch = max(math.ceil(len(self.samples) / BATCH_SIZE), MIN_STEPS_PER_EPOCH)
        step_count = settings.epochs * steps_per_epoch
        saved_s, started_s = time.monotonic(), time.monotonic() - progress.elapsed_s
        with tqdm(desc="train", total=100, unit="%", disable=None) as bar:
            while progress.fraction < 1:
                progress.losses.append(self._train_step())
                progress.step += 1
                progress.elapsed_s = time.monotonic() - started_s
                # The clock has a lead of 10%, so that a run that fits the budget is deterministic.
                time_fraction = (progress.elapsed_s / (60 * settings.train_minutes) - 0.1) / 0.9
                validation_index = int(progress.fraction * VALIDATION_COUNT)
                progress.fraction = min(max(progress.step / step_count, time_fraction), 1.0)
                if int(progress.fraction * VALIDATION_COUNT) > validation_index:
                    self._validate()
                bar.update(int(100 * progress.fraction) - bar.n)
                if on_progress:
                    on_progress(progress.fraction)
                if checkpoint_path and time.monotonic() - saved_s > CHECKPOINT_INTERVAL_S:
                    self._save_checkpoint(checkpoint_path)
                    saved_s = time.monotonic()
        interpolate_weights(self._selected, self._previous, self._hyperparameters.previous_weight)
        return self._selected.cpu()

    def _train_step(self) -> float:
        hyperparameters, progress = self._hyperparameters, self.progress
        self._student.train(self._should_update_batch_norm())
        replay_count = hyperparameters.replay_image_count if self._replay_samples else 0
        create_image = partial(
            create_training_image,
            get_input_side=self._get_input_side,
            generator=np.random.default_rng([self._settings.seed, progress.step]),
            augment_appearance=hyperparameters.augment_appearance,
        )
        pools = [self._replay_samples] * replay_count + [self.samples] * (BATCH_SIZE - replay_count)
        images, labels = zip(*map(create_image, pools), strict=True)
        pixels = yolo.convert_to_pixels(torch.from_numpy(np.stack(images)).to(self.device))
        with torch.autocast(self.device.type, torch.bfloat16, _has_fast_bfloat16(self.device)):
            outputs = yolo.run_network(self._student, pixels)
        loss = compute_detection_loss(self._assigner, outputs, labels)
        if replay_count:
            with torch.no_grad():
                teacher_outputs = yolo.run_network(self._previous, pixels[:replay_count])
            loss = loss + compute_distillation_loss(outputs, teacher_outputs)
        self._optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self._student.parameters(), MAX_GRADIENT_NORM).isfinite():
            warm_up = min(1.0, (progress.step + 1) / hyperparameters.warm_up_step_count)
            for group in self._optimizer.param_groups:
                group["lr"] = hyperparameters.learning_rate * warm_up * (1.05 - progress.fraction)
            self._optimizer.step()
        interpolate_weights(
            self._average, self._student, min(1.0, AVERAGING_RATE / (progress.step + 1))
        )
        return float(loss.detach())

    def _should_update_batch_norm(self) -> bool:
        """True once the training is projected to last `MIN_BATCH_NORM_STEP_COUNT` steps."""
        step, fraction = self.progress.step, self.progress.fraction
        is_long = step >= MIN_BATCH_NORM_STEP_COUNT * max(fraction, 0.15)
        return is_long or not self._hyperparameters.is_pretrained

    def _validate(self) -> None:
        """Select the averaged weights unless they are worse; stop after two worse validations."""
        progress = self.progress
        detect = cache_detections(create_torch_detector(self._average), self._get_input_side)
        matches = match_detections(detect, self._validation_samples)
        if matches.person_counts.sum() >= MIN_PERSON_COUNT:
            progress.validation_aps[progress.step] = matches.compute_ap(MIN_DETECTION_SCORE)
        aps = list(progress.validation_aps.values())
        if not aps or aps[-1] >= max(aps) - VALIDATION_MARGIN:
            self._selected.load_state_dict(self._average.state_dict())
            progress.selected_step = progress.step
        elif aps[-2] < max(aps) - VALIDATION_MARGIN:
            progress.fraction = 1.0

    def _get_input_side(self, sample: Sample) -> int:
        return get_input_side(sample.camera, sample.size, self._settings)

    def _get_stateful_parts(self) -> dict[str, Any]:
        return {
            "student": self._student,
            "average": self._average,
            "selected": self._selected,
            "optimizer": self._optimizer,
        }

    def _save_checkpoint(self, path: Path) -> None:
        state = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        with write_atomically(path) as temporary_path:
            torch.save(state | {"progress": asdict(self.progress)}, temporary_path)

    def _load_checkpoint(self, path: Path) -> None:
        state = torch.load(path, self.device, weights_only=True)
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])
        self.progress = Progress(**state["progress"])
        log.info("resuming the training at %.0f%%", 100 * self.progress.fraction)


def train_from_scratch(samples: Sequence[Sample], settings: Settings) -> yolo.Yolo:
    """Train random weights on `samples`, without the appearance augmentations that slow it down."""
    hyperparameters = replace(FROM_SCRATCH, augment_appearance=False)
    network = yolo.create_untrained_network(settings.seed)
    return Trainer(network, samples, [], settings, hyperparameters).run()


def create_torch_detector(network: yolo.Yolo) -> Detector:
    """Wrap `network`, which must be in evaluation mode, without exporting it."""
    device = next(network.parameters()).device

    @torch.no_grad()
    def run_batch(images: Array) -> dict[str, Array]:
        pixels = yolo.convert_to_pixels(torch.from_numpy(images).to(device))
        outputs = yolo.run_network(network, pixels)
        return {
            "logits": outputs.logits.cpu().numpy(),
            "distances": outputs.distances.cpu().numpy(),
        }

    return Detector(lambda _: run_batch, f"torch on {device.type}")


@torch.no_grad()
def interpolate_weights(network: yolo.Yolo, other: yolo.Yolo, other_weight: float) -> None:
    """Move the parameters and buffers of `network` toward `other` by `other_weight`."""
    tensors, other_tensors = (
        [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
        for module in (network, other)
    )
    get_ema_multi_avg_fn(1 - other_weight)(tensors, other_tensors, None)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older torch versions have no public query, and train in float32.
    has_query = hasattr(torch.cpu, "get_capabilities")
    return has_query and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
