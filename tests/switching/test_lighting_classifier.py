import cv2
import numpy as np

from rgbt_mpt.frames import Frame
from rgbt_mpt.settings import Settings
from rgbt_mpt.switching.lighting_classifier import LightingClassifier, measure_lighting

LIT = np.linspace(70, 200, 64).astype(np.uint8)[None, :, None].repeat(48, 0).repeat(3, 2)


def test_rgb_is_unusable_at_once_and_usable_after_recover_s():
    classifier = LightingClassifier(Settings(recover_s=1.0))
    frames = [(0, LIT), (0.1, LIT // 16), (0.2, LIT), (1.0, LIT), (1.2, LIT)]
    reasons = [classifier.classify(Frame.of("rgb", *frame)).reason for frame in frames]
    assert reasons == ["lit", "dark", "dark", "dark", "lit"]


def test_real_day_and_night_stills_are_separated(data):
    def get_usable_fraction(directory):
        frames = (Frame.of("rgb", 0, cv2.imread(str(path))) for path in directory.rglob("*.jpg"))
        return np.mean([measure_lighting(frame, Settings()).usable for frame in frames])

    assert get_usable_fraction(data / "msrs/day/rgb") > 0.95
    assert get_usable_fraction(data / "msrs/night-rgb") < 0.05
