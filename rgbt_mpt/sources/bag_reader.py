"""Reading the storage files of a bag independently: without metadata, and despite corruption."""

from __future__ import annotations

import bz2
import io
import shutil
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import lz4.frame
import zstandard
from rosbags import rosbag1, rosbag2

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.sources.base import get_natural_sort_key

BAG_SUFFIXES = (".bag", ".bag.active", ".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
MAX_RECORD_BYTES = 1 << 29
MIN_SKIP_NS = 10**7
"""The first time step over a corrupt region; it doubles until reading succeeds."""
MAX_SKIPPED_ROW_COUNT = 1 << 32
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_OP_MESSAGE, _OP_CHUNK, _OP_CONNECTION = b"\x02", b"\x05", b"\x07"

Channel = tuple[str, str]
"""The topic and the type name."""
Record = tuple[Channel, int, bytes]
"""The channel, the receive time in nanoseconds and the serialized message."""


def list_bag_files(path: Path) -> list[Path]:
    """Return the storage files of `path` in recording order; none if `path` is not a bag."""
    if path.name == "metadata.yaml":
        path = path.parent
    candidates = [path] if path.is_file() else path.iterdir()
    files = [file for file in candidates if file.name.endswith(BAG_SUFFIXES)]
    # `ros2 bag play` leaves a decompressed copy beside a compressed file.
    unique_files = [
        file
        for file in files
        if file.with_name(f"{file.name}.zstd") not in files and not file.name.startswith(".")
    ]
    return sorted(unique_files, key=lambda file: get_natural_sort_key(file.name))


class BagFile:
    """One storage file. `report_problem` receives a description of any corruption."""

    def __init__(self, path: Path, report_problem: Callable[[str], None]) -> None:
        self.path = self._readable_path = path
        self.is_ros1 = path.name.endswith((".bag", ".bag.active"))
        """True if the messages have ROS 1 serialization, which an MCAP file can hold too."""
        self._report_problem = report_problem
        self._is_truncated = False
        self._start_ns = self._end_ns = 0
        self._create_readable_copy()
        # A permission error must be raised here, or it would be reported as corruption.
        self._readable_path.open("rb").close()
        self.counts = self._read_index()
        self._is_indexed = bool(self.counts)
        if not self.counts and self._readable_path.suffix == ".mcap":
            self.counts = self._read_mcap_summary()
        self.counts = self.counts or self._count_by_scanning()

    def read_records(self, channels: Collection[Channel]) -> Iterator[Record]:
        """Yield the readable records of `channels`; an index allows resuming after corruption."""
        record_count, last_ns, skip_ns, has_failed = 0, self._start_ns, 0, False
        while not skip_ns or last_ns + skip_ns <= self._end_ns:
            try:
                for record in self._iterate_records(channels, skip_ns and last_ns + skip_ns):
                    record_count, last_ns, skip_ns = record_count + 1, max(record[1], last_ns), 0
                    yield record
                break
            except Exception:  # each library has its own exceptions for truncated or invalid data
                skip_ns, has_failed = 2 * skip_ns or MIN_SKIP_NS, True
            if not self._is_indexed or self._readable_path.suffix == ".db3":
                break
        if has_failed and not self._is_truncated:
            topics = ", ".join(sorted(topic for topic, _ in channels))
            self._report_problem(
                f"{self.path} is corrupt: read {record_count} of "
                f"{sum(self.counts[channel] for channel in channels)} messages on {topics}"
            )

    def _iterate_records(
        self, channels: Collection[Channel] | None, start_ns: int = 0
    ) -> Iterator[Record]:
        path = self._readable_path
        if path.suffix == ".db3":
            return _read_sqlite_records(path, channels)
        if channels is not None and self._is_indexed:
            return self._read_indexed_records(channels, start_ns)
        records = _read_mcap_records(path) if path.suffix == ".mcap" else _read_ros1_records(path)
        return (record for record in records if channels is None or record[0] in channels)

    def _open_rosbags_reader(self) -> rosbag1.Reader | rosbag2.Reader:
        path = self._readable_path
        return rosbag1.Reader(path) if self.is_ros1 else rosbag2.Reader(path)

    def _read_indexed_records(
        self, channels: Collection[Channel], start_ns: int
    ) -> Iterator[Record]:
        with self._open_rosbags_reader() as reader:
            if connections := [c for c in reader.connections if (c.topic, c.msgtype) in channels]:
                for connection, received_ns, data in reader.messages(connections, start_ns or None):
                    yield (connection.topic, connection.msgtype), received_ns, data

    def _read_index(self) -> Counter[Channel]:
        """Set the time range and return the message counts; none if `rosbags` rejects the file."""
        counts = Counter[Channel]()
        with suppress(Exception), self._open_rosbags_reader() as reader:
            self._start_ns, self._end_ns = reader.start_time, reader.end_time
            for connection in reader.connections:
                counts[connection.topic, connection.msgtype] += connection.msgcount
        return +counts

    def _read_mcap_summary(self) -> Counter[Channel]:
        """Set `is_ros1` and count the messages of a file whose profile `rosbags` rejects."""
        from mcap.reader import NonSeekingReader, SeekingReader

        counts = Counter[Channel]()
        with suppress(Exception), self._readable_path.open("rb") as file:
            header = NonSeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_header()
            self.is_ros1 = header.profile == "ros1"
        with suppress(Exception), self._readable_path.open("rb") as file:
            summary = SeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_summary()
            if summary and summary.statistics:
                for channel_id, count in summary.statistics.channel_message_counts.items():
                    channel = summary.channels[channel_id]
                    schema = summary.schemas.get(channel.schema_id)
                    counts[_get_mcap_channel(schema, channel)] += count
        return +counts

    def _count_by_scanning(self) -> Counter[Channel]:
        counts, first_ns, last_ns = Counter[Channel](), 0, 0
        reached_end = False
        with suppress(Exception):
            for channel, last_ns, _ in self._iterate_records(None):
                first_ns = first_ns or last_ns
                counts[channel] += 1
            reached_end = True
        # MCAP's summary is optional, and its reader raises unless it finds the footer.
        self._is_truncated = not (reached_end and self._readable_path.suffix == ".mcap")
        if self._is_truncated:
            self._report_problem(
                f"{self.path} is truncated or corrupt: {counts.total()} messages "
                f"({(last_ns - first_ns) / 1e9:.1f} s) are readable"
            )
        return counts

    def _create_readable_copy(self) -> None:
        """Decompress the file, or apply its SQLite journal, in a temporary copy."""
        journal = self.path.with_name(f"{self.path.name}-wal")
        if self.path.suffix != ".zstd" and not (journal.exists() and journal.stat().st_size):
            return
        self._temporary_directory = TemporaryDirectory(prefix="rgbt_mpt-")
        copy = Path(self._temporary_directory.name, self.path.name.removesuffix(".zstd"))
        self._readable_path = copy
        if self.path.suffix == ".zstd":
            with (
                self.path.open("rb") as compressed,
                copy.open("wb") as decompressed,
                suppress(zstandard.ZstdError),
            ):
                zstandard.ZstdDecompressor().copy_stream(compressed, decompressed)
            return
        shutil.copyfile(self.path, copy)
        shutil.copyfile(journal, copy.with_name(journal.name))
        with closing(sqlite3.connect(copy)) as database, suppress(sqlite3.Error):
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _normalize_type_name(type_name: str) -> str:
    """Convert ROS 1's `package/Type` to `package/msg/Type`."""
    return type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name


def _read_sqlite_records(path: Path, channels: Collection[Channel] | None) -> Iterator[Record]:
    """Yield the rows around any corrupt pages, and then raise the last error."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # lets SQLite open a truncated file
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        topic_ids = [key for key in topics if channels is None or topics[key] in channels]
        query = (
            "SELECT id, topic_id, timestamp, data FROM messages "
            f"WHERE id > ? AND +topic_id IN ({','.join('?' * len(topic_ids))}) ORDER BY id"
        )
        last_id, skip_count, last_error = 0, 0, None
        while skip_count < MAX_SKIPPED_ROW_COUNT:
            try:
                rows = database.execute(query, [last_id + skip_count, *topic_ids])
                for row_id, topic_id, received_ns, data in rows:
                    if row_id > last_id:  # a corrupt page can hold any ID
                        last_id, skip_count = row_id, 0
                        yield topics[topic_id], received_ns, data
                break
            except sqlite3.DatabaseError as error:
                skip_count, last_error = 2 * skip_count or 1, error
    if last_error:
        raise last_error


def _get_mcap_channel(schema: Any, channel: Any) -> Channel:
    return channel.topic, _normalize_type_name(schema.name) if schema else ""


def _read_mcap_records(path: Path) -> Iterator[Record]:
    from mcap.reader import NonSeekingReader

    with path.open("rb") as file:
        reader = NonSeekingReader(file, record_size_limit=MAX_RECORD_BYTES)
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            yield _get_mcap_channel(schema, channel), message.log_time, message.data


def _read_ros1_records(path: Path) -> Iterator[Record]:
    """Scan a ROS 1 bag. `rosbags` needs the trailing index, which a truncated file lacks."""
    channels: dict[bytes, Channel] = {}

    def scan_stream(stream: IO[bytes]) -> Iterator[Record]:
        while header := _parse_fields(_read_block(stream)):
            if header[b"op"] == _OP_CHUNK and header[b"compression"] == b"none":
                stream.read(4)  # an unfinished chunk has no valid size; its records follow inline
                continue
            data = _read_block(stream)
            if header[b"op"] == _OP_CHUNK:
                is_bz2 = header[b"compression"] == b"bz2"
                decompressor = bz2.BZ2Decompressor() if is_bz2 else lz4.frame.LZ4FrameDecompressor()
                yield from scan_stream(io.BytesIO(decompressor.decompress(data, MAX_RECORD_BYTES)))
            elif header[b"op"] == _OP_CONNECTION:
                type_name = _normalize_type_name(_parse_fields(data)[b"type"].decode())
                channels[header[b"conn"]] = header[b"topic"].decode(), type_name
            elif header[b"op"] == _OP_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield channels[header[b"conn"]], seconds * 10**9 + nanoseconds, data

    with path.open("rb") as file:
        if file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC:
            yield from scan_stream(file)


def _read_block(stream: IO[bytes]) -> bytes:
    byte_count = int.from_bytes(stream.read(4), "little")
    if byte_count > MAX_RECORD_BYTES or len(data := stream.read(byte_count)) < byte_count:
        raise BadInputError(f"a record of {byte_count} bytes is truncated")
    return data


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(data)
    return dict(field.partition(b"=")[::2] for field in iter(lambda: _read_block(stream), b""))
