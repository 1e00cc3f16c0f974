"""The `visualizer` node: an overlay image, markers and `Detection2DArray`, if subscribed to."""

from __future__ import annotations

from collections import defaultdict, deque
from functools import partial
from typing import Any

import cv2
import message_filters
import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from rgbt_mpt import drawing
from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import CAMERAS, Array, Camera, Frame
from rgbt_mpt.geometry.resize import scale_size
from rgbt_mpt.nodes.common.base_node import OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.conversions import (
    convert_to_byte_array,
    create_header,
    create_image_message,
    msg,
)
from rgbt_mpt.nodes.common.image_subscriber import ImageSubscriber
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.sources.image_decoding import create_frame_from_message
from rgbt_mpt.sources.pixel_formats import PixelConverter
from rgbt_mpt.sources.thermal_decoding import ThermalDecoder
from rgbt_mpt.sources.timestamps import get_header_stamp_ns

OVERLAY_LONG_SIDE = 800
JPEG_QUALITY = 80
TRAIL_POINT_COUNT = 90
MARKER_TYPES = {"body": Marker.SPHERE, "label": Marker.TEXT_VIEW_FACING, "trail": Marker.LINE_STRIP}
MARKER_ID_LIMIT = 2**31


class VisualizerNode(BaseNode):
    tolerates_dropped_images = True

    def __init__(self) -> None:
        super().__init__("visualizer")
        self._overlay = self.create_publisher(Image, "overlay/image", 1)
        self._compressed_overlay = self.create_publisher(
            CompressedImage, "overlay/image/compressed", 1
        )
        self._markers = self.create_publisher(MarkerArray, "markers", 10)
        self._detections = self.create_publisher(Detection2DArray, "detections", 10)
        self._converters = {camera: PixelConverter(camera) for camera in CAMERAS}
        self._thermal_decoder = ThermalDecoder(self.settings)
        self._normalizer = ThermalNormalizer(NormalizationConfig())
        self._trails: dict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=TRAIL_POINT_COUNT))
        self._persons_by_source = {camera: message_filters.SimpleFilter() for camera in CAMERAS}
        for camera, persons in self._persons_by_source.items():
            images = message_filters.SimpleFilter()
            topic = getattr(self.settings, f"{camera}_topic") or f"{camera}/image"
            ImageSubscriber(self, topic, images.signalMessage, 5, self._count_overlay_subscribers)
            synchronizer = message_filters.TimeSynchronizer([persons, images], 20)
            synchronizer.registerCallback(partial(self._publish_overlay, camera))
        self.create_subscription(msg.TrackedPersons, "persons", self._handle_persons, 10)
        self.add_diagnostic("persons", self._get_health)

    def _count_overlay_subscribers(self) -> int:
        return sum(p.get_subscription_count() for p in (self._overlay, self._compressed_overlay))

    def _handle_persons(self, message: Any) -> None:
        if self._count_overlay_subscribers():
            self._persons_by_source[message.source].signalMessage(message)
        if self._detections.get_subscription_count():
            detections = [_create_detection(message.header, person) for person in message.persons]
            self._detections.publish(Detection2DArray(header=message.header, detections=detections))
        if self._markers.get_subscription_count():
            self._markers.publish(MarkerArray(markers=self._create_markers(message)))

    def _publish_overlay(self, camera: Camera, persons_message: Any, image_message: Any) -> None:
        try:
            stamp_ns = get_header_stamp_ns(image_message)
            frame = create_frame_from_message(
                camera, image_message, stamp_ns, converter=self._converters[camera]
            )
            overlay = self._draw_overlay(self._thermal_decoder.decode(frame), persons_message)
        except BadFrameError:
            return  # the tracker reports it
        if self._overlay.get_subscription_count():
            self._overlay.publish(create_image_message(overlay, stamp_ns, frame.frame_id))
        if self._compressed_overlay.get_subscription_count():
            jpeg = cv2.imencode(".jpg", overlay, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            compressed = CompressedImage(
                header=create_header(stamp_ns, frame.frame_id),
                format="bgr8; jpeg compressed bgr8",
                data=convert_to_byte_array(jpeg),
            )
            self._compressed_overlay.publish(compressed)

    def _draw_overlay(self, frame: Frame, message: Any) -> Array:
        is_rgb = frame.camera == "rgb"
        image = frame.image if is_rgb else self._normalizer(frame.image, frame.stamp_s)
        image = cv2.resize(image, scale_size(frame.size, OVERLAY_LONG_SIDE))
        overlay = drawing.convert_to_bgr(image)
        boxes = [person.source_box for person in message.persons]
        xyxy = [(box.left, box.top, box.left + box.width, box.top + box.height) for box in boxes]
        drawing.draw_tracks(
            overlay,
            np.array([person.id for person in message.persons]),
            np.reshape(xyxy, (-1, 4)) * OVERLAY_LONG_SIDE / max(frame.size),
            np.array([person.missed for person in message.persons]),
        )
        drawing.draw_text(overlay, f"{message.camera}: {message.status}  {message.reason}")
        return overlay

    def _create_markers(self, message: Any) -> list[Marker]:
        persons = {person.id: person for person in message.persons if person.has_position}
        header = Header(stamp=message.ros_stamp, frame_id=message.position_frame)
        markers = []
        for track_id in self._trails.keys() - persons.keys():
            del self._trails[track_id]
            markers += [
                Marker(header=header, ns=name, id=track_id % MARKER_ID_LIMIT, action=Marker.DELETE)
                for name in MARKER_TYPES
            ]
        for track_id, person in persons.items():
            self._trails[track_id].append(person.position)
            markers += [self._create_marker(header, name, person) for name in MARKER_TYPES]
        return markers

    def _create_marker(self, header: Header, name: str, person: Any) -> Marker:
        red, green, blue = drawing.get_track_color(person.id)
        marker = Marker(
            header=header,
            ns=name,
            id=person.id % MARKER_ID_LIMIT,
            type=MARKER_TYPES[name],
            lifetime=Duration(sec=1),
            color=ColorRGBA(r=red, g=green, b=blue, a=0.2 if person.missed else 0.5),
        )
        if name == "trail":
            # RViz rejects a line strip of one point.
            marker.scale.x, marker.points = 0.04, [*self._trails[person.id], person.position]
        elif name == "label":
            marker.scale.z, marker.text, marker.pose.position = 0.4, str(person.id), person.position
            marker.color = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        else:
            marker.scale.x = marker.scale.y = marker.scale.z = 0.5
            marker.pose.position = person.position
        return marker

    def _get_health(self) -> Health:
        topic = self.resolve_topic_name("persons")
        return (OK, topic) if self.count_publishers(topic) else (WARN, f"nothing publishes {topic}")


def _create_detection(header: Header, person: Any) -> Detection2D:
    detection, box = Detection2D(header=header, id=str(person.id)), person.box
    detection.bbox.center.position.x = box.left + box.width / 2
    detection.bbox.center.position.y = box.top + box.height / 2
    detection.bbox.size_x, detection.bbox.size_y = box.width, box.height
    hypothesis = ObjectHypothesisWithPose()
    hypothesis.hypothesis.class_id, hypothesis.hypothesis.score = "person", person.score
    hypothesis.pose.pose.position = person.position
    detection.results.append(hypothesis)
    return detection


def main() -> None:
    run_node(VisualizerNode, niceness=5)


if __name__ == "__main__":
    main()
