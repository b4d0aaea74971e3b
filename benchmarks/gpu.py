"""Extraction and SE-CNN training on one GPU, beside the usual scripts.

    python benchmarks/gpu.py [--images 50000] [--scratch FOLDER]

colpo goes from JPEG files to committed Parquet, through its command. To leave start-up out, each side runs on a tenth
of the photos and on all of them, and its rate is that of the difference. The usual script has a DataLoader.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import HERE, RESNET, colpo, ingested, photos, script


def ours(scratch, options, sheet):
    run, result = colpo("extract", "bench", *options, *ingested(scratch, sheet), COLPO_WORKERS="always")
    assert not result["skipped"]
    return run.seconds


def usual(scratch, device, sheet):
    options = "--device", device, "--loaders", min(16, os.cpu_count())
    return script("usual.py", sheet.parent, scratch / "usual.npy", *options).seconds


def rate(side, scratch, count, size):
    few, many = (photos(scratch, number, size) for number in (count // 10, count))
    side(few)  # the first start on a machine fills caches
    return (count - count // 10) / (side(many) - side(few))


def main(scratch, count, device):
    resnet, default = partial(ours, scratch, ["--backbone", RESNET]), partial(ours, scratch, [])
    for title, number, size in (("800 x 600", count, (800, 600)), ("6 megapixels", count // 10, (2976, 1984))):
        theirs, found = (rate(side, scratch, number, size) for side in (partial(usual, scratch, device), resnet))
        print(f"ResNet50, {title}: {found:,.0f} photos/s, {found / theirs:.1f}x the script's {theirs:,.0f}", flush=True)
    print(f"The default recipe, 800 x 600: {rate(default, scratch, count, (800, 600)):,.0f} photos/s", flush=True)
    subprocess.run([sys.executable, HERE / "secnn.py", "--device", device], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--device", default="cuda", help="of the usual scripts; colpo takes a GPU if there is one")
    parser.add_argument("--scratch", type=Path, help="keep the generated photos here, for the next run")
    given = parser.parse_args()
    with TemporaryDirectory() as temporary:
        main(given.scratch or Path(temporary), given.images, given.device)
