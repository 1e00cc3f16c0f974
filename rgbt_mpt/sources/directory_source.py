"""Image directories and video files as a source."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

from rgbt_mpt.errors import BadFrameError, BadInputError
from rgbt_mpt.frames import Array, Camera, Frame, get_image_size
from rgbt_mpt.settings import SourceSettings, ThermalSettings
from rgbt_mpt.sources.base import Entry, FrameFactory, Source
from rgbt_mpt.sources.image_decoding import (
    create_frame_from_file_bytes,
    load_npy_image,
    validate_image_size,
)
from rgbt_mpt.sources.image_sequences import (
    are_lengths_similar,
    assign_timestamps,
    discard_timestamps,
    list_image_sequence,
)
from rgbt_mpt.sources.pixel_formats import PixelConverter
from rgbt_mpt.sources.video_reader import VideoFrame, VideoReader

MAX_IMAGE_FILE_BYTES = 512 << 20

_StampedEntry = tuple[int, Camera, FrameFactory]


class DirectorySource(Source):
    """Each of `stream_paths` is a directory of images or a video file."""

    def __init__(
        self,
        path: Path,
        stream_paths: Mapping[Camera, Path],
        settings: SourceSettings,
        thermal_settings: ThermalSettings,
    ) -> None:
        super().__init__(path, dict.fromkeys(stream_paths, 0), thermal_settings)
        self.input_paths += stream_paths.values()
        self._converters = {camera: PixelConverter(camera) for camera in stream_paths}
        self._videos = {
            camera: VideoReader(stream_path, settings.fps)
            for camera, stream_path in stream_paths.items()
            if not stream_path.is_dir()
        }
        sequences = {
            camera: list_image_sequence(stream_path)
            for camera, stream_path in stream_paths.items()
            if stream_path.is_dir()
        }
        has_explicit_rate = settings.stills or "fps" in settings.model_fields_set
        if has_explicit_rate:
            sequences = {camera: discard_timestamps(s) for camera, s in sequences.items()}
        self._image_paths = {camera: sequence.paths for camera, sequence in sequences.items()}
        self._stamps_ns = assign_timestamps(path, sequences, settings.fps, settings.stills)
        self.counts |= {camera: len(paths) for camera, paths in self._image_paths.items()}
        self.counts |= {camera: video.frame_count for camera, video in self._videos.items()}
        # A video has no absolute time, so it starts with the other camera's first image.
        self._video_start_ns = min((stamps[0] for stamps in self._stamps_ns.values()), default=0)
        if not has_explicit_rate and not any(s.stamps_ns for s in sequences.values()):
            self._validate_default_fps(settings.fps)

    def _validate_default_fps(self, fps: float) -> None:
        """Reject a default `fps` that gives an image sequence another duration than the video."""
        for camera, paths in self._image_paths.items():
            for video in self._videos.values():
                duration_s = video.frame_count / video.fps
                if duration_s and not are_lengths_similar(len(paths), duration_s * fps):
                    raise BadInputError(
                        f"{video.path} lasts {duration_s:.1f} s, but the {len(paths)} {camera} "
                        f"images last {len(paths) / fps:.1f} s at the default fps of {fps:g}; "
                        "set --fps to their frame rate"
                    )

    def _iterate_entries(self, cameras: Collection[Camera]) -> Iterator[Entry]:
        streams = [
            self._iterate_video(camera) if camera in self._videos else self._iterate_files(camera)
            for camera in cameras
        ]
        # At equal stamps RGB comes first, so its lighting is known when the thermal frame arrives.
        for _, camera, create_frame in heapq.merge(*streams, key=lambda entry: entry[:2]):
            yield camera, create_frame

    def _iterate_files(self, camera: Camera) -> Iterator[_StampedEntry]:
        for stamp_ns, path in zip(self._stamps_ns[camera], self._image_paths[camera], strict=True):
            yield stamp_ns, camera, partial(self._create_file_frame, camera, path, stamp_ns)

    def _iterate_video(self, camera: Camera) -> Iterator[_StampedEntry]:
        for image in self._videos[camera].read_images(self.report_problem):
            stamp_ns = self._video_start_ns + round(image.time_s * 1e9)
            yield stamp_ns, camera, partial(self._create_video_frame, camera, image, stamp_ns)

    def _create_file_frame(
        self, camera: Camera, path: Path, stamp_ns: int, sequence_number: int
    ) -> Frame:
        try:
            if (byte_count := path.stat().st_size) > MAX_IMAGE_FILE_BYTES:
                raise BadFrameError(
                    f"the file has {byte_count >> 20} MB, above the limit of "
                    f"{MAX_IMAGE_FILE_BYTES >> 20} MB"
                )
            if path.suffix.lower() == ".npy":
                pixels = load_npy_image(path)
                frame = self._wrap_pixels(camera, pixels, stamp_ns, sequence_number, "NPY")
            else:
                frame = create_frame_from_file_bytes(
                    camera, path.read_bytes(), stamp_ns, sequence_number, self._converters[camera]
                )
        except (BadFrameError, OSError) as error:
            raise BadFrameError(f"{path.name}: {error}") from None
        frame.name = path.stem
        return frame

    def _create_video_frame(
        self, camera: Camera, image: VideoFrame, stamp_ns: int, _decoded_count: int
    ) -> Frame:
        # The index counts corrupt frames too, so that frame numbers still match annotations.
        return self._wrap_pixels(camera, image.pixels, stamp_ns, image.index + 1, "video")

    def _wrap_pixels(
        self, camera: Camera, pixels: Array, stamp_ns: int, sequence_number: int, container: str
    ) -> Frame:
        return Frame(
            camera,
            stamp_ns,
            validate_image_size(get_image_size(pixels)),
            lambda _: self._converters[camera].convert(pixels),
            sequence_number,
            encoding=f"{8 * pixels.itemsize}-bit {container}",
        )
