"""OpenVINO, with its telemetry off. Import it from here: on its own it reports its import to Google Analytics."""

import sys

# Without this package OpenVINO uses a silent stand-in. No variable turns the reports off.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

__all__ = ["CORE", "ops", "ov"]

CORE = ov.Core()
