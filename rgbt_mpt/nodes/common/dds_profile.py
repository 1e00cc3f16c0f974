"""Fast DDS profiles for large images. The launch files import this: standard library only.

Fast DDS passes a local message through the publisher's shared-memory segment of 512 kB, which a
large image overruns. Either the publisher enlarges its segment, or the subscriber asks for UDP and
has a socket buffer that holds an image.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
"""Fast DDS 2 reads the first, and Fast DDS 3 the second."""
DEFAULT_SEGMENT_BYTES = 512 << 10
MIN_SOCKET_BUFFER_BYTES = 4 << 20
"""With the older kernel default of 208 kB, UDP drops more images than shared memory."""
MAX_SOCKET_BUFFER_BYTES = 32 << 20
MIN_FREE_SHARED_MEMORY_BYTES = 512 << 20
"""The publisher's profile takes 32 MB for each process, and a container has 64 MB by default."""

_SUBSCRIBER_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>{buffer_bytes}</receiveBufferSize>
      <maxInitialPeersRange>32</maxInitialPeersRange>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="receive_over_udp" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>udp</transport_id>
        <transport_id>shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
"""


def read_socket_buffer_limit_bytes() -> int:
    """Return `net.core.rmem_max`, or 0 if it cannot be read."""
    try:
        return int(Path("/proc/sys/net/core/rmem_max").read_text())
    except OSError:
        return 0


def create_subscriber_profile(environment: Mapping[str, str], limit_bytes: int) -> str | None:
    """Return the XML for a socket buffer of up to `limit_bytes`, or None if it must not apply."""
    # On Humble, a profile's UDP transport would not be restricted to the loopback interface.
    is_localhost_only = environment.get("ROS_LOCALHOST_ONLY", "0") not in ("", "0")
    if is_localhost_only or _has_user_profile(environment) or limit_bytes < MIN_SOCKET_BUFFER_BYTES:
        return None
    return _SUBSCRIBER_PROFILE.format(buffer_bytes=min(limit_bytes, MAX_SOCKET_BUFFER_BYTES))


@contextmanager
def use_subscriber_profile() -> Iterator[bool]:
    """Select the subscriber's profile for a new DDS participant, and yield whether it applies."""
    profile = create_subscriber_profile(os.environ, read_socket_buffer_limit_bytes())
    if profile is None:
        yield False
        return
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profile_file:
        profile_file.write(profile)
        profile_file.flush()
        os.environ.update(dict.fromkeys(PROFILE_VARIABLES, profile_file.name))
        try:
            yield True
        finally:
            for name in PROFILE_VARIABLES:
                del os.environ[name]


def get_publisher_variables(profile_path: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that select `profile_path`, or none if it must not apply."""
    shared_memory = Path("/dev/shm")
    free_bytes = shutil.disk_usage(shared_memory).free if shared_memory.is_dir() else 0
    if _has_user_profile(environment) or free_bytes < MIN_FREE_SHARED_MEMORY_BYTES:
        return {}
    return dict.fromkeys(PROFILE_VARIABLES, str(profile_path))


def _has_user_profile(environment: Mapping[str, str]) -> bool:
    variable_names = (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
    file_names = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
    return any(map(environment.get, variable_names)) or any(Path(n).exists() for n in file_names)
