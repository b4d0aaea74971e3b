"""Ways to train faster that leave the arithmetic as it is."""

import ctypes
import os
import platform
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

# Compiling takes about a minute a phase. A run of this many images at 224 pixels saves several.
_REPAID_AFTER = {"cpu": 20_000, "cuda": 1_000_000}


def prepare_process(device: torch.device) -> None:
    """Settings for a process that is about to take many steps of one shape. They stay in force."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    elif platform.libc_ver()[0] == "glibc":
        # By default every large tensor is new memory from the kernel, whose page faults take longer than
        # the convolutions. This keeps freed memory for the next step. It helps the main thread only, unless
        # the process was started with MALLOC_ARENA_MAX=1.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def worth_compiling(images: int, image_size: int, device: torch.device) -> bool:
    """Whether training on so many images repays torch.compile, and the tools that it calls are there."""
    if images * (image_size / 224) ** 2 < _REPAID_AFTER[device.type]:
        return False
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    triton = device.type == "cpu" or (
        find_spec("triton") and torch.cuda.get_device_capability(device)[0] >= 8
    )
    return bool(headers and triton and shutil.which(os.environ.get("CXX", "g++")))
