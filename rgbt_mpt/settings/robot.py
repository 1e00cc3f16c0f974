"""Settings that only nodes use."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from rgbt_mpt.settings.base import SettingsGroup


class RobotSettings(SettingsGroup):
    """On a robot"""

    state_dir: str = Field(
        default="~/.ros/rgbt_mpt",
        description="Holds the rig, the data set and the models, in one directory per namespace.",
    )


class LifecycleSettings(SettingsGroup):
    """The tracker's lifecycle"""

    start_active: bool = Field(
        default=True,
        description="Configure and activate at start-up. Turn it off for a lifecycle manager.",
    )


class FollowSettings(SettingsGroup):
    """Following with Nav2"""

    follow_action: Literal["auto", "follow_object", "navigate_to_pose"] = Field(
        default="auto",
        description="The Nav2 action to drive. auto is follow_object if its server is running, "
        "and otherwise navigate_to_pose with follow_point.xml.",
    )
    follow_distance_m: float = Field(
        default=0,
        ge=0,
        le=100,
        description="Stand-off distance from the person; 0 keeps Nav2's own, 1 m by default.",
    )
