"""The bare forward pass with every pooling, in images a second: colpo's engine, beside torch.

Each figure is the sum of one process on each core, as extraction runs it. torch has batch norm folded and the
channels last, at batch 4.
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
from timing import DINOV2, RESNET

from colpo_core.networks.backbone import Backbone
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision
from colpo_core.pipeline.extraction.quantise import quantised
from colpo_core.store.workspace import open_workspace

SECONDS = 4


def one_process(name, engine, precision, workspace):
    weights, chosen = fetch_weights(name), None
    if engine == "torch":
        from colpo_core.networks.pooled_stages import PooledStages
        from colpo_core.networks.speedups import keep_freed_memory
        from colpo_core.networks.torch_engine import TorchEngine

        keep_freed_memory()
        chosen = TorchEngine(PooledStages(weights, 224), 224, precision, "cpu")
    weights = quantised(open_workspace(workspace), weights, 224) if precision == "int8" else weights
    backbone = Backbone(weights, 224, precision, engine=chosen)
    pixels = np.random.default_rng(0).integers(256, size=(8, 224, 224, 3), dtype=np.uint8)
    backbone.pool(pixels)
    print(flush=True)
    input()  # so that all start together
    started, done = time.perf_counter(), 0
    while time.perf_counter() < started + SECONDS:
        done += len(backbone.pool(pixels)[0].gap)
    print(done / (time.perf_counter() - started))


def rate(name, engine, precision, scratch):
    command = [sys.executable, __file__, name, engine, precision, scratch]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    processes = [subprocess.Popen(command, text=True, **options) for _ in range(os.cpu_count())]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return sum(float(process.communicate()[0]) for process in processes)


def engines():
    floats = dict.fromkeys(["fp32", best_precision("cpu")])
    ways = [*(("torch", one) for one in floats), *(("openvino", one) for one in (*floats, "int8"))]
    with TemporaryDirectory() as scratch:
        for name in (RESNET, DINOV2):
            print(name, *(f"{' '.join(way)}: {rate(name, *way, scratch):.1f}" for way in ways), sep="; ", flush=True)


if __name__ == "__main__":
    one_process(*sys.argv[1:]) if sys.argv[1:] else engines()
