"""The review page on 100,000 photos, timed in headless Chromium against `colpo review`.

    python benchmarks/review.py [--photos 100000] [--folder DIR]

The workspace is generated: four photos to a case, five label columns, a run on all, 2,000 earlier verdicts, and vectors
as wide as the default recipe's, which take 7 GB. Only the cases that are opened have files, of 2976 x 1984 pixels.
A page counts as open when every photo in the window has been decoded. With --folder, a second run reuses the workspace.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import pyarrow as pa
from playwright.sync_api import sync_playwright
from timing import COLPO

from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.descriptors import Pooled
from colpo_core.networks.weights import Weights
from colpo_core.store.catalog import DATASET_TABLES, Dataset, Description, revise_dataset
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import FeatureSet, declare, feature_ledger, keys_of, parts_of
from colpo_core.store.ledger import Part
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import COHORTS, IMAGES, LABELS, PREDICTIONS, VERDICTS
from colpo_core.store.verdicts import verdict_ledger
from colpo_core.store.workspace import open_workspace

NETWORKS = {"resnet50": (64, 256, 512, 1024, 2048), "dinov2": (384,) * 4}
WITH_FILES = 160  # cases; they are the most confident errors
SHARD = 1024
CHROMIUM = [
    "--disable-background-networking",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SHOWN = """async () => {
    const inWindow = image => image.checkVisibility() && image.getBoundingClientRect().top < innerHeight;
    await Promise.all([...document.images].filter(inWindow).map(image => image.decode()));
}"""


def photo_rows(folder, count):
    random, rows = np.random.default_rng(0), []
    pictures = [synthetic_photo(seed, True, (2976, 1984)).pixels[..., ::-1] for seed in range(4)]
    contents = [cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes() for pixels in pictures]
    for number in range(count):
        case, path, content = number // 4, f"{number}.jpg", b"%d" % number
        if case < WITH_FILES:
            (folder / path).write_bytes(content := contents[number % 4] + content)
        row = {"path": path, "image_id": hashlib.sha256(content).hexdigest(), "patient": f"P{case}"}
        row |= {"site": f"site {case % 7}", "view": "acetic", "width": 2976, "height": 1984, "case_id": case}
        rows.append(row | dict(zip(("blur", "glare", "exposure"), random.random(3), strict=True)))
    return rows


def add_features(workspace, rows):
    random, names = np.random.default_rng(0), []
    for name, widths in NETWORKS.items():
        weights = Weights(name, name, (0.5,) * 3, (0.5,) * 3, "0" * 64, Path())
        declare(workspace, feature_set := FeatureSet(weights, Preprocessing(), Augmentation(), "fp32"))
        ledger = feature_ledger(workspace, feature_set.id)
        writer = FeatureWriter(ledger, ledger.snapshot())
        for start in range(0, len(rows), SHARD):
            keys = keys_of([row["image_id"] for row in rows[start : start + SHARD]])
            keys = keys.append_column("has_cervix", pa.nulls(len(keys), pa.bool_()))
            blocks = (random.random((len(keys), width), np.float32) for width in widths)
            pooled = [Pooled(block, block, None, block) for block in blocks]
            writer.commit(parts_of(keys, pooled, np.zeros((len(keys), 4), np.float32)), "job")
        ledger.sweep()
        names.append(feature_set.id)
    return names


def generate(folder, count):
    (folder / "photos").mkdir(parents=True)
    workspace, rows = open_workspace(folder / "workspace"), photo_rows(folder / "photos", count)
    kinds = {"finding": 2, "hpv": 3, "cin": 4, "swede": 11, "age": 47}
    labels = [row | {"target": name, "value": str(row["case_id"] % n)} for row in rows for name, n in kinds.items()]
    tables = {table.name: table.of({IMAGES: rows, LABELS: labels}.get(table, [])) for table in DATASET_TABLES}
    revise_dataset(workspace, "big", lambda _: Dataset("big", Description(str(folder / "photos"), "sheet"), tables))

    for row in rows:
        case = row["case_id"]
        wrongness = 0.99 - 0.98 * case / (count / 4)
        chances = [(str(case % 2), 1 - wrongness), (str(1 - case % 2), wrongness)]
        row |= {"dataset": "big", "repeat": 0, "fold": case % 5, "fold_group": case, "label": str(case % 2)}
        row |= {"predicted": chances[wrongness > 0.5][0], "probabilities": chances, "case_probabilities": chances}
    target = {"name": "finding", "classes": ["0", "1"], "positive": "1"}
    record = RunRecord("big", "", target, {"descriptor": "weighted"}, add_features(workspace, rows), {}, "")
    write_run(workspace, "run", record, {table: table.of(rows) for table in (COHORTS, PREDICTIONS)})

    said = {"reviewer": "B", "verdict": "right", "target": "finding", "blind": False, "time": datetime.now(UTC)}
    earlier = VERDICTS.of([row | said | {"number": -row["case_id"]} for row in rows[-8000:]])
    ledger = verdict_ledger(workspace, "big")
    ledger.revise(lambda _: ([ledger.write([Part(VERDICTS, earlier)])], None))


def cpu_seconds():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def measure(page, link, server):
    def timed(step):
        before, started = cpu_seconds(), time.perf_counter()
        step()
        return time.perf_counter() - started, cpu_seconds() - before

    def show(step, limit, results):
        times, cpu = zip(*results, strict=True)
        cells = step, limit, f"{median(times):.3f}", f"{max(times):.3f}", f"{median(cpu):.2f}", len(times)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    def go(address):
        page.goto(address, wait_until="domcontentloaded")
        page.evaluate(SHOWN)

    def press(key):
        with page.expect_navigation(wait_until="domcontentloaded"):
            page.keyboard.press(key)
        page.evaluate(SHOWN)

    def after_a_pause(address):
        page.wait_for_load_state("networkidle")
        return timed(lambda: go(address))

    def after_a_look(key):
        page.locator("#similar .case").first.wait_for()
        page.wait_for_timeout(500)
        return timed(lambda: press(key))

    def similar(address):
        assert page.request.get(f"{address}/similar").text().count('class="case"') == 6

    print(
        "| Step | Limit, s | Median, s | Slowest, s | CPU of server and browser, s | Times |\n|---|---|---|---|---|---|"
    )
    # The link's own page would start reading the newest run, and hide what that costs.
    go(link.replace("/?", "/none?"))
    show("Once: a page of cases that reads the run", "", [timed(lambda: go("/runs/run"))])
    cases = [case.get_attribute("href") for case in page.locator("a.case").all()]
    show("Once: similar cases that read every vector", "", [timed(lambda: similar(cases[0]))])
    page.get_by_label("Your name").fill("A")
    show("A page of cases", 1, [after_a_pause(f"/runs/run?page={n}") for n in range(2, 8)])
    filters = ["outcome=missed", "site=site+3", "label=hpv%3D1", "verdict=open", "outcome=errors&label=cin%3D2"]
    show("A filtered page", 1, [after_a_pause(f"/runs/run?{query}") for query in filters])
    show("Similar cases", 0.3, [timed(lambda case=case: similar(case)) for case in cases])
    go(cases[0])
    show("The next case", 0.2, [after_a_look("ArrowRight") for _ in range(20)])
    show("A verdict, committed, and the next case", "", [after_a_look("r") for _ in range(20)])
    print(f"The server holds {server.memory_info().rss / 1e9:.1f} GB, on {os.cpu_count()} cores.")


def benchmark(folder, count):
    if not folder.exists():
        generate(folder, count)
    command = [*COLPO, "review", "--no-browser", "--port", "0", "--json", "--workspace", str(folder / "workspace")]
    with psutil.Popen(command, stdout=subprocess.PIPE) as server, sync_playwright() as playwright:
        try:
            link = json.loads(server.stdout.readline())["url"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM)
            page = browser.new_page(base_url=link.partition("/?")[0], viewport={"width": 1366, "height": 768})
            page.set_default_timeout(300_000)
            measure(page, link, server)
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, help="keep the generated workspace here")
    given = parser.parse_args()
    with TemporaryDirectory() as temporary:
        benchmark((given.folder or Path(temporary)).resolve() / f"review-{given.photos}", given.photos)
