"""`colpo extract` beside the usual script, as whole processes, from JPEG files to committed Parquet."""

import os
import sys
from functools import cache
from pathlib import Path

import engines
from timing import DINOV2, HERE, RESNET, colpo, ingested, photos, row, script, timed

from colpo_core.networks.hardware import best_precision

BEST_BATCH = 4  # the usual script's, on a CPU


@cache
def usual(scratch, sheet, backbone, batch, **environment):
    arguments = [sheet.parent, scratch / "usual.npy", "--backbone", backbone, "--batch", batch]
    return script("usual.py", *arguments, **environment).seconds


def ours(scratch, sheet, *options, backbone=RESNET, **environment):
    workspace = ingested(scratch, sheet)
    run, result = colpo("extract", "bench", "--backbone", backbone, *options, *workspace, **environment)
    assert result["extracted"] == len(sheet.read_text().splitlines()) - 1
    return run, workspace


def side_by_side(scratch, work, sheet, *options, backbone=RESNET, **environment):
    run, workspace = ours(scratch, sheet, *options, backbone=backbone, **environment)
    count = len(sheet.read_text().splitlines()) - 1
    note = f"{count / run.seconds:.0f} images/s, {run.gigabytes:.1f} GB"
    row(work, usual(scratch, sheet, backbone, 32, **environment), run.seconds, note)
    return run, workspace


def small(scratch):
    sheet = photos(scratch, 20)
    _, workspace = side_by_side(scratch, "Extract 20 images", sheet)
    again, result = colpo("extract", "bench", "--backbone", RESNET, *workspace)
    assert result["extracted"] == 0
    row("The same, with nothing new", usual(scratch, sheet, RESNET, 32), again.seconds)
    fresh = str(ingested(scratch, sheet)[1])
    call = f"import colpo_core; colpo_core.extract('bench', backbones=[{RESNET!r}], workspace={fresh!r})"
    row("Extract 20 images from Python", usual(scratch, sheet, RESNET, 32), timed(sys.executable, "-c", call).seconds)


def medium(scratch):
    sheet = photos(scratch, 1000)
    run, _ = side_by_side(scratch, "Extract 1,000 images", sheet)
    row("The same, against the script at its best batch size", usual(scratch, sheet, RESNET, BEST_BATCH), run.seconds)


def job(scratch):
    """It needs a cluster on this machine that is already running, with its dashboard at RAY_API_SERVER_ADDRESS."""
    if "RAY_API_SERVER_ADDRESS" not in os.environ:
        print("| Extract as a Ray job | | | | not run: set RAY_API_SERVER_ADDRESS |")
        return
    sheet = photos(scratch, 1000)
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--working-dir", HERE.parent, "--"]
    run = timed(*submit, "python", "jobs/extract.py", "bench", "--backbone", RESNET, *ingested(scratch, sheet))
    row("Extract 1,000 images as a Ray job", usual(scratch, sheet, RESNET, 32), run.seconds)


def large(scratch):
    sheet = photos(scratch, 10_000)
    usual(scratch, sheet, RESNET, 32)  # first, so that the bare forward pass is timed just before and after ours
    before = engines.rate(RESNET, "openvino", best_precision("cpu"), scratch / "bare")
    run, workspace = side_by_side(scratch, "Extract 10,000 images", sheet)
    bare = (before + engines.rate(RESNET, "openvino", best_precision("cpu"), scratch / "bare")) / 2
    row("The same, against the bare forward pass", 10_000 / bare, run.seconds)
    side_by_side(scratch, "The same in int8", sheet, "--precision", "int8")
    nearest = (
        "SELECT image_id FROM features WHERE block = 5 ORDER BY list_cosine_distance(gap, "
        "(SELECT gap FROM features WHERE block = 5 LIMIT 1)) LIMIT 10"
    )
    scan = "import numpy as np, sys; x = np.load(sys.argv[1])[:, -2048:]\n"
    scan += "print(np.argsort(-x @ x[0] / np.linalg.norm(x, axis=1))[:10])"
    in_numpy = timed(sys.executable, "-c", scan, scratch / "usual.npy").seconds
    row(
        "SQL: the 10 nearest of 10,000, against NumPy on one file",
        in_numpy,
        colpo("sql", nearest, *workspace)[0].seconds,
    )


def megapixels(scratch):
    side_by_side(scratch, "Extract 300 images of 6 megapixels", photos(scratch, 300, (2976, 1984)))


def dinov2(scratch):
    side_by_side(scratch, "Extract 1,000 images with DINOv2", photos(scratch, 1000), backbone=DINOV2)


def default(scratch):
    """Each time in a new workspace, so int8 includes measuring its ranges."""
    sheet, both = photos(scratch, 1000), ["--backbone", "resnet50.a1_in1k", "--backbone", DINOV2]
    theirs = script("usual.py", sheet.parent, scratch / "usual.npy", *both).seconds
    for precision in ("int8", "auto"):
        run, result = colpo("extract", "bench", "--precision", precision, *ingested(scratch, sheet))
        assert result["extracted"] == 1000
        row(
            f"Extract 1,000 images with the default recipe, {precision}", theirs, run.seconds, f"{run.gigabytes:.1f} GB"
        )


def avx2(scratch):
    side_by_side(scratch, "Extract 500 images on AVX2 alone", photos(scratch, 500), ONEDNN_MAX_CPU_ISA="AVX2")
