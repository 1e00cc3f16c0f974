from pathlib import Path

import numpy as np
from builders import make_detections

from rgbt_mpt.geometry import boxes
from rgbt_mpt.learning.data.dataset import Sample
from rgbt_mpt.learning.data.labels import Labels, crop_image
from rgbt_mpt.learning.training.augmentation import CANVAS_SIZE, create_training_image


def test_labels_follow_the_pixels_and_include_lying_and_crouching_people():
    image = np.full((120, 160), 255, np.uint8)
    image[40:85, 70:85] = 0
    sample = Sample(
        path=Path(),
        size=(160, 120),
        labels=Labels.from_detections(make_detections(70, top=40, height=45), "both"),
        has_rgb_labels=True,
        is_validation=False,
        segment_id="",
        pixels=image,
    )
    generator, aspect_ratios = np.random.default_rng(0), []
    for _ in range(200):
        canvas, labels = create_training_image([sample], lambda _: 320, generator, False)
        assert canvas.shape == (*CANVAS_SIZE[::-1], 3)
        for box in labels.people.xyxy:
            assert np.median(crop_image(canvas, box)) == 0
            width, height = boxes.get_box_sizes(box)
            aspect_ratios.append(height / width)
    lying_count, crouching_count, standing_count = np.histogram(aspect_ratios, [0, 0.5, 2.2, 99])[0]
    assert min(lying_count, crouching_count) >= 10 and standing_count > 0.6 * len(aspect_ratios)
