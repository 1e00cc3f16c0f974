import os
import subprocess
import sys

from rgbt_mpt.detection.export_cache import get_or_export_onnx

# The assertion precedes the imports, so that a regression fails before any telemetry starts.
PROGRAM = """
import os, sys
import rgbt_mpt

assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"

def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, flush=True)
        raise OSError("the test blocks network access")

sys.addaudithook(block_network)

from pathlib import Path
import nncf, openvino
from rgbt_mpt.detection.runtime import NetworkFile
from rgbt_mpt.settings import DetectorSettings

openvino.convert_model(sys.argv[1])
for runtime in ("openvino", "onnxruntime"):
    NetworkFile(Path(sys.argv[1]), DetectorSettings(runtime=runtime)).compile_network((96, 96))
"""


def test_runtimes_open_no_connection_and_store_no_client_id(settings, tmp_path):
    # OpenVINO also turns its telemetry off when CI is set, which would hide a regression.
    environment = {
        name: value
        for name, value in os.environ.items()
        if "TELEMETRY" not in name and name != "CI" and not name.startswith("XDG_")
    }
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM, get_or_export_onnx(settings.detector)],
        env=environment | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "socket." not in process.stdout
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
