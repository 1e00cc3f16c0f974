"""ROS 2 and ROS 1 bags as a source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import Camera, Frame
from rgbt_mpt.rig.camera_model import CameraModel
from rgbt_mpt.settings import SourceSettings, ThermalSettings
from rgbt_mpt.sources.bag_reader import BagFile, list_bag_files
from rgbt_mpt.sources.base import Entry, Source, TopicMessage
from rgbt_mpt.sources.deserialization import deserialize_message
from rgbt_mpt.sources.image_decoding import create_frame_from_message, get_message_encoding
from rgbt_mpt.sources.pixel_formats import PixelConverter
from rgbt_mpt.sources.timestamps import TimestampResolver
from rgbt_mpt.sources.topics import get_camera_info_topic, select_topics

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"


class BagSource(Source):
    def __init__(
        self, path: Path, settings: SourceSettings, thermal_settings: ThermalSettings
    ) -> None:
        super().__init__(path, {}, thermal_settings)
        self._files = [BagFile(file, self.report_problem) for file in list_bag_files(path)]
        self.input_paths += [file.path for file in self._files]
        image_counts = Counter[str]()
        for file in self._files:
            for (topic, type_name), count in file.counts.items():
                self.topic_types[topic] = type_name
                if type_name in IMAGE_TYPES:
                    image_counts[topic] += count
        self.topics = select_topics(
            path,
            list(image_counts),
            {"rgb": settings.rgb_topic, "thermal": settings.thermal_topic},
            self._read_encoding,
        )
        self.counts = {camera: image_counts[topic] for camera, topic in self.topics.items()}
        self._converters = {camera: PixelConverter(camera) for camera in self.topics}

    def get_camera_model(self, camera: Camera) -> CameraModel | None:
        for message in self.read_messages([get_camera_info_topic(self.topics[camera])]):
            if message.type_name == CAMERA_INFO_TYPE:
                with suppress(BadFrameError):
                    return CameraModel.from_camera_info(
                        message.deserialize(), self.sizes[camera], camera, self.topics[camera]
                    )
        return None

    def read_messages(self, topics: Collection[str]) -> Iterator[TopicMessage]:
        for file in self._files:
            if channels := {channel for channel in file.counts if channel[0] in topics}:
                for (topic, type_name), received_ns, data in file.read_records(channels):
                    deserialize = partial(deserialize_message, data, type_name, file.is_ros1)
                    yield TopicMessage(topic, type_name, received_ns, deserialize)

    def _iterate_entries(self, cameras: Collection[Camera]) -> Iterator[Entry]:
        return (entry for entry in self._iterate_records(cameras, ()) if isinstance(entry, tuple))

    def _iterate_records(
        self, cameras: Collection[Camera], topics: Collection[str]
    ) -> Iterator[Entry | TopicMessage]:
        cameras_by_topic = {self.topics[camera]: camera for camera in cameras}
        resolvers = {camera: TimestampResolver() for camera in cameras}
        for message in self.read_messages({*cameras_by_topic, *topics}):
            if message.topic in topics:
                yield message
            if message.topic in cameras_by_topic and message.type_name in IMAGE_TYPES:
                camera = cameras_by_topic[message.topic]
                yield camera, partial(self._create_frame, camera, message, resolvers[camera])

    def _create_frame(
        self,
        camera: Camera,
        message: TopicMessage,
        resolve_timestamp: TimestampResolver,
        sequence_number: int,
    ) -> Frame:
        image = message.deserialize()
        stamp_ns = resolve_timestamp(image, message.received_ns)
        frame = create_frame_from_message(
            camera, image, stamp_ns, sequence_number, self._converters[camera]
        )
        frame.received_ns = message.received_ns
        return frame

    def _read_encoding(self, topic: str) -> str:
        """Return the encoding of the first valid image on `topic`, or "" if there is none."""
        for message in self.read_messages([topic]):
            if message.type_name in IMAGE_TYPES:
                with suppress(BadFrameError):
                    return get_message_encoding(message.deserialize())
        return ""
