"""A lesion head's held-out scores on AnnoCerv, beside those of the image centre.

python benchmarks/segmentation.py ANNOCERV [--where SQL] [--set KEY=VALUE]...
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import colpo_core
from colpo_core.recipes.loading import load_recipe


def main(folder: Path, where: str | None, settings: list[str]) -> None:
    recipe = load_recipe("default", ["repeats=5", *settings])
    with TemporaryDirectory() as workspace, colpo_core.session():
        colpo_core.ingest(folder, name="annocerv", workspace=workspace)
        trained = colpo_core.train("annocerv", target="lesion_mask", recipe=recipe, where=where, workspace=workspace)
    for name, estimate in trained.metrics.items():
        print(f"{name:20}{estimate}")
    print(f"Left out: {trained.left_out}; declined: {trained.declined}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--where")
    parser.add_argument("--set", action="append", default=[], dest="settings")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.where, arguments.settings)
