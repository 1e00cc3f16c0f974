import subprocess
import sys

import pytest

# A function of ctypes.PyDLL holds the GIL, as rclpy's take does. One of ctypes.CDLL releases it.
SCRIPT = """
import ctypes, sys, time
from rgbt_mpt.nodes.common.watchdog import exit_on_hang
with exit_on_hang(2):
    time.sleep(1)
    getattr(ctypes, sys.argv[1])(None).sleep(4)
"""


@pytest.mark.parametrize(("library_type", "expected_status"), [("PyDLL", 1), ("CDLL", 0)])
def test_process_exits_only_if_native_code_holds_the_gil(library_type, expected_status):
    process = subprocess.run([sys.executable, "-c", SCRIPT, library_type], capture_output=True)
    assert process.returncode == expected_status
    assert (b"Timeout" in process.stderr) == bool(expected_status)
