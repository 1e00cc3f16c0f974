"""Export of a simulated rig as a ROS 2 bag, and of its ground truth as MOTChallenge text."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from rgbt_mpt.file_io.atomic_write import write_text
from rgbt_mpt.frames import Camera, Frame
from rgbt_mpt.geometry import boxes
from rgbt_mpt.simulation.simulated_rig import START_NS, SimulatedRig
from rgbt_mpt.sources.bag_writer import BagWriter, open_bag_writer

MIN_VISIBLE_FRACTION = 0.4
PEDESTRIAN_CLASS, DISTRACTOR_CLASS = 1, 8


def write_bag(rig: SimulatedRig, path: Path) -> None:
    with open_bag_writer(path) as bag:
        for camera in rig.counts:
            _write_camera_info(bag, rig, camera)
        for frame in rig.read_frames(task=f"simulate {path.name}"):
            _write_frame(bag, frame)


def write_ground_truth(rig: SimulatedRig, path: Path, from_s: float = 0.0) -> None:
    """Write RGB boxes from `from_s` on. Those under MIN_VISIBLE_FRACTION are distractors."""
    lines, bounds = [], rig.rig.shared_bounds
    for index in range(rig.counts["thermal"]):
        time_s = index / rig.scene.thermal_hz
        if time_s < from_s:
            continue
        ground_truth = rig.get_ground_truth(time_s)
        fractions = ground_truth.visible * boxes.compute_visible_fraction(ground_truth.xyxy, bounds)
        clipped = boxes.clip_boxes(ground_truth.xyxy, bounds)
        for track_id, (box, fraction) in enumerate(zip(clipped, fractions, strict=True), 1):
            is_scored = fraction >= MIN_VISIBLE_FRACTION
            class_id = PEDESTRIAN_CLASS if is_scored else DISTRACTOR_CLASS
            xywh = ",".join(f"{value:.2f}" for value in (*box[:2], *boxes.get_box_sizes(box)))
            lines.append(
                f"{index + 1},{track_id},{xywh},{int(is_scored)},{class_id},{fraction:.2f}\n"
            )
    write_text(path, "".join(lines))


def _write_frame(bag: BagWriter, frame: Frame) -> None:
    header = bag.create_header(frame.stamp_ns, frame.frame_id)
    if frame.camera == "rgb":
        jpeg = cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].ravel()
        message = bag.create_message("sensor_msgs/msg/CompressedImage", header, "jpeg", jpeg)
        bag.write("/rgb/image/compressed", frame.stamp_ns, message)
        return
    message = bag.create_message(
        "sensor_msgs/msg/Image",
        header=header,
        height=frame.size[1],
        width=frame.size[0],
        encoding="mono16",
        is_bigendian=0,
        step=2 * frame.size[0],
        data=frame.image.view(np.uint8).ravel(),
    )
    bag.write("/thermal/image", frame.stamp_ns, message)


def _write_camera_info(bag: BagWriter, rig: SimulatedRig, camera: Camera) -> None:
    model, (width, height) = rig.get_camera_model(camera), rig.sizes[camera]
    projection = np.array([[model.fx, 0, model.cx, 0], [0, model.fy, model.cy, 0], [0, 0, 1, 0]])
    message = bag.create_message(
        "sensor_msgs/msg/CameraInfo",
        header=bag.create_header(START_NS, camera),
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=projection[:, :3].ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
        binning_x=0,
        binning_y=0,
        roi=bag.create_message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )
    bag.write(f"/{camera}/camera_info", START_NS, message)
