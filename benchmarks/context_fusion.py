"""Background-context fusion (Justad, section 3.3.2) on the fixed cameras of `camel/`.

python benchmarks/context_fusion.py DIRECTORY [EPOCHS]

The frozen backbone also processes the image's difference from the background, and both sets of
features are averaged. Each sequence is held out in turn. The product does not use this method.
"""

import sys
from dataclasses import replace
from pathlib import Path

from rgbt_mpt.detection import yolo

# isort: split
import numpy as np
import torch
from detection_ap import MIN_SCORE, compute_scores
from scoring import list_camel_sequences
from thermal_only import label_sequence

from rgbt_mpt.detection.detector import Detector, letterbox_image
from rgbt_mpt.learning.data.dataset import Dataset
from rgbt_mpt.learning.training.loss import compute_detection_loss
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.mot import BoxTable

BACKBONE_LAYER_COUNT = 11
INPUT_SIDE = 448
BATCH_SIZE = 4
FRAME_RATE_HZ = 30
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def run_fused_network(network, images, background):
    """With `background` None, this is the plain network."""
    streams = [images] if background is None else [images, (images - background + 255) / 2]
    features, layer_outputs = yolo.convert_to_pixels(torch.cat(streams).to(DEVICE)), []
    with torch.no_grad():
        for layer in network.model[:BACKBONE_LAYER_COUNT]:
            features = layer(features)
            layer_outputs.append(features.unflatten(0, (len(streams), -1)).mean(0))
    *neck, head = network.model[BACKBONE_LAYER_COUNT:]
    for layer in neck:
        is_merge = isinstance(layer.f, list)
        inputs = [layer_outputs[i] for i in layer.f] if is_merge else layer_outputs[layer.f]
        layer_outputs.append(layer(inputs))
    outputs = head.forward_head([layer_outputs[index] for index in head.f], **head.one2many)
    return yolo.NetworkOutputs(outputs["scores"], outputs["boxes"], layer_outputs)


def load_site(dataset_directory, use_fusion):
    samples = Dataset(dataset_directory).load_samples()
    images = np.array([letterbox_image(sample.load_image(), INPUT_SIDE)[0] for sample in samples])
    background = torch.from_numpy(np.median(images[::5], axis=0)).float() if use_fusion else None
    return samples, torch.from_numpy(images), background


def train_network(sites, epochs):
    """As in the paper: AdamW at 1e-4, without augmentation."""
    network = yolo.load_checkpoint(Settings().base_detector).to(DEVICE).requires_grad_()
    generator, assigner = np.random.default_rng(0), yolo.TargetAssigner(network)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    for step in range(epochs * sum(len(samples) for samples, _, _ in sites) // BATCH_SIZE):
        samples, images, background = sites[step % len(sites)]
        indices = generator.integers(len(samples), size=BATCH_SIZE)
        scale = INPUT_SIDE / samples[0].size[0]
        labels = [replace(samples[i].labels, xyxy=samples[i].labels.xyxy * scale) for i in indices]
        outputs = run_fused_network(network, images[indices].float(), background)
        optimizer.zero_grad()
        compute_detection_loss(assigner, outputs, labels).backward()
        optimizer.step()
    return network


def score_network(network, sequence, samples, background):
    @torch.no_grad()
    def run_batch(images):
        outputs = run_fused_network(network, torch.from_numpy(images).float(), background)
        return {
            "logits": outputs.logits.cpu().numpy(),
            "distances": outputs.distances.cpu().numpy(),
        }

    detector, ground_truth = (
        Detector(lambda _: run_batch, "torch"),
        BoxTable(sequence / "gt/gt.txt"),
    )
    images = []
    for sample in samples:
        xyxy = ground_truth.get_detections(round(sample.stamp_s * FRAME_RATE_HZ) + 1).xyxy
        detections = detector(sample.load_image(), INPUT_SIDE, MIN_SCORE)
        images.append((detections, xyxy, np.zeros(len(xyxy))))
    return compute_scores(images).ap50


def main(directory, epochs=2):
    for use_fusion in (False, True):
        sites = {
            sequence: load_site(label_sequence(Path(directory), sequence), use_fusion)
            for sequence in list_camel_sequences()
        }
        ap50s = []
        for sequence, (samples, _, background) in sites.items():
            network = train_network(
                [sites[each] for each in sites if each != sequence], int(epochs)
            )
            ap50s.append(score_network(network, sequence, samples, background))
        name = "fused" if use_fusion else "plain"
        print(f"{name}: AP50 {np.round(ap50s, 1)}, mean {np.mean(ap50s):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
