"""A workspace on a real S3-compatible server."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import boto3
import numpy as np
import pytest

import colpo_core
from colpo_core import s3
from colpo_core.files import Location
from colpo_core.pipeline.compute.tune_storage import tune_filesystem
from colpo_core.store.features import feature_ledger
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import open_workspace
from tests.s3 import s3_server
from tests.store.generated import TINY, add_vectors, cbf, filled, image_id, stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def server():
    with s3_server() as variables, patch.dict(os.environ, variables):
        yield


def whole_job(sheet, recipe):
    """Runs in a process of its own, so that its Ray workers know the server."""
    sheet, photos, at = Path(sheet), Location.of("s3://colpo/photos"), {"workspace": "s3://colpo/job"}
    for file in (local := Location.of(sheet.parent)).files():
        (photos / file.path).write((local / file.path).read())
    with colpo_core.session():
        assert colpo_core.ingest(str(photos / sheet.name), name="clinic", **at).images == 36
        assert colpo_core.extract("clinic", recipe=recipe, **at).extracted == 36
        assert colpo_core.compact(**at)[0].files_after == 5
        assert colpo_core.extract("clinic", recipe=recipe, **at).reused == 36
        trained = colpo_core.train("clinic", target="finding", recipe=recipe, **at)
    rows = colpo_core.sql("FROM predictions", **at).to_pylist()
    assert len(rows) == 36
    [answer] = colpo_core.predict(trained.model, str(photos / rows[0]["path"]), **at)
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert Location.of(trained.report).is_file()
    assert not (Location.of(at["workspace"]) / "scratch").files()
    assert colpo_core.delete("clinic", patient=rows[0]["patient"], yes=True, **at).models == [trained.model]
    assert len(colpo_core.sql("SELECT DISTINCT image_id FROM features", **at)) == 34


def test_ingest_extract_compact_train_predict_and_delete(sheet, small_recipe):
    script = "import sys; from tests.pipeline.test_s3 import whole_job; whole_job(*sys.argv[1:])"
    command = [sys.executable, "-c", script, sheet, small_recipe]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | {"COLPO_WORKERS": "always"}, check=True)


def test_a_large_file_goes_up_in_parts():
    data, file = os.urandom(s3.MOST_AT_ONCE + 1), Location.of("s3://colpo/large")
    file.write(data)
    assert file.read() == data
    assert "-" in boto3.Session().client("s3").head_object(Bucket="colpo", Key="large")["ETag"]  # it counts the parts


def test_tunes_filesystem_works_and_pickles_no_credentials():
    folder = Location.of("s3://colpo/tune")
    pickled = pickle.dumps(tune_filesystem(folder))
    assert b"testing" not in pickled
    filesystem = pickle.loads(pickled)
    filesystem.create_dir(folder.path)
    with filesystem.open_output_stream(f"{folder.path}/state") as file:
        file.write(b"1")
    assert filesystem.open_input_stream(f"{folder.path}/state").read() == (folder / "state").read() == b"1"
    filesystem.delete_dir_contents(folder.path, missing_dir_ok=True)
    assert not folder.files()


def test_two_writers_and_a_compaction():
    workspace = filled("s3://colpo/shared")
    with ThreadPoolExecutor(3) as threads:
        jobs = [threads.submit(add_vectors, workspace, range(8, 32)[::step]) for step in (1, -1)]
        jobs.append(threads.submit(colpo_core.compact, workspace=workspace))
        while not all(job.done() for job in jobs):
            assert set(stored(workspace)) >= set(range(12))
        for job in jobs:
            job.result()
    assert stored(workspace) == list(range(32))
    colpo_core.repair(workspace=workspace)
    assert not any(ledger.strays(ledger.snapshot()) for ledger in Ledger.all(workspace))


def test_repair_export_and_delete(colpo, tmp_path, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", "s3://colpo/upkeep")
    workspace = filled(None)
    colpo("export", "s3://colpo/out/m.npy", "--dataset", "clinic")
    (tmp_path / "m.npy").write_bytes(Location.of("s3://colpo/out/m.npy").read())
    np.testing.assert_array_equal(np.load(tmp_path / "m.npy"), cbf(range(12)))

    (picture := workspace.root / f"runs/first/{image_id(0)}.png").write(b"picture")
    assert colpo("delete", "clinic", "--patient", "P0", "--yes")["pictures"] == [picture.uri]
    assert not picture.is_file()

    (file := workspace.root / feature_ledger(workspace, TINY.id).snapshot().files()[-1].path).write(b"damaged")
    assert file.uri in colpo("sql", "FROM features", fails=True)
    assert colpo("repair")["damaged"] == [file.uri]
    assert stored(workspace) == list(range(2, 8))


def test_wrong_settings_get_a_message(colpo, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "ACCESS_DENIED" in colpo("datasets", "--workspace", "s3://colpo/job", fails=True)
    with pytest.raises(OSError, match="AWS settings"):
        Location.of("s3://colpo/file").write(b"1")


def test_a_server_that_ignores_conditions_is_refused(monkeypatch):
    monkeypatch.setattr(s3, "create", lambda path, data: s3.put(path, data) or True)
    for _ in range(2):
        with pytest.raises(colpo_core.UserError, match="ignores conditional writes"):
            filled("s3://colpo/careless")
    assert not colpo_core.list_datasets(workspace=open_workspace("s3://colpo/careless"))
