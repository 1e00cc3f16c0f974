"""Assigning image topics to the RGB and the thermal camera."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.frames import CAMERAS, Camera

log = logging.getLogger(__name__)

_THERMAL_NAME = re.compile(r"lwir|lepton|boson|flir|optris|seek|infiray|topdon|(?<![a-z])ir_?cam")
_COLOR_NAME = re.compile(r"rgb(?!t)|colou?r|visible|blackfly|grasshopper|chameleon")
# The default namespace of FLIR's Spinnaker driver, which serves visible and thermal cameras.
_SPINNAKER_NAME = re.compile(r"flir_camera(?![a-z])")
# Depth cameras publish their near-infrared image under these names.
_NEAR_INFRARED_NAME = re.compile(r"(?<![a-z])(n?ir|infra|infrared)(?![a-z])")
_DERIVED_IMAGE_NAME = re.compile(r"depth|disparity|(mask|overlay/image|aligned/image)$")
_RAW_MONO_ENCODING = re.compile(r"mono16|(16|32|64)[usf]c1")


def get_camera_info_topic(image_topic: str) -> str:
    """Return the sibling `camera_info` topic of `image_topic`."""
    if re.search(r"/sensor_\d+/\w+/image/data$", image_topic):  # a RealSense SDK recording
        return image_topic.removesuffix("image/data") + "info/camera_info"
    namespace, slash, _ = re.sub(r"/compressed(Depth)?$", "", image_topic).rpartition("/")
    return f"{namespace}{slash}camera_info"


def select_topics(
    origin: object,
    topics: list[str],
    requested: Mapping[Camera, str],
    get_encoding: Callable[[str], str] = lambda _: "",
) -> dict[Camera, str]:
    """Return the `requested` topics, and for the other cameras the only matching one of `topics`.

    `origin` starts the error messages. `get_encoding` returns a topic's encoding, or "".
    """
    if not topics:
        raise BadInputError(f"{origin} contains no image messages")
    listing = f"its image topics are {', '.join(sorted(topics))}"
    selected: dict[Camera, str] = {}
    for camera, name in requested.items():
        if name:
            matches = [topic for topic in topics if topic.strip("/") == name.strip("/")]
            if not matches:
                raise BadInputError(f"{origin} has no image topic {name}; {listing}")
            selected[camera] = matches[0]
    if len(set(selected.values())) < len(selected):
        raise BadInputError(f"rgb_topic and thermal_topic are both {selected['rgb']}; {listing}")
    if len(selected) == len(CAMERAS):
        return selected

    selected_base_topics = {topic.removesuffix("/compressed") for topic in selected.values()}
    cameras_by_topic = {
        topic: _classify_topic(topic.lower(), get_encoding(topic).lower())
        for topic in topics
        if topic.removesuffix("/compressed") not in selected_base_topics
        and not (topic.endswith("/compressed") and topic.removesuffix("/compressed") in topics)
        and not _DERIVED_IMAGE_NAME.search(topic.lower().removesuffix("/compressed"))
    }
    for camera in CAMERAS:
        candidates = [topic for topic in cameras_by_topic if cameras_by_topic[topic] == camera]
        if camera in selected or not candidates:
            continue
        if len(candidates) > 1:
            raise BadInputError(
                f"{origin}: select the {camera} camera with --{camera}-topic; {listing}"
            )
        selected[camera] = candidates[0]
    if not selected:
        raise BadInputError(
            f"{origin}: select a camera with --rgb-topic or --thermal-topic; {listing}"
        )
    unassigned = [topic for topic, camera in cameras_by_topic.items() if camera is None]
    if unassigned and "thermal" not in selected:
        log.warning(
            "%s: ignored %s, which may be near-infrared or depth; select a thermal (LWIR) camera "
            "with --thermal-topic",
            origin,
            ", ".join(unassigned),
        )
    return {camera: selected[camera] for camera in CAMERAS if camera in selected}


def _classify_topic(name: str, encoding: str) -> Camera | None:
    """Return the camera for a lowercase topic `name` and `encoding`, or None if ambiguous."""
    is_raw_mono = bool(_RAW_MONO_ENCODING.fullmatch(encoding))
    if encoding.startswith("bayer"):
        return "rgb"
    if "therm" in name:
        return "thermal"
    if _COLOR_NAME.search(name):
        return "rgb"
    if _THERMAL_NAME.search(_SPINNAKER_NAME.sub("", name)):
        return "thermal"
    if _SPINNAKER_NAME.search(name):
        return "thermal" if is_raw_mono else "rgb"
    return None if is_raw_mono or _NEAR_INFRARED_NAME.search(name) else "rgb"
