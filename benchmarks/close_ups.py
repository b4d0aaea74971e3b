"""What the default recipe's extraction costs on close-ups, beside whole frames with no search for the cervix.

    python benchmarks/close_ups.py ANNOCERV [--released CHECKOUT]

With --released, the baseline is that checkout's own default recipe.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import colpo


def seconds(folder: Path, *options: str, **environment: str) -> float:
    with TemporaryDirectory() as workspace:
        colpo("ingest", folder, "--name", "bench", "--workspace", workspace, **environment)
        return colpo("extract", "bench", *options, "--workspace", workspace, **environment)[0].seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--released", type=Path, help="a checkout of an earlier version")
    arguments = parser.parse_args()
    os.environ["PYTHONSAFEPATH"] = "1"  # or the current folder's colpo comes before PYTHONPATH's
    if arguments.released:
        baseline = seconds(arguments.folder, PYTHONPATH=str(arguments.released))
    else:
        baseline = seconds(arguments.folder, "--set", "region=whole")
    default = seconds(arguments.folder)
    print(f"{default:.1f} s against {baseline:.1f} s: {default / baseline:.2f} times")
