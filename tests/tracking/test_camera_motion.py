import cv2
import numpy as np
import pytest
from tracking.scenarios import RGB, make_person

from rgbt_mpt.geometry.boxes import get_box_centers
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import TrackingSettings
from rgbt_mpt.tracking.bytetrack import ByteTracker
from rgbt_mpt.tracking.camera_motion import create_rotation_mapping

CAMERA_MODEL = CameraModel.from_field_of_view(90, (1000, 480))


def create_yaw_mapping(yaw_deg):
    rotation = cv2.Rodrigues(np.radians([0.0, yaw_deg, 0.0]))[0]
    return create_rotation_mapping(rotation, CAMERA_MODEL)


def test_rotation_moves_a_box_by_the_focal_length_times_the_tangent():
    mapped = create_yaw_mapping(20)(np.array([[495.0, 230, 505, 250]]))
    expected_x = 500 + 500 * np.tan(np.radians(20))
    assert get_box_centers(mapped)[0] == pytest.approx([expected_x, 240], abs=0.1)


def test_track_rotated_behind_the_camera_is_reidentified_later():
    tracker = ByteTracker(TrackingSettings())
    for time_s in np.arange(0, 4, 0.1):
        tracks = tracker.update(time_s, make_person(1, 500, time_s), RGB)
        if np.isclose(time_s, 2):
            tracker.transform_tracks(create_yaw_mapping(180))
            assert not len(tracker.xyxy)
    assert tracks.ids.tolist() == [1]
