"""YOLO networks in torch: the only module that imports Ultralytics.

Its public API has no single-class head, no intermediate feature maps and no loss with soft labels
or ignore regions, so this module uses internals. The release is therefore pinned, and
tests/detection/test_yolo.py compares every function here with the public API.
"""

from __future__ import annotations

import copy
import json
import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rgbt_mpt.detection.detector import STRIDES
from rgbt_mpt.detection.export_cache import get_cache_directory, get_checkpoint_path
from rgbt_mpt.detection.yolo_checkpoint import read_checkpoint
from rgbt_mpt.errors import BadInputError, UnavailableError
from rgbt_mpt.file_io.atomic_write import write_atomically

(get_cache_directory() / "ultralytics").mkdir(parents=True, exist_ok=True)
os.environ.update(
    YOLO_OFFLINE="True",
    YOLO_AUTOINSTALL="False",
    YOLO_VERBOSE="False",
    YOLO_CONFIG_DIR=str(get_cache_directory() / "ultralytics"),
)
# Ultralytics limits torch to one thread unless this is set.
os.environ.setdefault("OMP_NUM_THREADS", str(min(len(os.sched_getaffinity(0)), 8)))

import safetensors
import safetensors.torch
import torch
from ultralytics.nn import modules, tasks
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.tal import make_anchors

RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/"
DOWNLOAD_TIMEOUT_S = 20
BOX_GAIN, SCORE_GAIN, DISTANCE_GAIN = 7.5, 0.5, 1.5
"""Ultralytics' default loss weights."""

Yolo = Any
"""An Ultralytics `DetectionModel` with one class: person."""

# Ultralytics evaluates the strings in an architecture, so only these are accepted.
_ALLOWED_NAMES = {*modules.__all__, "nn.Upsample", "None", "nearest", "nc"} - {"TorchVision"}


@dataclass(frozen=True)
class NetworkOutputs:
    logits: torch.Tensor
    """Batch x 1 x anchors."""
    distances: torch.Tensor
    """Batch x (4 * bins) x anchors: from each anchor to the box edges, in strides."""
    layer_outputs: list[torch.Tensor]
    """The feature map of every layer before the head, by layer index."""


@dataclass(frozen=True)
class Assignment:
    """The training target of each anchor. Coordinates are input pixels."""

    anchor_points: torch.Tensor
    """Anchors x 2."""
    predicted_xyxy: torch.Tensor
    """Batch x anchors x 4, detached."""
    target_scores: torch.Tensor
    """Batch x anchors; 0 for background."""
    is_positive: torch.Tensor
    """Batch x anchors."""
    box_loss: torch.Tensor
    """The weighted IoU and distance losses, divided by the sum of `target_scores`."""


class TargetAssigner:
    """Ultralytics' task-aligned assignment and box losses for `network`, on its device."""

    def __init__(self, network: Yolo) -> None:
        network.args = SimpleNamespace()
        self._criterion = v8DetectionLoss(network)
        self._head_layer_indices = network.model[-1].f

    def assign_targets(
        self, outputs: NetworkOutputs, xyxy: torch.Tensor, weights: torch.Tensor
    ) -> Assignment:
        """Assign anchors to `xyxy` (batch x boxes x 4).

        `weights` (batch x boxes) scales each box's target scores; 0 marks padding.
        """
        criterion = self._criterion
        features = [outputs.layer_outputs[index][:0].float() for index in self._head_layer_indices]
        anchors, strides = make_anchors(features, criterion.stride)
        distances = outputs.distances.float().permute(0, 2, 1).contiguous()
        predicted = criterion.bbox_decode(anchors, distances)
        _, target_xyxy, target_scores, is_positive, box_indices = criterion.assigner(
            pd_scores=outputs.logits.detach().float().permute(0, 2, 1).sigmoid(),
            pd_bboxes=predicted.detach() * strides,
            anc_points=anchors * strides,
            gt_labels=torch.zeros_like(xyxy[..., :1]),
            gt_bboxes=xyxy,
            mask_gt=(weights[..., None] > 0).float(),
            anc_strides=strides.view(-1),
        )
        target_scores = target_scores * weights.gather(1, box_indices.long())[..., None]
        iou_loss, distance_loss = criterion.bbox_loss(
            pred_dist=distances,
            pred_bboxes=predicted,
            anchor_points=anchors,
            target_bboxes=target_xyxy / strides,
            target_scores=target_scores,
            target_scores_sum=target_scores.sum().clamp(min=1),
            fg_mask=is_positive,
            imgsz=torch.tensor(features[0].shape[2:], device=xyxy.device) * STRIDES[0],
            stride=strides,
        )
        return Assignment(
            anchor_points=anchors * strides,
            predicted_xyxy=predicted.detach() * strides,
            target_scores=target_scores[..., 0],
            is_positive=is_positive,
            box_loss=BOX_GAIN * iou_loss + DISTANCE_GAIN * distance_loss,
        )


