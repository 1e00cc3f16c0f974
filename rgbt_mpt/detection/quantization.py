"""Post-training INT8 quantization of an exported detector, calibrated on the user's images."""

from __future__ import annotations

import contextlib
import io
import logging
from collections.abc import Sequence
from pathlib import Path

from rgbt_mpt.detection.detector import letterbox_image
from rgbt_mpt.detection.runtime import get_int8_paths
from rgbt_mpt.frames import Array

CALIBRATION_IMAGE_COUNT = 48


def write_int8(detector_path: Path, images: Sequence[Array], input_side: int) -> None:
    """Write an INT8 copy beside the ONNX file `detector_path`, calibrated at `input_side` pixels.

    The copy is in OpenVINO's IR format, because OpenVINO computes NNCF's INT8 ONNX incorrectly.
    """
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    import nncf
    import openvino
    from nncf.quantization import range_estimator

    # Unlike read_model, the converter fuses each activation, which is then quantized only once.
    graph = openvino.convert_model(io.BytesIO(detector_path.read_bytes()))
    nncf.set_log_level(logging.ERROR)
    batches = [{"image": letterbox_image(image, input_side)[0][None]} for image in images]
    statistics, aggregator = range_estimator.StatisticsType, range_estimator.AggregatorType
    full_range = range_estimator.RangeEstimatorParameters(
        min=range_estimator.StatisticsCollectorParameters(statistics.MIN, aggregator.MIN),
        max=range_estimator.StatisticsCollectorParameters(statistics.MAX, aggregator.MAX),
    )
    with contextlib.redirect_stdout(io.StringIO()):  # NNCF prints progress bars
        graph = nncf.quantize(
            graph,
            nncf.Dataset(batches),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(batches),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # Sums can overflow on CPUs without VNNI. With the full range that is rare past
                # the first layer, while 7-bit weights throughout would lower scores by 0.1 to 0.2.
                overflow_fix=nncf.OverflowFix.FIRST_LAYER,
                activations_range_estimator_params=full_range,
            ),
        )
    openvino.save_model(graph, get_int8_paths(detector_path)[0], compress_to_fp16=False)
