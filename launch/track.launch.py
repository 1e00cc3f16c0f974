"""Track people. No image is stored."""

from functools import partial

from rgbt_mpt.nodes.common.launch_description import create_launch_description, create_nodes

NODE_NAMES = ["brightness", "tracker"]


def generate_launch_description():
    return create_launch_description(NODE_NAMES, partial(create_nodes, NODE_NAMES))
