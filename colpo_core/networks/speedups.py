"""Ways to run faster that leave the arithmetic as it is."""

import ctypes
import os
import platform
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

# An estimate: compiling takes a minute or so, and a GPU needs several for this many images at 224 pixels.
_REPAID_AFTER_IMAGES = 1_000_000


def prepare_process(device: torch.device) -> None:
    """Settings for a process that is about to take many steps of one shape. They stay in force."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    else:
        keep_freed_memory()


def forbid_tf32() -> None:
    """On a GPU, torch runs fp32 convolutions with 10 bits of mantissa unless it is told not to."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def keep_freed_memory() -> None:
    """By default every large tensor is new memory from the kernel, whose page faults can outlast the convolutions.

    This helps the main thread only, unless the process was started with MALLOC_ARENA_MAX=1.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def worth_compiling(images: int, image_size: int, device: torch.device) -> bool:
    """Whether training on so many images repays torch.compile, and the tools that it calls are there."""
    # On a CPU, once page faults are out of the way, the compiled SE-CNN is slower than the eager one.
    if device.type != "cuda" or images * (image_size / 224) ** 2 < _REPAID_AFTER_IMAGES:
        return False
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    triton = find_spec("triton") and torch.cuda.get_device_capability(device)[0] >= 8
    return bool(headers and triton and shutil.which(os.environ.get("CC", "gcc")))
