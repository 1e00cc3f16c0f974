"""Track people, and have a running Nav2 follow the person whom the service `follow` selects."""

from rgbt_mpt.nodes.common.launch_description import (
    create_launch_description,
    create_node,
    create_nodes,
    parse_boolean,
    require_packages,
)

# Nav2 needs poses in a frame that does not move with the robot.
TRACKER_DEFAULTS = {"fixed_frame": "odom"}


def create_actions(arguments):
    require_packages("follow.launch.py", "nav2_msgs")
    nodes = create_nodes(["nav2_follower"], arguments)
    if parse_boolean(arguments, "tracker"):
        nodes.append(create_node("brightness", arguments))
        nodes.append(create_node("tracker", arguments, [TRACKER_DEFAULTS]))
    return nodes


def generate_launch_description():
    return create_launch_description(
        ["brightness", "tracker", "nav2_follower"],
        create_actions,
        tracker=("true", "Start the tracker; false if learn.launch.py runs it."),
    )
