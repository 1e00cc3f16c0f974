"""Settings for metric positions."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rgbt_mpt.settings.base import SettingsGroup

DISABLED_TOPIC = "none"


class PositionSettings(SettingsGroup):
    """Positions"""

    rgb_fov_deg: float = Field(
        default=0, ge=0, lt=180, description="Horizontal field of view, used without camera_info."
    )
    camera_height_m: float = Field(
        default=0, ge=0, le=100, description="Camera height above the floor; 0 takes it from TF."
    )
    camera_pitch_deg: float = Field(
        default=0, gt=-80, lt=80, description="Camera pitch, positive down; 0 takes it from TF."
    )
    fixed_frame: str = Field(
        default="",
        description="The TF frame of the positions, such as odom; if empty, the image's frame_id.",
    )
    floor_frame: str = Field(
        default="",
        description="A level TF frame on the floor; if empty, base_footprint or else base_link.",
    )
    camera_axes: Literal["auto", "optical", "body"] = Field(
        default="auto",
        description="The REP 103 axes of the image's frame_id; auto uses TF, or else the name.",
    )
    position_timeout_s: float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="A position becomes unknown this long after its last range measurement.",
    )


class PositionTopicSettings(SettingsGroup):
    """Range sensors"""

    depth_topic: str = Field(
        default="",
        description="The depth image; if empty, depth/image, or detected in a bag; none disables.",
    )
    scan_topic: str = Field(
        default="",
        description="The LaserScan; if empty, scan, or detected in a bag; none disables.",
    )
    points_topic: str = Field(
        default="",
        description="The PointCloud2; if empty, points, or detected in a bag; none disables.",
    )
