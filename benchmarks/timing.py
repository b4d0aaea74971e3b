"""What the timed benchmarks share: generated photos, whole-process timing and the result rows."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import cv2
import psutil
from joblib import Parallel, delayed

from colpo_core.imaging.synthetic import synthetic_photo

HERE = Path(__file__).parent
COLPO = [sys.executable, "-m", "colpo_core"]
RESNET, DINOV2 = "resnet50.tv_in1k", "vit_small_patch14_dinov2.lvd142m"


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float  # the largest sum of resident memory over the process and its children
    output: str


def timed(*command, **environment):
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=errors, env=os.environ | environment)
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(1)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        seconds = time.perf_counter() - started
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Timed(seconds, peak / 1e9, out.read())


def colpo(*arguments, **environment):
    run = timed(*COLPO, *arguments, "--json", **environment)
    return run, json.loads(run.output)


def script(name, *arguments, **environment):
    return timed(sys.executable, HERE / name, *arguments, **environment)


def row(work, usual, ours, note=""):
    print(f"| {work} | {usual:.3g} s | {ours:.3g} s | {usual / ours:.2f}x | {note} |", flush=True)


def photos(scratch, count, size=(800, 600), classes=(1, 1)):
    """A sheet of distinct JPEG files, three to a patient, with classes in these proportions."""
    folder = scratch / f"photos-{count}-{size[0]}"
    if not (sheet := folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        bounds = [count * sum(classes[: n + 1]) / sum(classes) for n in range(len(classes))]
        grades = [sum(number // 3 * 3 >= bound for bound in bounds) for number in range(count)]
        Parallel(-1)(delayed(_write_photo)(folder, number, grade, size) for number, grade in enumerate(grades))
        lines = (f"{number}.jpg,P{number // 3},grade {grade}" for number, grade in enumerate(grades))
        sheet.write_text("\n".join(["path,patient,grade", *lines]))
    return sheet


def _write_photo(folder, number, grade, size):
    pixels = synthetic_photo(number, grade > 0, size, patient_seed=number // 3).pixels
    cv2.imwrite(str(folder / f"{number}.jpg"), pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])


def ingested(scratch, sheet):
    """The arguments that name a fresh workspace, in which the sheet is the dataset `bench`."""
    workspace = ["--workspace", scratch / f"workspace-{time.monotonic_ns()}"]
    colpo("ingest", sheet, "--name", "bench", *workspace)
    return workspace
