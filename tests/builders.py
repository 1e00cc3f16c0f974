"""Builders of messages, frames and detections."""

from types import SimpleNamespace

import cv2
import numpy as np

from rgbt_mpt.geometry.boxes import Detections
from rgbt_mpt.settings import Settings
from rgbt_mpt.sources.image_decoding import create_frame_from_message
from rgbt_mpt.sources.thermal_decoding import ThermalDecoder

HEADER = SimpleNamespace(frame_id="", stamp=SimpleNamespace(sec=1, nanosec=0))


def make_raw_message(image, encoding, *, big_endian=False, padding=0, height=None):
    rows = np.ascontiguousarray(image.byteswap() if big_endian else image)
    rows = np.pad(rows.reshape(len(image), -1).view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        header=HEADER,
        height=height or image.shape[0],
        width=image.shape[1],
        encoding=encoding,
        is_bigendian=big_endian,
        step=rows.shape[1],
        data=rows.tobytes(),
    )


def make_compressed_message(image, suffix, ros_format):
    return SimpleNamespace(
        header=HEADER, format=ros_format, data=cv2.imencode(suffix, image)[1].tobytes()
    )


def make_frame(camera, message, stamp_s=1.0, **settings):
    frame = create_frame_from_message(camera, message, round(stamp_s * 1e9))
    return ThermalDecoder(Settings(**settings)).decode(frame)


def make_detections(*lefts, score=0.9, top=100, height=120):
    xyxy = [[left, top, left + height / 3, top + height] for left in lefts]
    return Detections(np.array(xyxy, float).reshape(-1, 4), np.full(len(lefts), score))


def write_images(directory, images):
    directory.mkdir(parents=True)
    for number, image in enumerate(images, 1):
        (directory / f"{number}.png").write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return directory.parent
