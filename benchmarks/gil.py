"""For how long a GPU worker holds the interpreter's lock for each photo, from reading to the commit. It needs no GPU.

    pip install py-spy
    MALLOC_ARENA_MAX=1 python benchmarks/gil.py [--images 2048] [--scratch FOLDER]

`colpo extract` runs the default recipe in this process, with a GPU worker's feeding and lots, under
`py-spy record --gil`. The card's own work is left out: fixed outputs stand for the networks', and tiny images for those
of its JPEG decoder. A thread that loses its core while it holds the lock still counts, so few cores give too much.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
import torch
from timing import ingested, photos

from colpo_core.cli.main import colpo
from colpo_core.environment import collect_garbage_rarely
from colpo_core.networks import backbone
from colpo_core.networks.feeder import GPU_BATCH, Feeder
from colpo_core.networks.gpu_jpeg import GpuJpegDecoder
from colpo_core.networks.torch_engine import TorchEngine
from colpo_core.pipeline.extraction import extract

SAMPLES_A_SECOND = 500
ENGINE_FOR = backbone.engine_for


class NoNetwork(TorchEngine):
    """It stacks the photos as for a GPU, and sees a close-up in each."""

    def __init__(self, weights, size, precision, device):
        real = ENGINE_FOR(weights, size, precision, device)
        self.device, self.outputs = device, [name for name in real.outputs if not name.startswith("map")]
        found = real.run([np.zeros((size, size, 3), np.uint8)], self.outputs)
        self.found = {name: np.ones_like(one).repeat(GPU_BATCH, axis=0) for name, one in found.items()}
        self.outputs = real.outputs

    def run(self, images, wanted):
        return {name: self.found[name][: len(images)].copy() for name in wanted}


def no_decoder(contents, *_):
    return torch.full((len(contents), 3, 2, 2), 128, dtype=torch.uint8).unbind()


def extracted(workspace):
    colpo.main(["extract", "bench", *map(str, workspace)], standalone_mode=False)


def measure(scratch, count, on_card):
    feeder = Feeder("cuda", os.cpu_count() + 1)
    feeder.gpu_decoder = GpuJpegDecoder("cpu") if on_card else None
    with (
        patch("colpo_core.pipeline.extraction.extractor.feeder_for", lambda *_, **__: feeder),
        patch("torchvision.io.decode_jpeg", no_decoder),
    ):
        extracted(ingested(scratch, photos(scratch, 128)))  # starts the processes
        for process in psutil.Process().children():
            process.nice(19)  # on a GPU's host they have cores of their own, and would not displace the lock's holder
        workspace, profile = ingested(scratch, photos(scratch, count)), scratch / "gil.txt"
        options = ["--gil", "--nonblocking", "--function", "-f", "raw", "-r", str(SAMPLES_A_SECOND), "-o", profile]
        command = [Path(sys.executable).with_name("py-spy"), "record", *options, "--pid", str(os.getpid())]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as spy:
            spy.stdout.readline()
            started = time.perf_counter()
            extracted(workspace)
            seconds = time.perf_counter() - started
            spy.send_signal(signal.SIGINT)
            report = spy.stdout.read().decode()
    held = Counter(
        {"unreadable samples": 1000 * int(re.findall(r"Errors: (\d+)", report)[0]) / SAMPLES_A_SECOND / count}
    )
    for line in profile.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        held[stack.rpartition(";")[2]] += 1000 * int(samples) / SAMPLES_A_SECOND / count
    way = "on the card" if on_card else "in processes"
    print(f"Decoding {way}: {held.total():.3f} ms a photo, of {1000 * seconds / count:.1f}.")
    print(*(f"  {ms:.3f} {where}" for where, ms in held.most_common(3)), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--scratch", type=Path, help="keep the generated photos here, for the next run")
    given = parser.parse_args()
    collect_garbage_rarely()  # as the command and its workers do
    extract.CPU_LOT, extract.SECONDS_PER_VECTOR, backbone.engine_for = extract.GPU_LOT, 0, cache(NoNetwork)
    with TemporaryDirectory() as temporary:
        for on_card in (False, True):
            measure(given.scratch or Path(temporary), given.images, on_card)
