"""The `aligner` node: estimates and monitors the rig, and publishes synchronized frame pairs."""

from __future__ import annotations

from concurrent.futures import CancelledError
from functools import partial

import cv2
from sensor_msgs.msg import CompressedImage, Image

from rgbt_mpt.detection.normalization import NormalizationConfig, ThermalNormalizer
from rgbt_mpt.errors import BadFrameError
from rgbt_mpt.frames import CAMERAS, Frame
from rgbt_mpt.geometry.resize import scale_size
from rgbt_mpt.nodes.common.base_node import ERROR, OK, WARN, BaseNode, Health
from rgbt_mpt.nodes.common.camera_subscriber import CameraSubscriber
from rgbt_mpt.nodes.common.conversions import (
    LATCHED,
    convert_to_byte_array,
    create_header,
    create_image_message,
    create_rig_message,
    msg,
)
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.online.aligner import Aligner, BurstPair
from rgbt_mpt.rig.rig import Rig
from rgbt_mpt.settings import Settings


class AlignerNode(BaseNode):
    tolerates_dropped_images = True

    def __init__(self) -> None:
        super().__init__("aligner")
        self._pair_publisher = self.create_publisher(msg.ImagePair, "pairs", 10)
        self._rig_publisher = self.create_publisher(msg.Rig, "rig", LATCHED)
        self._image_publisher = self.create_publisher(Image, "aligned/image", 1)
        self._worker = self.create_worker(queue_size=16)
        self._aligner = Aligner(
            self.settings.with_overrides(threads=1),
            self.state,
            self._publish_rig,
            self._worker.stop_event,
        )
        self._normalizer = ThermalNormalizer(NormalizationConfig())
        self._cameras = {c: CameraSubscriber(self, c, self._on_frame, depth=3) for c in CAMERAS}
        for camera in self._cameras.values():
            camera.subscribe_camera_info()
        self.add_diagnostic("rig", self._get_health)

    def apply_settings(self, settings: Settings) -> None:
        self._aligner.apply_settings(settings)

    def _on_frame(self, frame: Frame) -> None:
        camera_model = self._cameras[frame.camera].get_camera_model(frame.size)
        self._aligner.camera_models[frame.camera] = camera_model
        self._worker.submit(partial(self._process_frame, frame))

    def _process_frame(self, frame: Frame) -> None:
        try:
            pairs, burst_pairs = self._aligner.add_frame(frame)
            for pair in burst_pairs if self._pair_publisher.get_subscription_count() else ():
                self._pair_publisher.publish(_create_pair_message(pair))
            rig = self._aligner.rig
            if (
                pairs
                and rig
                and pairs[-1].secondary
                and self._image_publisher.get_subscription_count()
            ):
                self._publish_aligned_image(pairs[-1].primary, pairs[-1].secondary, rig)
        except BadFrameError as error:
            self._cameras[frame.camera].report_bad_frame(error)
        except CancelledError:
            pass  # the node is shutting down

    def _publish_rig(self, rig: Rig) -> None:
        self._worker.error_message = ""
        self._rig_publisher.publish(create_rig_message(rig))

    def _publish_aligned_image(self, thermal: Frame, rgb: Frame, rig: Rig) -> None:
        white_hot = 255 - self._normalizer(thermal.image, thermal.stamp_s)
        size = scale_size(rig.rgb_size, min(max(rig.rgb_size), 640))
        self._image_publisher.publish(
            create_image_message(
                rig.warp_thermal_to_rgb(white_hot, size), rgb.stamp_ns, rgb.frame_id
            )
        )

    def _get_health(self) -> Health:
        rig = self._aligner.rig
        if self._worker.error_message:
            return ERROR, self._worker.error_message
        if self._aligner.warning or rig is None:
            return WARN, self._aligner.warning
        return OK, f"aligned, with a thermal delay of {rig.thermal_delay} s"


def _create_pair_message(pair: BurstPair) -> object:
    thermal, rgb = pair.thermal, CompressedImage()
    if pair.rgb:
        jpeg = cv2.imencode(
            ".jpg", pair.rgb.decode(pair.rgb.size[0]), [cv2.IMWRITE_JPEG_QUALITY, 90]
        )[1]
        rgb = CompressedImage(
            header=create_header(pair.rgb.stamp_ns, pair.rgb.frame_id),
            format="jpeg",
            data=convert_to_byte_array(jpeg),
        )
    return msg.ImagePair(
        thermal=create_image_message(thermal.image, thermal.stamp_ns, thermal.frame_id),
        thermal_form=thermal.encoding,
        rgb=rgb,
        rig=create_rig_message(pair.rig),
        burst=pair.burst_id,
        last_of_burst=pair.is_last,
    )


def main() -> None:
    run_node(AlignerNode, niceness=5)


if __name__ == "__main__":
    main()
