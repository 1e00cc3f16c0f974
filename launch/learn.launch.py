"""Track people, calibrate and train. Thermal images of people are stored in state_dir."""

from rgbt_mpt.nodes.common.launch_description import create_launch_description, create_nodes

ROLES = {"robot": ["brightness", "tracker", "aligner"], "workstation": ["teacher", "student"]}
ROLES["all"] = ROLES["robot"] + ROLES["workstation"]


def create_actions(arguments):
    if arguments["role"] not in ROLES:
        raise ValueError(f"role must be one of {', '.join(ROLES)}, got {arguments['role']!r}")
    return create_nodes(ROLES[arguments["role"]], arguments)


def generate_launch_description():
    role = ("all", "all, or robot on one machine and workstation on another.")
    return create_launch_description(ROLES["all"], create_actions, role=role)
