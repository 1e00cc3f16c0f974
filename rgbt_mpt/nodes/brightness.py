"""The `brightness` node: classifies the lighting of each RGB image."""

from __future__ import annotations

from rgbt_mpt.frames import Frame
from rgbt_mpt.nodes.common.base_node import BaseNode
from rgbt_mpt.nodes.common.camera_subscriber import CameraSubscriber
from rgbt_mpt.nodes.common.conversions import LATCHED, create_header, msg
from rgbt_mpt.nodes.common.runner import run_node
from rgbt_mpt.settings import Settings
from rgbt_mpt.switching.lighting_classifier import LightingClassifier


class BrightnessNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("brightness")
        self._classifier = LightingClassifier(self.settings)
        self._publisher = self.create_publisher(msg.Lighting, "lighting", LATCHED)
        CameraSubscriber(self, "rgb", self._publish_lighting)

    def apply_settings(self, settings: Settings) -> None:
        self._classifier.settings = settings

    def _publish_lighting(self, frame: Frame) -> None:
        lighting = self._classifier.classify(frame)
        message = msg.Lighting(
            header=create_header(frame.stamp_ns, frame.frame_id),
            usable=lighting.usable,
            score=lighting.score,
            reason=lighting.reason,
        )
        self._publisher.publish(message)


def main() -> None:
    run_node(BrightnessNode)


if __name__ == "__main__":
    main()
