"""Time colpo beside the usual script. Run it on an otherwise idle machine, with the weights downloaded.

python benchmarks/run.py [PART ...] [--scratch FOLDER]
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import extraction
import papers
from timing import script


def printed(name):
    return lambda _: print(script(name).output, flush=True)


def latency(scratch):
    from latency import latency  # it loads torch into this process

    latency(scratch)


PARTS = {
    "small": extraction.small,
    "medium": extraction.medium,
    "job": extraction.job,
    "large": extraction.large,
    "megapixels": extraction.megapixels,
    "dinov2": extraction.dinov2,
    "default": extraction.default,
    "avx2": extraction.avx2,
    "svm": papers.svm,
    "experiment": papers.experiment,
    "latency": latency,
    **{name: printed(f"{name}.py") for name in ("engines", "secnn", "explain", "store", "handout")},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--scratch", type=Path, help="keep the generated photos here, for the next run")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores\n| Work | Usual script | colpo | Ratio | |\n|---|---|---|---|---|")
    with TemporaryDirectory() as temporary:
        for part in given.parts or PARTS:
            PARTS[part](given.scratch or Path(temporary))
