"""Track people in a recording, on its own clock. No image is stored."""

from rgbt_mpt.nodes.common.launch_description import (
    create_launch_description,
    create_node,
    create_nodes,
    parse_boolean,
    read_setting_declarations,
)


def create_actions(arguments):
    player = create_node(
        "player",
        arguments,
        source=arguments["bag"],
        loop=parse_boolean(arguments, "loop"),
        rate=float(arguments["rate"]),
    )
    # The topic settings name topics in the recording. The player publishes on the default names.
    default_topics = {
        name: setting["default"]
        for name, setting in read_setting_declarations().items()
        if name.endswith("_topic")
    }
    return [player, *create_nodes(["brightness", "tracker"], arguments, **default_topics)]


def generate_launch_description():
    return create_launch_description(
        ["player", "brightness", "tracker"],
        create_actions,
        bag=(None, "A bag, or any other source."),
        loop=("false", "Restart at the end."),
        rate=("1.0", "Playback speed, where 1 is real time."),
        use_sim_time=("true", "Use the recording's clock."),
    )
