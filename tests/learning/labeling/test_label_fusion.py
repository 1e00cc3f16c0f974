import numpy as np
import pytest
from builders import make_detections

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.learning.data.labels import Labels
from rgbt_mpt.learning.labeling.label_fusion import combine_labels
from rgbt_mpt.learning.labeling.rgb_visibility import RgbVisibility
from rgbt_mpt.learning.labeling.track_refinement import refine_labels_by_track


def make_thermal_image(*lefts):
    image = np.full((480, 640), 200, np.uint8)
    for left in lefts:
        image[100:220, left : left + 40] = 40
    return image


def make_labels(origin, *lefts, score=0.9):
    return Labels.from_detections(make_detections(*lefts, score=score), origin)


def get_origins_by_left(labels):
    return dict(zip(labels.xyxy[:, 0].round(), labels.origins, strict=True))


def test_person_behind_glass_is_dropped_and_person_missed_by_rgb_is_kept():
    rgb, thermal = make_labels("rgb", 100, 300), make_labels("thermal", 100, 500)
    labels = combine_labels(rgb, thermal, make_thermal_image(100, 500))
    assert get_origins_by_left(labels.people) == {100: "both", 500: "thermal"}


def test_unconfirmed_thermal_box_is_background_only_where_rgb_is_visible():
    labels = combine_labels(
        make_labels("rgb", 100),
        make_labels("thermal", 100, 300, 500),
        make_thermal_image(100, 300, 500),
        is_visible_in_rgb=np.array([True, True, False]),
    )
    assert get_origins_by_left(labels.people) == {100: "both", 500: "thermal"}
    assert not len(labels.ignore_regions)


@pytest.mark.parametrize(
    ("gray_range", "left", "height", "is_visible"),
    [
        pytest.param((80, 200), 100, 120, True, id="well exposed"),
        pytest.param((0, 50), 100, 120, False, id="shadow"),
        pytest.param((170, 180), 100, 120, False, id="smoke"),
        pytest.param((255, 256), 100, 120, False, id="glare"),
        pytest.param((80, 200), 100, 30, False, id="too small"),
        pytest.param((80, 200), 625, 120, False, id="outside the view"),
    ],
)
def test_rgb_visibility(gray_range, left, height, is_visible):
    blocks = np.random.default_rng(0).integers(*gray_range, (60, 80, 1), np.uint8)
    image = blocks.repeat(8, 0).repeat(8, 1).repeat(3, 2)
    visibility = RgbVisibility.from_image(image, (640, 480), input_side=640)
    xyxy = make_detections(left, height=height).xyxy
    assert visibility.get_visible_mask(xyxy).tolist() == [is_visible]


def test_static_box_is_ignored_only_if_its_score_is_low():
    image = make_thermal_image(100, 300)
    thermal = Labels.concatenate(
        make_labels("thermal", 100), make_labels("thermal", 300, score=0.4)
    )
    labels = combine_labels(Labels(), thermal, image, background=image)
    assert labels.people.xyxy[:, 0].tolist() == [100]
    assert labels.ignore_regions.xyxy[:, 0].tolist() == [300]


def test_tracks_recover_low_scores_and_move_boxes_to_the_target_times():
    times_s = np.arange(10) / 10
    frames = [make_detections(100 + 50 * t, score=0.2 if t < 0.2 else 0.9) for t in times_s]
    frames[5] = Detections.concatenate(frames[5], make_detections(500, score=0.5))
    refined = refine_labels_by_track(times_s, frames, "rgb", times_s + 0.04, first_id=7)
    assert [labels.people.ids.tolist() for labels in refined] == [[7]] * 10
    assert refined[0].xyxy[0, 0] == pytest.approx(102)
