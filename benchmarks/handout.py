"""How many images a second the driver of `colpo extract` can hand out, and in how much memory.

    python benchmarks/handout.py [--images 1000000] [--workers 4]

Run it with --images 100000 too: the driver's peak memory should hardly differ.

The driver's code is the real one, on a Ray with logical GPUs. The workers read no photo and run no network:
they sleep, and commit a vector of one number for each image. The time covers reading the catalog, planning,
starting the workers and every commit. Ray's own start is left out.
"""

import argparse
import hashlib
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pyarrow as pa

import colpo_core
from colpo_core.environment import environment
from colpo_core.networks.descriptors import Pooled
from colpo_core.pipeline.compute import cluster
from colpo_core.store.catalog import DATASET_TABLES, Dataset, Description, revise_dataset
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import feature_ledger, keys_of, parts_of
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import open_workspace

IMAGES_A_SECOND = 20_000  # of one sleeping worker


class Sleeper:
    def __init__(self, photos, assignments, job, device, threads):
        [(feature_set, _, planned, _)] = assignments
        self.writer, self.job = FeatureWriter(feature_ledger(photos.workspace, feature_set.id), planned), job

    def work(self, rows, again):
        time.sleep(len(rows) / IMAGES_A_SECOND)
        keys = keys_of([row["image_id"] for row in rows]).append_column("has_cervix", pa.nulls(len(rows), pa.bool_()))
        zeros = np.zeros((len(rows), 1), np.float32)
        self.writer.commit(parts_of(keys, [Pooled(zeros, zeros, None)]), self.job)
        return {}


def catalog(folder, count):
    columns = {
        "path": [f"site-{n % 20}/patient-{n // 4:07}/acetic-{n % 4}.jpg" for n in range(count)],
        "image_id": [hashlib.sha256(b"%d" % n).hexdigest() for n in range(count)],
        "patient": [f"{n // 4:07}" for n in range(count)],
    }
    tables = {table.name: table.of([]) for table in DATASET_TABLES}
    rows = [columns.get(field.name, pa.nulls(count, field.type)) for field in IMAGES.stored]
    tables[IMAGES.name] = pa.table(rows, schema=IMAGES.stored)
    dataset = Dataset("many", Description(folder, "sheet"), tables)
    revise_dataset(open_workspace(folder), dataset.name, lambda _: dataset)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=4)
    options = parser.parse_args()
    logical = {
        "RAY_ADDRESS": None,
        "COLPO_LOGICAL_GPUS": "1",
        "COLPO_WORKERS": "always",
        "RAY_OVERRIDE_RESOURCES": json.dumps(dict.fromkeys(("CPU", "GPU"), options.workers)),
    }

    with TemporaryDirectory() as folder, environment(logical), colpo_core.session():
        with ProcessPoolExecutor(1, get_context("spawn")) as other:  # so that its memory is not the driver's
            other.submit(catalog, folder, options.images).result()
        (weights := Path(folder, "unused.safetensors")).touch()
        with patch("colpo_core.pipeline.extraction.extractor.Extractor", Sleeper):
            extract = colpo_core.extract
            cluster.connect()
            before, started, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
            extract("many", backbones=[f"resnet18={weights}"], precision="fp32", workspace=folder)
            seconds, cpu, peak = time.perf_counter() - started, time.process_time() - cpu, peak_megabytes()
        counted = "SELECT count(*) AS rows, count(DISTINCT image_id) AS images FROM features"
        [stored] = colpo_core.sql(counted, workspace=folder).to_pylist()
    assert stored == {"rows": options.images, "images": options.images}, stored

    print(f"{options.images:,} images, each stored once, by {options.workers} sleeping workers")
    print(f"handed out      {options.images / seconds:9,.0f} images/s ({seconds:.1f} s)")
    print(f"driver's CPU    {options.images / cpu:9,.0f} images per CPU second ({cpu:.1f} s)")
    print(f"driver's memory {peak:9,.0f} MB at its peak, {before:,.0f} MB before")


if __name__ == "__main__":
    main()
