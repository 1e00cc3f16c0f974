"""ONNX export of detectors. `export_cache` runs this module in a subprocess."""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path
from typing import Any

from rgbt_mpt.detection import yolo  # before torch: it sets torch's environment variables

# isort: split
import torch

from rgbt_mpt.detection.export_cache import HUB_PREFIX, UNAVAILABLE_STATUS
from rgbt_mpt.errors import BadInputError, UnavailableError
from rgbt_mpt.file_io.atomic_write import write_atomically
from rgbt_mpt.frames import Array

FEATURE_LAYERS = (2, 4)
"""The backbone blocks of strides 4 and 8. Deeper layers encode "a person", not which one."""
MAX_LAYER_CHANNEL_COUNT = 128


def extract_features(outputs: yolo.NetworkOutputs) -> torch.Tensor:
    """Return the appearance features at stride 8: batch x channels x rows x columns."""
    fine, coarse = (outputs.layer_outputs[i][:, :MAX_LAYER_CHANNEL_COUNT] for i in FEATURE_LAYERS)
    return torch.cat([torch.nn.functional.avg_pool2d(fine, 2), coarse], dim=1)


class _YoloGraph(torch.nn.Module):
    def __init__(self, network: yolo.Yolo, projection: Array | None) -> None:
        super().__init__()
        self.network = yolo.fuse_for_export(network)
        self.identity_head: torch.nn.Module = torch.nn.Identity()
        if projection is not None:
            input_count, output_count = projection.shape
            self.identity_head = torch.nn.Conv2d(input_count, output_count, 1, bias=False)
            self.identity_head.weight.data = torch.tensor(projection.T[..., None, None]).float()
        with torch.no_grad():
            maps = yolo.run_network(self.network, torch.zeros(1, 3, 64, 64)).layer_outputs
        strides = [64 // maps[index].shape[2] for index in FEATURE_LAYERS if index < len(maps)]
        self.output_names = ["logits", "distances"] + ["features"] * (strides == [4, 8])

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = yolo.run_network(self.network, image.float().permute(0, 3, 1, 2))
        if "features" not in self.output_names:
            return outputs.logits, outputs.distances
        features = self.identity_head(extract_features(outputs))
        return outputs.logits, outputs.distances, features.permute(0, 2, 3, 1)


class _TransformerGraph(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import transformers

        options: dict[str, Any] = {"trust_remote_code": False}
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(repository, **options)
            self.network = transformers.AutoModelForObjectDetection.from_pretrained(
                repository, use_safetensors=True, **options
            ).eval()
        except (OSError, ValueError) as error:
            raise UnavailableError(f"cannot be loaded: {str(error).splitlines()[0]}") from None
        labels = self.network.config.id2label
        person_classes = [index for index, label in labels.items() if label.lower() == "person"]
        if not person_classes:
            raise BadInputError(f"it has no class named person among its {len(labels)} classes")
        self.person_class, self.class_count = person_classes[0], len(labels)
        normalizes = processor.do_normalize
        self.mean = torch.tensor(processor.image_mean if normalizes else [0.0] * 3)
        self.deviation = torch.tensor(processor.image_std if normalizes else [1.0] * 3)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = (image.float()[..., [2, 1, 0]] / 255 - self.mean) / self.deviation
        outputs = self.network(pixel_values=pixels.permute(0, 3, 1, 2))
        if outputs.logits.shape[-1] > self.class_count:  # a softmax, with a background class
            score = outputs.logits.softmax(-1)[..., self.person_class].clamp(1e-6, 1 - 1e-6)
            return (score / (1 - score)).log(), outputs.pred_boxes
        return outputs.logits[..., self.person_class], outputs.pred_boxes


def export_yolo(network: yolo.Yolo, path: Path, projection: Array | None = None) -> None:
    """Write `network` as ONNX. `projection` (C x K) is a trained identity head for its features."""
    graph = _YoloGraph(network, projection)
    _export_graph(graph, path, graph.output_names)


def _export_graph(graph: torch.nn.Module, path: Path, output_names: list[str]) -> None:
    """Write `graph` with a dynamic input size; the runtime fixes the size when it compiles it."""
    with write_atomically(path) as temporary_path, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns about every traced shape
        torch.onnx.export(
            graph.eval(),
            (torch.zeros(1, 480, 640, 3, dtype=torch.uint8),),
            str(temporary_path),
            input_names=["image"],
            output_names=output_names,
            dynamic_axes={"image": {1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )


def main(name: str, output_path: str) -> int:
    try:
        if name.startswith(HUB_PREFIX):
            _export_graph(
                _TransformerGraph(name.removeprefix(HUB_PREFIX)),
                Path(output_path),
                ["logits", "shares"],
            )
        else:
            export_yolo(yolo.load_checkpoint(name), Path(output_path))
    except BadInputError as error:
        print(error, file=sys.stderr)
        return UNAVAILABLE_STATUS if isinstance(error, UnavailableError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
