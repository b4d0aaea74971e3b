"""Which precision a machine computes fastest in. Asking needs no torch unless there is a GPU."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

Precision = Literal["fp32", "bf16", "fp16", "int8"]
# What a network's input is, as attributes of torch.
DTYPES: dict[str, str] = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
HALF_PRECISIONS = ("bf16", "fp16")
_ISAS_WITH_BF16 = ("BF16", "FP16", "AMX", "AVX10", "ALL", "DEFAULT")


def best_precision(device: str) -> Precision:
    if device.startswith("cuda"):
        return "fp16"
    # Without these instructions bf16 is emulated, several times slower than fp32.
    return "bf16" if _has_bf16() else "fp32"


def runnable_precision(trained_in: Precision, device: str) -> Precision:
    """The precision that a model was trained in, or fp32 in place of a half precision that is slow here."""
    return "fp32" if trained_in in HALF_PRECISIONS and trained_in != best_precision(device) else trained_in


def network_precision(asked: Precision, quantised: bool, device: str) -> Precision:
    """The precision of one network among several. Under int8, one with no ranges runs in the device's fastest."""
    if quantised:
        return "int8"
    return best_precision(device) if asked == "int8" else asked


def local_device() -> str:
    """The device of a process that Ray did not place."""
    if not any(Path(driver).exists() for driver in ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")):
        return "cpu"
    if not (find_spec("torch") and find_spec("timm")):  # a served model on frozen features has neither
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _has_bf16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    return bool(_cpu_flags() & {"avx512_bf16", "amx_bf16"}) and any(isa in limit for isa in _ISAS_WITH_BF16)


@cache
def _cpu_flags() -> frozenset[str]:
    info = Path("/proc/cpuinfo")
    return frozenset(info.read_text().split()) if info.exists() else frozenset()