def load_checkpoint(name: str) -> Yolo:
    """Load the YOLO checkpoint `name` without executing code, and keep only its person class."""
    path = get_checkpoint_path(name)
    if not path.is_file():
        _download_checkpoint(path)
    if path.suffix == ".safetensors":
        return load_weights(path)
    checkpoint = read_checkpoint(path)
    person_indices = [i for i, label in checkpoint.class_names.items() if label.lower() == "person"]
    if not person_indices and len(checkpoint.class_names) > 1:
        raise BadInputError(f"{path} has no class named person")
    # Without `end2end`, a YOLO26 head is built with its one-to-many branch alone.
    architecture = {
        key: value
        for key, value in checkpoint.architecture.items()
        if key not in ("yaml_file", "end2end")
    }
    tensors = {key: torch.from_numpy(value) for key, value in checkpoint.tensors.items()}
    try:
        network = _build_network(architecture, path)
        missing_keys = network.load_state_dict(tensors, strict=False).missing_keys
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise BadInputError(
            f"{path} has an invalid architecture ({type(error).__name__})"
        ) from None
    if missing_keys:
        raise BadInputError(f"{path} is fused or incomplete: it lacks {missing_keys[0]}")
    return _keep_single_class(network, person_indices[0] if person_indices else 0)


def create_untrained_network(seed: int) -> Yolo:
    torch.manual_seed(seed)
    architecture = tasks.yaml_model_load("yolo11n.yaml")
    path = Path(architecture.pop("yaml_file"))
    return _keep_single_class(_build_network(architecture, path), 0)


def save_weights(network: Yolo, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    path.write_bytes(safetensors.torch.save(tensors, {"architecture": json.dumps(network.yaml)}))


def load_weights(path: Path) -> Yolo:
    try:
        with safetensors.safe_open(path, "pt") as stored:
            architecture = json.loads(stored.metadata()["architecture"])
        network = _keep_single_class(_build_network(architecture, path), 0)
        network.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError):
        raise BadInputError(f"{path} is missing or damaged") from None
    return network


def run_network(network: Yolo, pixels: torch.Tensor) -> NetworkOutputs:
    """Run `network` on `pixels` (batch x 3 x height x width, RGB, 0 to 1), in either mode."""
    *body, head = network.model
    layer_outputs: list[torch.Tensor] = []
    for layer in body:
        if isinstance(layer.f, list):
            layer_outputs.append(layer([layer_outputs[index] for index in layer.f]))
        else:
            layer_outputs.append(layer(layer_outputs[layer.f] if layer_outputs else pixels))
    outputs = head.forward_head([layer_outputs[index] for index in head.f], **head.one2many)
    return NetworkOutputs(outputs["scores"], outputs["boxes"], layer_outputs)


def convert_to_pixels(images: torch.Tensor) -> torch.Tensor:
    """Convert BGR bytes (batch x height x width x 3) to the input of `run_network`."""
    return (images.flip(3).float() / 255).permute(0, 3, 1, 2)


def fuse_for_export(network: Yolo) -> Yolo:
    """Return a copy without batch normalization whose `pixels` are BGR, from 0 to 255."""
    fused = copy.deepcopy(network).cpu().float().eval().fuse(verbose=False)
    first_convolution = fused.model[0].conv
    first_convolution.weight.data = first_convolution.weight.data.flip(1) / 255
    return fused


def _build_network(architecture: dict[str, Any], path: Path) -> Yolo:
    def collect_names(value: Any) -> set[str]:
        if isinstance(value, list | tuple):
            return {name for item in value for name in collect_names(item)}
        return set() if isinstance(value, int | float | None) else {str(value)}

    unsupported = collect_names([architecture["backbone"], architecture["head"]]) - _ALLOWED_NAMES
    if unsupported or architecture.get("activation"):
        name = min(unsupported, default=architecture.get("activation"))
        raise BadInputError(f"{path} uses the unsupported layer {name!r}")
    # The JSON round trip copies the architecture, and rejects values that could not be saved.
    network = tasks.DetectionModel(json.loads(json.dumps(architecture)), verbose=False)
    head = network.model[-1]
    if type(head) is not modules.Detect or head.stride.tolist() != list(STRIDES):
        raise BadInputError(f"{path} is not a YOLO detector with strides {STRIDES}")
    return network


def _keep_single_class(network: Yolo, class_index: int) -> Yolo:
    head, rows = network.model[-1], slice(class_index, class_index + 1)
    for branch in head.cv3:
        classifier = branch[-1]
        classifier.weight = torch.nn.Parameter(classifier.weight.data[rows].clone())
        classifier.bias = torch.nn.Parameter(classifier.bias.data[rows].clone())
        classifier.out_channels = 1
    head.nc, head.no = 1, 1 + 4 * head.reg_max
    return network.eval()


def _download_checkpoint(path: Path) -> None:
    url = RELEASE_URL + path.name
    try:
        with (
            write_atomically(path) as temporary_path,
            urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as response,
        ):
            temporary_path.write_bytes(response.read())
    except OSError as error:
        raise UnavailableError(
            f"cannot download {url} ({error}); give a local file with --detector"
        ) from None
