"""What each training method adds. Every variant changes one thing.

python benchmarks/ablation.py DIRECTORY SITE EPOCHS [VARIANT ...]

DIRECTORY and SITE are those of `students.py`. Students run in floating point, at the default
input size and score threshold.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from rgbt_mpt.detection import yolo

# isort: split
import torch
from scoring import score_camel
from students import SITES, open_labels

from rgbt_mpt.detection.detector import Detector
from rgbt_mpt.detection.export import export_yolo
from rgbt_mpt.learning.training.trainer import Trainer, TrainingHyperparameters
from rgbt_mpt.settings import Settings


class ArctanSoftplus(torch.nn.Module):
    """The modified YOLOv4 paper's activation, with the factor x that its derivative implies."""

    def forward(self, x):
        return x * torch.atan(torch.nn.functional.softplus(x))


def train_student(samples, settings, network=None, **hyperparameters):
    network = network or yolo.load_checkpoint(settings.base_detector)
    return Trainer(network, samples, [], settings, TrainingHyperparameters(**hyperparameters)).run()


def export_detector(network):
    with tempfile.TemporaryDirectory() as directory:
        export_yolo(network, Path(directory, "network.onnx"))
        return Detector.from_file(Path(directory, "network.onnx"), Settings())


def train_with_arctan_softplus(samples, settings):
    network = yolo.load_checkpoint(settings.base_detector)
    for module in network.modules():
        if isinstance(getattr(module, "act", None), torch.nn.SiLU):
            module.act = ArctanSoftplus()
    # The COCO weights were trained with SiLU, so they must move further than by default.
    return train_student(samples, settings, network, is_pretrained=False, previous_weight=0)


VARIANTS = {
    "default": train_student,
    "no-weight-interpolation": partial(train_student, previous_weight=0),
    "no-appearance-augmentation": partial(train_student, augment_appearance=False),
    "arctan-softplus": train_with_arctan_softplus,
}


def main(directory, site_name, epochs, *names):
    settings = Settings(epochs=epochs, train_minutes=600)
    samples = open_labels(Path(directory), site_name).load_samples()
    for name in names or VARIANTS:
        detector = export_detector(VARIANTS[name](samples, settings))
        scores = SITES[site_name].test_stills.score_detector(detector, 320)
        print(
            f"{name:28} {scores}; camel HOTA {score_camel(settings, detector).HOTA:.1f}", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
