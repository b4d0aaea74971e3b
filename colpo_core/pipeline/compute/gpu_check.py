"""Whether torch can use a GPU. It may list one that it has no kernels for, so the check runs some."""

import socket
import warnings
from functools import cache

from colpo_core.errors import UserError

_REMEDY = (
    "Install a build of torch for this card and for the CUDA version that `nvidia-smi` shows, or update the driver. "
    "To work on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing, before `ray start` on a cluster."
)


@cache
def check_gpu(number: int = 0) -> str:
    """Run a convolution and a matrix product on the GPU. Returns its name, or raises UserError with the cause."""
    import torch

    name = "the GPU"
    with warnings.catch_warnings(record=True) as warned:  # torch gives the cause, such as an old driver, as a warning
        warnings.simplefilter("always")
        try:
            major, minor = torch.cuda.get_device_capability(number)
            name = f"{torch.cuda.get_device_name(number)} (sm_{major}{minor})"
            run_kernels(f"cuda:{number}")
        except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
            causes = [str(one).strip().partition("\n")[0] for one in (error, *(one.message for one in warned))]
            raise UserError(
                f"On {socket.gethostname()}, torch {torch.__version__} cannot use {name}: "
                f"{' '.join(dict.fromkeys(causes))}\n{_REMEDY}"
            ) from None
    return name


def run_kernels(device: str) -> None:
    """Reading the result back waits for the kernels, whose errors would otherwise come later."""
    import torch

    ones = torch.ones(1, 8, 4, 4, device=device)
    sums = torch.nn.functional.conv2d(ones, torch.ones(8, 8, 1, 1, device=device))
    if (sums @ ones).mean().item() != 8 * 4:
        raise RuntimeError("a test calculation gave the wrong result.")
