"""The contract with Ultralytics: each use of its internals must agree with its public API."""

import io
import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path

from rgbt_mpt.detection import yolo

# isort: split
import numpy as np
import pytest
import torch
from builders import make_detections
from ultralytics import YOLO
from ultralytics.cfg import get_cfg

import rgbt_mpt
from rgbt_mpt.errors import BadInputError
from rgbt_mpt.geometry.boxes import xyxy_to_cxcywh
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.training.loss import compute_detection_loss, compute_distillation_loss

PIXELS = torch.rand(2, 3, 96, 128, generator=torch.Generator().manual_seed(0))
PERSON_INDEX = 2


@pytest.fixture(scope="module", params=["yolo11n.yaml", "yolo26n.yaml"])
def reference(request, tmp_path_factory):
    """A checkpoint written by the public API, and its network at the stored precision."""
    torch.manual_seed(0)
    model, path = YOLO(request.param), tmp_path_factory.mktemp("yolo") / "checkpoint.pt"
    model.model.names[PERSON_INDEX] = "person"
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.model.train()(PIXELS)  # without batch statistics, the input would not reach the head
    model.save(path)
    return path, model.model.half().float().eval()


@pytest.fixture(scope="module")
def network():
    return yolo.create_untrained_network(seed=0).train()


def make_labels(*lefts, score=1.0):
    return Labels.from_detections(make_detections(*lefts, score=score, top=10, height=60), "rgb")


def compute_loss(network, labels):
    outputs = yolo.run_network(network, PIXELS)
    return compute_detection_loss(yolo.TargetAssigner(network), outputs, labels).item()


def test_only_one_module_imports_ultralytics():
    importers = [
        path.name
        for path in Path(rgbt_mpt.__file__).parent.rglob("*.py")
        if re.search(r"^\s*(from|import) ultralytics", path.read_text(), re.MULTILINE)
    ]
    assert importers == ["yolo.py"]


@torch.no_grad()
def test_checkpoint_gives_the_public_outputs_without_torch_load(reference, monkeypatch, tmp_path):
    path, public_network = reference
    monkeypatch.delattr(torch, "load")  # unsafe before torch 2.6, which JetPack does not have
    yolo.save_weights(yolo.load_checkpoint(str(path)), tmp_path / "weights.safetensors")
    network = yolo.load_weights(tmp_path / "weights.safetensors")
    expected = public_network(PIXELS)[1]
    expected = expected.get("one2many", expected)
    outputs = yolo.run_network(network, PIXELS)
    assert torch.allclose(outputs.logits[:, 0], expected["scores"][:, PERSON_INDEX], atol=1e-3)
    assert torch.allclose(outputs.distances, expected["boxes"], atol=1e-3)
    fused_outputs = yolo.run_network(yolo.fuse_for_export(network), 255 * PIXELS.flip(1))
    assert torch.allclose(fused_outputs.logits, outputs.logits, atol=0.02)


def test_loss_with_hard_labels_equals_the_public_loss(network):
    labels = [make_labels(10, 70), make_labels(40)]
    actual = compute_loss(network, labels)
    network.args = get_cfg()
    cxcywh = xyxy_to_cxcywh(Labels.concatenate(*labels).xyxy) / ((128, 96) * 2)
    batch = {
        "img": PIXELS,
        "batch_idx": torch.tensor([0.0, 0, 1]),
        "cls": torch.zeros(3),
        "bboxes": torch.from_numpy(cxcywh).float(),
    }
    assert actual == pytest.approx(network(batch)[0].sum().item() / len(PIXELS), rel=1e-4)


def test_ignore_region_removes_the_background_loss(network):
    region = replace(make_labels(0, score=0.2), xyxy=np.array([[0.0, 0, 128, 96]]))
    assert compute_loss(network, [Labels(), Labels()]) > 0
    assert compute_loss(network, [region, region]) == 0


def test_distillation_loss_is_zero_only_for_equal_outputs(network):
    outputs = yolo.run_network(network, PIXELS)
    assert compute_distillation_loss(outputs, outputs).item() == pytest.approx(0, abs=1e-6)
    shifted = replace(outputs, logits=outputs.logits + 3)
    assert compute_distillation_loss(shifted, outputs).item() > 0.01


class _CreateFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_checkpoint_cannot_execute_code(tmp_path, is_zipped):
    content = pickle.dumps({"model": _CreateFile(tmp_path / "executed")}, protocol=2)
    if is_zipped:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("archive/data.pkl", content)
        content = buffer.getvalue()
    (tmp_path / "invalid.pt").write_bytes(content)
    with pytest.raises(BadInputError, match="not an Ultralytics checkpoint"):
        yolo.load_checkpoint(str(tmp_path / "invalid.pt"))
    assert not (tmp_path / "executed").exists()


def test_architecture_with_an_expression_is_rejected(tmp_path):
    network = yolo.create_untrained_network(seed=0)
    network.yaml["head"][0][3][0] = "1 + 1"
    yolo.save_weights(network, tmp_path / "weights.safetensors")
    with pytest.raises(BadInputError, match=r"unsupported layer '1 \+ 1'"):
        yolo.load_weights(tmp_path / "weights.safetensors")
