"""Writes ROS 2 bags without ROS."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rgbt_mpt.file_io.atomic_write import write_atomically


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._typestore = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, Connection] = {}
        for name in ("Box", "TrackedPerson", "TrackedPersons"):
            definition = (Path(__file__).parents[1] / "messages" / f"{name}.msg").read_text()
            self._typestore.register(get_types_from_msg(definition, f"rgbt_mpt_msgs/msg/{name}"))

    def create_message(self, type_name: str, *values: Any, **fields: Any) -> Any:
        return self._typestore.types[type_name](*values, **fields)

    def create_header(self, stamp_ns: int, frame_id: str) -> Any:
        stamp = self.create_message("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9))
        return self.create_message("std_msgs/msg/Header", stamp, frame_id)

    def get_or_add_connection(self, topic: str, type_name: str) -> Connection:
        """Return the connection of `topic`, which is added on first use."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type_name, typestore=self._typestore
            )
        return self._connections[topic]

    def write(self, topic: str, received_ns: int, message: Any) -> None:
        data = self._typestore.serialize_cdr(message, message.__msgtype__)
        self._writer.write(
            self.get_or_add_connection(topic, message.__msgtype__), received_ns, data
        )


@contextmanager
def open_bag_writer(path: Path) -> Iterator[BagWriter]:
    """Write a bag directory, or a single file if `path` ends in .mcap or .db3."""
    storage = StoragePlugin.SQLITE3 if path.suffix == ".db3" else StoragePlugin.MCAP
    with write_atomically(path) as temporary_path:
        directory = temporary_path.with_name("bag")
        with Writer(directory, version=8, storage_plugin=storage) as writer:
            yield BagWriter(writer)
        is_single_file = path.suffix in (".mcap", ".db3")
        (directory / f"bag{path.suffix}" if is_single_file else directory).rename(temporary_path)
