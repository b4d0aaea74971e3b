"""Real extractions that are killed, run out of room, meet each other, or find their files changed."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import colpo_core
from colpo_core.cohorts.photos import CRASHES, Photos
from colpo_core.pipeline.extraction import extract as extraction
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import open_workspace
from tests.store.generated import assert_plain_readers_agree

ROOT = Path(__file__).parents[2]
BLOCKS = 5
# The command as it is, but with shards so small that a worker spends much of its time committing.
COLPO = "import colpo_core.pipeline.extraction.extract as e, colpo_core.cli.main as m; e.CPU_LOT = (4, 4); m.main()"


def ingest_noise(folder, count, *workspaces):
    (folder / "noise").mkdir()
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, 64, 64, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"noise/{n}.png")
    for workspace in workspaces:
        colpo_core.ingest(folder / "noise", each_image_a_patient=True, workspace=workspace)


def whole_images(workspace):
    """The images with vectors, each of which must have every block once."""
    query = "SELECT image_id, list(block ORDER BY block) AS blocks FROM features WHERE variant = 0 GROUP BY ALL"
    rows = colpo_core.sql(query, workspace=workspace).to_pylist()
    assert all(row["blocks"] == list(range(1, BLOCKS + 1)) for row in rows)
    return {row["image_id"] for row in rows}


def shards(workspace):
    return {
        one.id for ledger in Ledger.all(open_workspace(workspace), "feature_set") for one in ledger.snapshot().shards
    }


class Job:
    """`colpo extract` in a process of its own, with a Ray of its own."""

    def __init__(self, workspace, recipe, cpus, log):
        command = [sys.executable, "-c", COLPO, "extract", "noise", "--recipe", recipe, "--workspace", workspace]
        variables = os.environ | {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus}), "COLPO_WORKERS": "always"}
        self.process = subprocess.Popen([*command, "--json"], env=variables, stdout=subprocess.PIPE, stderr=log)
        self.log, self.descendants, self.folders = Path(log.name), set(), set()

    def survey(self):
        """Returns the actors that are at work."""
        working = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process not in self.descendants:
                    self.descendants.add(process)
                    self.folders.add(process.environ().get("COLPO_RAY"))
                working += [process] * " ".join(process.cmdline()).startswith(("ray::_Host.work", "ray::_Host.probe"))
        return working

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.03)
        return found

    def survivors(self, patience):
        def alive(process):
            with suppress(psutil.Error):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

        deadline = time.monotonic() + patience
        while (left := list(filter(alive, self.descendants))) and time.monotonic() < deadline:
            time.sleep(0.2)
        return left

    def result(self):
        printed, _ = self.process.communicate(timeout=600)
        assert self.process.returncode == 0, self.log.read_text()
        return json.loads(printed)


@contextmanager
def running(workspace, recipe, cpus):
    with Path(f"{workspace}.log").open("a") as log:
        job = Job(workspace, recipe, cpus, log)
        try:
            yield job
        finally:
            if job.process.poll() is None:
                job.survey()
                job.process.kill()
            for process in job.survivors(0):
                with suppress(psutil.Error):
                    process.kill()
            job.process.communicate()
            for folder in job.folders - {None}:
                shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.slow
def test_twenty_kills_lose_nothing_but_the_shards_in_flight(tmp_path, small_recipe):
    workspace, clean, chance, count = tmp_path / "workspace", tmp_path / "clean", random.Random(0), 800
    ingest_noise(tmp_path, count, workspace, clean)
    committed = set()

    def after_a_commit_and_a_random_while(job):
        known = len(list(workspace.glob("commits/feature_set=*/*.json")))
        job.wait_for(lambda: len(list(workspace.glob("commits/feature_set=*/*.json"))) > max(known, 1))
        time.sleep(chance.uniform(0, 0.1))
        return job.wait_for(job.survey)

    for _ in range(4):
        with running(workspace, small_recipe, cpus=2) as job:
            for _ in range(4):
                chance.choice(after_a_commit_and_a_random_while(job)).kill()
                assert committed <= (committed := shards(workspace))
                whole_images(workspace)
            after_a_commit_and_a_random_while(job)
            job.process.kill()
            assert [(process.pid, process.cmdline()) for process in job.survivors(patience=90)] == []
        whole_images(workspace)

    kept, committed = len(whole_images(workspace)), shards(workspace)
    last = colpo_core.extract("noise", recipe=small_recipe, workspace=workspace)
    assert (last.extracted, last.reused, last.skipped) == (count - kept, kept, 0)
    assert committed <= shards(workspace)
    assert len(whole_images(workspace)) == count
    assert not colpo_core.sql("FROM rejected", workspace=workspace)
    assert_plain_readers_agree(workspace)
    colpo_core.extract("noise", recipe=small_recipe, workspace=clean)
    found, expected = (colpo_core.feature_matrix("noise", workspace=one).values for one in (workspace, clean))
    np.testing.assert_allclose(found, expected, rtol=0.03, atol=0.03)  # in bf16, the size of a batch shows


@pytest.mark.slow
def test_workers_that_are_killed_at_every_batch_cost_no_photo(tmp_path, small_recipe):
    ingest_noise(tmp_path, 12, workspace := tmp_path / "workspace")
    with running(workspace, small_recipe, cpus=1) as job:
        while job.process.poll() is None:
            with suppress(psutil.Error):
                for worker in job.survey():
                    worker.kill()
            time.sleep(0.005)
        assert "no image is to blame" in job.log.read_text() or job.process.returncode == 0
    colpo_core.extract("noise", recipe=small_recipe, workspace=workspace)
    assert len(whole_images(workspace)) == 12
    assert not colpo_core.sql("FROM rejected", workspace=workspace)


@pytest.mark.slow
def test_two_jobs_queries_and_compaction_share_a_workspace(tmp_path, small_recipe):
    ingest_noise(tmp_path, 300, workspace := tmp_path / "workspace")
    seen = [set()]
    with ExitStack() as stack:
        jobs = [stack.enter_context(running(workspace, small_recipe, cpus=1)) for _ in range(2)]
        while any(job.process.poll() is None for job in jobs):
            seen.append(whole_images(workspace))
            assert seen[-2] <= seen[-1]
            colpo_core.compact(workspace=workspace)
            time.sleep(0.5)
        assert [job.result()["skipped"] for job in jobs] == [0, 0]
    assert any(0 < len(images) < 300 for images in seen)
    assert len(whole_images(workspace)) == 300
    assert_plain_readers_agree(workspace)


def fill_a_disk(disk, photos, recipe):
    """Runs in a mount namespace, where `disk` is a small tmpfs."""
    disk, workspace = Path(disk), Path(disk, "workspace")
    extraction.CPU_LOT = (4, 4)

    def no_room(verb, *arguments, **keywords):
        with pytest.raises(OSError, match="No space left"):
            verb(*arguments, **keywords, workspace=workspace)

    def leave(room):
        (disk / "ballast").write_bytes(b"")
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))

    with colpo_core.session():
        ingest_noise(Path(photos), 40, workspace)
        leave(200_000)
        no_room(colpo_core.extract, "noise", recipe=recipe)
        assert 0 < (kept := len(whole_images(workspace))) < 40
        leave(2_000_000)
        assert colpo_core.extract("noise", recipe=recipe, workspace=workspace).extracted == 40 - kept
    leave(20_000)
    no_room(colpo_core.compact)
    no_room(colpo_core.export, disk / "out.csv", query="FROM features")
    no_room(colpo_core.export, disk / "out.npy", dataset="noise")
    leave(4096)
    no_room(colpo_core.ingest, Path(photos, "noise"))
    assert sorted(path.name for path in disk.iterdir()) == ["ballast", "workspace"]
    assert len(whole_images(workspace)) == len(colpo_core.sql("FROM images", workspace=workspace)) == 40
    assert_plain_readers_agree(workspace)


@pytest.mark.slow
def test_a_full_disk_loses_nothing(tmp_path, small_recipe):
    (disk := tmp_path / "disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("no tmpfs can be mounted in a namespace here")
    script = "import sys; from tests.pipeline.test_crashes import fill_a_disk; fill_a_disk(*sys.argv[1:])"
    subprocess.run([*mounted, sys.executable, "-c", script, disk, tmp_path, small_recipe], cwd=ROOT, check=True)


@pytest.mark.slow
def test_an_image_that_kills_the_decoder_is_rejected(tmp_path, small_recipe, monkeypatch):
    class Crashing(Photos):
        def read(self, row):
            if row["paths"] == ["3.png"]:
                os.kill(os.getpid(), signal.SIGSEGV)
            return super().read(row)

    ingest_noise(tmp_path, 6, workspace := tmp_path / "workspace")
    monkeypatch.setenv("COLPO_WORKERS", "always")
    monkeypatch.setattr(extraction, "Photos", Crashing)
    result = colpo_core.extract("noise", recipe=small_recipe, workspace=workspace)
    assert (result.extracted, result.skipped, len(whole_images(workspace))) == (5, 1, 5)
    assert colpo_core.ingest(tmp_path / "noise", workspace=workspace).rejections == {"3.png": CRASHES}


def test_damage_is_computed_again_but_never_from_a_changed_file(copied, sheet, small_recipe, colpo, tmp_path):
    photos, workspace = shutil.copytree(sheet.parent, tmp_path / "photos"), ("--workspace", copied)
    colpo("ingest", photos / sheet.name, "--name", "clinic", "--new-root", *workspace)
    before, everything = colpo_core.feature_matrix("clinic", workspace=copied), whole_images(copied)
    max(copied.glob("tables/features/*/block=2/*"), key=lambda file: file.stat().st_size).write_text("damaged")
    colpo("repair", *workspace)
    lost = everything - whole_images(copied)
    changed = next(row for row in before.rows.to_pylist() if row["image_id"] in lost)
    Image.new("RGB", (200, 200), "red").save(photos / changed["path"])

    result = colpo("extract", "clinic", "--recipe", small_recipe, *workspace)
    assert (result["extracted"], result["skipped"]) == (len(lost) - 1, 1)
    assert whole_images(copied) == everything - {changed["image_id"]}
    after = colpo_core.feature_matrix("clinic", where=f"image_id <> '{changed['image_id']}'", workspace=copied)
    others = np.array(before.rows["image_id"]) != changed["image_id"]
    np.testing.assert_allclose(after.values, before.values[others], rtol=0.03, atol=0.03)


def test_a_moved_workspace_opens_its_runs_and_models(trained, sheet, colpo, tmp_path):
    from colpo_core.registry.tracking import Tracking

    original, run = trained
    photo = sheet.parent / colpo("sql", "SELECT min(path) AS path FROM images", "--workspace", original)[0]["path"]
    expected = colpo("predict", run.model, photo, "--workspace", original)
    moved = original.rename(tmp_path / "moved é")
    try:
        assert colpo("predict", run.model, photo, "--workspace", moved) == expected
        assert len(colpo("sql", f"FROM predictions WHERE run_id = '{run.run_id}'", "--workspace", moved)) == 36
        artifacts = Tracking(open_workspace(moved)).client.list_artifacts(run.run_id)
        assert {"report.html", "model"} <= {one.path for one in artifacts}
    finally:
        Tracking(open_workspace(moved.rename(original))).client.get_run(run.run_id)
