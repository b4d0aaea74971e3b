"""The store at 10,000 and 100,000 images: time and peak memory, with generated ResNet50 vectors.

    python benchmarks/store.py [--images 10000 100000] [--folder DIR]

It needs about 11 GB of disk at 100,000 images. Each step is a process of its own. Files are in the page cache.
Commands are timed whole, start-up included; the two loads are timed inside their process, best of three.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

WIDTHS = (64, 256, 512, 1024, 2048)
SCRIPT = [sys.executable, __file__, "--step"]
COLPO = [sys.executable, "-m", "colpo_core"]


def image_ids(count: int) -> list[str]:
    return [hashlib.sha256(b"%d" % number).hexdigest() for number in range(count)]


def recipe(folder: Path) -> str:
    """No network is run, so any file can stand for the weights. It has their size, for it is hashed."""
    if not (file := folder / "recipe.yaml").exists():
        with (folder / "weights.safetensors").open("wb") as weights:
            weights.truncate(102 * 10**6)
        file.write_text(json.dumps({"backbones": [f"resnet50.tv_in1k={folder}/weights.safetensors"]}))
    return str(file)


def write(folder: Path, count: int) -> float:
    """A catalog, and shards of the size that a CPU worker commits, through the worker's own writer."""
    import numpy as np
    import pyarrow as pa

    from colpo_core.networks.descriptors import Pooled
    from colpo_core.pipeline.extraction.extract import CPU_LOT
    from colpo_core.pipeline.extraction.sets import feature_sets
    from colpo_core.recipes.loading import load_recipe
    from colpo_core.store.catalog import Dataset, Description, revise_dataset
    from colpo_core.store.feature_writer import FeatureWriter
    from colpo_core.store.features import declare, feature_ledger, keys_of, parts_of
    from colpo_core.store.tables import IMAGES, LABELS
    from colpo_core.store.workspace import open_workspace

    workspace, ids, random = open_workspace(folder / "workspace"), image_ids(count), np.random.default_rng(0)
    [feature_set] = feature_sets(workspace, load_recipe(recipe(folder)))
    started = time.perf_counter()
    rows = [{"path": f"{n // 4}/{n}.jpg", "image_id": one, "patient": str(n // 4)} for n, one in enumerate(ids)]
    labels = [{**row, "target": "cin", "value": str(int(row["patient"]) % 3)} for row in rows]
    tables = {IMAGES.name: IMAGES.of(rows), LABELS.name: LABELS.of(labels)}
    revise_dataset(workspace, "big", lambda _: Dataset("big", Description(str(folder), "sheet"), tables))
    declare(workspace, feature_set)
    ledger = feature_ledger(workspace, feature_set.id)
    writer = FeatureWriter(ledger, ledger.snapshot())
    for start in range(0, count, CPU_LOT[1]):
        keys = keys_of(ids[start : start + CPU_LOT[1]])
        pooled = [Pooled(*random.random((2, len(keys), width), np.float32), None) for width in WIDTHS]
        keys = keys.append_column("has_cervix", pa.nulls(len(keys), pa.bool_()))
        writer.commit(parts_of(keys, pooled, random.random((len(keys), 4), np.float32)), "job")
    ledger.sweep()
    return time.perf_counter() - started


def load(folder: Path, count: int) -> float:
    from colpo_core.store.features import keys_of, read_matrix
    from colpo_core.store.ledger import Ledger
    from colpo_core.store.workspace import open_workspace

    [ledger] = Ledger.all(open_workspace(folder / "workspace"), "feature_set")
    keys = keys_of(sorted(image_ids(count)))  # a cohort's order, which is not the files'
    return best_of_three(lambda: read_matrix(ledger, keys, "cbf")[0], count)


def write_default(folder: Path, count: int) -> None:
    """The baseline is given every advantage: one file, with just the CBF matrix, in the order that is wanted."""
    import pyarrow.parquet as pq

    import colpo_core

    matrix = colpo_core.feature_matrix("big", workspace=folder / "workspace")
    pq.write_table(matrix.to_arrow().select(["image_id", "features"]), folder / "default.parquet")


def load_default(folder: Path, count: int) -> float:
    import pyarrow.parquet as pq

    def read():
        chunks = pq.read_table(folder / "default.parquet")["features"]
        return (chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()).flatten().to_numpy()

    return best_of_three(lambda: read().reshape(count, -1), count)


def best_of_three(read, count: int) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        assert read().shape == (count, sum(WIDTHS))
        times.append(time.perf_counter() - started)
    return min(times)


def measure(command: list[str]) -> tuple[float, float, float, object]:
    """Wall seconds, CPU seconds, peak megabytes, and the JSON that was printed."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak, json.loads(printed)


def benchmark(folder: Path, count: int) -> None:
    def show(label: str, seconds: float, cpu: float, peak: float) -> None:
        print(f"| {count:,} | {label} | {seconds:.2f} | {cpu:.2f} | {peak:,.0f} |", flush=True)

    def step(label: str, function) -> float:
        _, cpu, peak, seconds = measure([*SCRIPT, function.__name__, "--folder", str(folder), "--images", str(count)])
        if label:
            show(label, seconds, cpu, peak)
        return seconds

    def command(label: str, *arguments: str):
        *costs, printed = measure([*COLPO, *arguments, "--json", "--workspace", str(folder / "workspace")])
        show(label, *costs)
        return printed

    step("generate and commit", write)
    assert command("`colpo extract`, nothing missing", "extract", "big", "--recipe", recipe(folder))["reused"] == count
    query = "SELECT count(*) AS n, count(DISTINCT patient) FROM images"
    assert command("`colpo sql` on `images`", "sql", query)[0]["n"] == count
    command("`colpo sql` over every `gap`", "sql", "SELECT block, avg(list_max(gap)) FROM features GROUP BY block")
    ours = step("load the CBF matrix", load)
    step("", write_default)
    default = step("load it from pyarrow's default Parquet", load_default)
    print(f"| {count:,} | ratio of the two loads | {default / ours:.1f}x | | |")
    (folder / "default.parquet").unlink()
    command("`colpo export` of the matrix", "export", str(folder / "matrix.npy"), "--dataset", "big")
    (folder / "matrix.npy").unlink()
    command("`colpo compact`", "compact")
    step("load the CBF matrix, compacted", load)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--folder", type=Path, help="where to work; default: the temporary folder")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        print(json.dumps(globals()[arguments.step](arguments.folder, *arguments.images)))
        return
    print("| Images | Step | Seconds | CPU seconds of the process | Peak MB |\n|---|---|---|---|---|")
    for count in arguments.images:
        with TemporaryDirectory(dir=arguments.folder) as folder:
            benchmark(Path(folder).resolve(), count)


if __name__ == "__main__":
    main()
