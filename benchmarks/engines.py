"""ResNet50's bare forward pass, in images a second: ours, and ready-made engines at their default settings.

It needs `pip install openvino onnxruntime onnx`, which colpo does not use. Each figure is the engine's best
over batches of 1, 4 and 8 on all cores; ours is one process on each core, as extraction runs it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import RESNET

SECONDS = 4
BATCHES = (1, 4, 8)


def rate(call, images):
    call(images), call(images)
    started, done = time.perf_counter(), 0
    while time.perf_counter() < started + SECONDS:
        call(images)
        done += len(images)
    return done / (time.perf_counter() - started)


def our_process(precision, workspace):
    import torch

    from colpo_core.networks.backbone import Backbone
    from colpo_core.networks.fetch import fetch_weights
    from colpo_core.networks.speedups import keep_freed_memory
    from colpo_core.pipeline.extraction.quantise import quantised
    from colpo_core.store.workspace import open_workspace

    torch.set_num_threads(1)
    keep_freed_memory()
    weights = fetch_weights(RESNET)
    backbone = Backbone(
        quantised(open_workspace(workspace), weights, 224) if precision == "int8" else weights, 224, precision
    )
    pixels = np.random.default_rng(0).integers(256, size=(backbone.batch, 224, 224, 3), dtype=np.uint8)
    backbone.pool(pixels)
    print(flush=True)
    input()  # so that all start together
    print(rate(backbone.pool, pixels))


def ours(precision, scratch):
    command = [sys.executable, __file__, precision, scratch]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(os.cpu_count())
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return sum(float(process.communicate()[0]) for process in processes)


def ready_made(scratch):
    sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its silent stand-in
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import openvino
    import timm
    import torch

    onnxruntime.disable_telemetry_events()
    model = timm.create_model(RESNET, pretrained=True, num_classes=0).eval().requires_grad_(False)
    compiled = torch.compile(model, dynamic=False)
    for batch in BATCHES:
        images, file = torch.randn(batch, 3, 224, 224), str(Path(scratch) / f"{batch}.onnx")
        torch.onnx.export(model, images, file, input_names=["x"], dynamo=False)
        yield "Eager fp32", rate(model, images)
        yield "OpenVINO", rate(openvino.Core().compile_model(file, "CPU"), images.numpy())
        session = onnxruntime.InferenceSession(file)
        yield "ONNX Runtime", rate(lambda x, session=session: session.run(None, {"x": x}), images.numpy())
        yield "torch.compile", rate(compiled, images)


def engines(_=None):
    with TemporaryDirectory() as scratch:
        best = {f"colpo {precision}": ours(precision, scratch) for precision in ("fp32", "bf16", "int8")}
        for name, found in ready_made(scratch):
            best[name] = max(found, best.get(name, 0))
    print("Forward pass, images/s:", ", ".join(f"{name} {found:.1f}" for name, found in best.items()), flush=True)


if __name__ == "__main__":
    our_process(*sys.argv[1:]) if sys.argv[1:] else engines()
