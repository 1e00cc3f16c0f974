import pytest

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.sources.topics import get_camera_info_topic, select_topics

COLOR_TOPIC = "/camera/color/image_raw"


def test_topics_are_selected_by_name_or_listed_in_the_error():
    topics = [COLOR_TOPIC, f"{COLOR_TOPIC}/compressed", "/camera/depth/image", "/boson/image"]
    assert select_topics("bag", topics, {}) == {"rgb": COLOR_TOPIC, "thermal": "/boson/image"}
    with pytest.raises(BadInputError, match=r"--rgb-topic.*/left/image"):
        select_topics("bag", [*topics, "/left/image"], {})
    with pytest.raises(BadInputError, match=r"no image topic /missing.*/boson/image"):
        select_topics("bag", topics, {"thermal": "/missing"})


@pytest.mark.parametrize(
    "topic",
    [
        "/camera/ir/image_raw",
        "/camera/left_ir/image_raw",
        "/camera/infra1/image_rect_raw",
        "/kinect2/sd/image_ir",
        "/ir/image_raw",
        "/device_0/sensor_0/Infrared_1/image/data",
    ],
)
def test_near_infrared_topic_is_selected_only_on_request(topic, caplog):
    topics = [COLOR_TOPIC, topic]
    assert select_topics("bag", topics, {}) == {"rgb": COLOR_TOPIC}
    assert topic in caplog.text
    assert select_topics("bag", [*topics, "/lepton/image"], {})["thermal"] == "/lepton/image"
    assert select_topics("bag", topics, {"thermal": topic})["thermal"] == topic


@pytest.mark.parametrize(
    ("topic", "encoding", "expected"),
    [
        ("/flir_camera/image_raw", "bayer_rggb8", "rgb"),
        ("/flir_camera/image_raw", "", "rgb"),
        ("/flir_camera/image_raw", "mono16", "thermal"),
        ("/flir/image_raw", "bayer_gbrg16", "rgb"),
        ("/flir_blackfly/image_raw", "bgr8", "rgb"),
        ("/flir_boson/image_raw", "mono8", "thermal"),
        ("/ir_camera/image_raw", "mono8", "thermal"),
        ("/thermal/color_image", "bgr8", "thermal"),
    ],
)
def test_camera_is_inferred_from_name_and_encoding(topic, encoding, expected):
    assert select_topics("bag", [topic], {}, lambda _: encoding) == {expected: topic}


def test_unnamed_16_bit_topic_is_not_assumed_to_be_rgb():
    with pytest.raises(BadInputError, match=r"--thermal-topic.*/image_raw"):
        select_topics("bag", ["/image_raw"], {}, lambda _: "mono16")


@pytest.mark.parametrize(
    ("image_topic", "expected"),
    [
        ("/depth/image_raw/compressedDepth", "/depth/camera_info"),
        ("/camera/image_raw/compressed", "/camera/camera_info"),
        ("/device_0/sensor_1/Color_0/image/data", "/device_0/sensor_1/Color_0/info/camera_info"),
    ],
)
def test_camera_info_topic_is_derived_from_the_image_topic(image_topic, expected):
    assert get_camera_info_topic(image_topic) == expected
