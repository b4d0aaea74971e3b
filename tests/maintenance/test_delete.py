import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

import colpo_core
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.store.catalog import revise_dataset
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import COHORTS, EXPLANATIONS, REJECTED
from colpo_core.store.workspace import open_workspace
from tests.store import generated
from tests.store.generated import add_dataset, add_run, add_vectors, filled, image_id, parts, rows_of, stored
from tests.store.interrupting import Killed, before_step, die

HERS = [image_id(2), image_id(3)]  # of P1


def prepare(folder):
    workspace = generated.filled(folder)
    for place in ("runs/first", "artifacts/clinic/first/artifacts"):
        page = "".join(f'<figure data-image-id="{image_id(n)}">P{n // 2}/</figure>' for n in (1, 2))
        (workspace.root / f"{place}/report.html").write(page.encode())
    for place in ("runs/first/maps", "artifacts/clinic/first/artifacts", "explanations/model"):
        for n in (1, 3):
            (workspace.root / f"{place}/{image_id(n)}-cam.png").write(b"picture")
    return workspace


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", str(tmp_path / "workspace"))
    return prepare(tmp_path / "workspace")


def traces(workspace, *words):
    """The files that name her, other than the list that keeps her out and a model's own list."""
    found = []
    for file in Path(workspace.root.path).rglob("*"):
        if file.is_file() and file.parent.name != "forgotten=patients" and file.name != "seen.parquet":
            content = pq.ParquetFile(file).read().to_pylist() if file.suffix == ".parquet" else file.read_bytes()
            found += [file for word in words if word in f"{file.name}{content}"][:1]
    return found


def contents(workspace):
    return {file.path: (workspace.root / file.path).read() for file in workspace.root.files()}


def test_a_preview_changes_nothing_and_tells_what_happens(workspace, colpo):
    before = contents(workspace)
    preview = colpo("delete", "clinic", "--patient", "P1")
    assert contents(workspace) == before
    assert colpo("delete", "clinic", "--patient", "P1", "--yes") == preview | {"deleted": True}
    assert preview["rows"].items() >= {"images": 2, "labels": 2, "near_copies": 1, "predictions": 2}.items()
    assert (preview["vectors"], len(preview["pictures"]), preview["unreached"]) == (2, 5, [])


def test_she_is_gone_and_the_others_are_whole(workspace, colpo):
    add_run(workspace, "evaluation", "clinic", rows_of(range(4)), trained=False)
    add_run(workspace, "without_her", "clinic", rows_of(range(4, 8)))
    result = colpo("delete", "clinic", "--patient", " P1", "--yes")
    assert (result["runs"], result["models"]) == (["evaluation", "first"], ["models:/first/1"])
    assert not traces(workspace, *HERS, "P1/", "'P1'")
    assert stored(workspace) == [0, 1, *range(4, 12)]
    assert [len(colpo("sql", f"FROM {table}")) for table in ("images", "labels", "cohorts")] == [10, 10, 16]
    assert len([file for file in traces(workspace, image_id(1)) if file.suffix != ".parquet"]) == 5
    generated.assert_plain_readers_agree(workspace.root.path)


def test_a_photo_that_another_uses_keeps_its_vectors(workspace, colpo):
    add_dataset(workspace, "other", rows_of([2]))
    add_dataset(workspace, "clinic", rows_of(range(12)) + rows_of([3], patient="Q", path="Q/1.jpg"))
    add_run(workspace, "elsewhere", "other", rows_of([2]))
    result = colpo("delete", "clinic", "--patient", "P1", "--yes")
    assert (result["shared"], result["models"]) == (2, ["models:/elsewhere/1", "models:/first/1"])
    assert stored(workspace) == list(range(12))
    assert colpo("sql", "SELECT dataset FROM images WHERE patient = 'P1'") == [{"dataset": "other"}]
    assert colpo("sql", f"SELECT dataset FROM fingerprints WHERE image_id = '{HERS[0]}'") == [{"dataset": "other"}]
    assert b"P1/" not in (workspace.root / "runs/first/report.html").read()


def test_photos_that_she_once_had_go_too(workspace, colpo):
    add_vectors(workspace, [50])  # its file was removed before any run
    add_dataset(workspace, "clinic", rows_of([0, 1, 2, *range(6, 12)]))  # 3 was hers; 4 and 5 are still in a run
    assert colpo("delete", "clinic", "--patient", "P1", "--yes").items() >= {"vectors": 3, "unlisted": 1}.items()
    assert stored(workspace) == [0, 1, *range(4, 12)]


def test_her_rejected_files_go_too(workspace, colpo):
    rejected = ["P1/bad.jpg", "loose/P1_3.jpg", "P2/P1.jpg", "loose/P11.jpg"]
    add_dataset(workspace, "clinic", rows_of(range(12)), rejected)
    colpo("delete", "clinic", "--patient", "P1", "--yes")
    assert [row["path"] for row in colpo("sql", "FROM rejected")] == rejected[2:]


def test_namesakes_at_two_sites(workspace, colpo):
    rows = rows_of([20], patient="7", site="A") + rows_of([21], patient="7", site="B") + rows_of([22], site="A")
    add_dataset(workspace, "two", rows)
    assert '"A", "B"' in colpo("delete", "two", "--patient", "7", "--yes", fails=True)
    colpo("delete", "two", "--patient", "7", "--site", "A", "--yes")
    assert "--site" in colpo("delete", "two", "--patient", "7", "--yes", fails=True)
    assert colpo("sql", "SELECT site FROM images WHERE patient = '7'") == [{"site": "B"}]
    add_dataset(workspace, "one", rows[1:] + rows_of([23], patient="7", site="C"), shared_ids=True)
    assert colpo("delete", "one", "--patient", "7", "--yes")["rows"]["images"] == 2


@pytest.mark.parametrize("now", [{"site": "North"}, {"patient": "Renamed"}])
def test_runs_that_know_her_by_another_name_lose_her_too(workspace, colpo, now):
    add_dataset(workspace, "other", rows_of([2, 3], patient="X", path="X.jpg"))
    add_dataset(workspace, "clinic", rows_of([0, 1, *range(4, 12)]) + rows_of([2, 3], **now))
    assert colpo("delete", "clinic", "--patient", now.get("patient", "P1"), "--yes")["runs"] == ["first"]
    assert not traces(workspace, "P1/", "'P1'")
    assert len(colpo("sql", "FROM predictions")) == 10


def test_a_namesake_from_before_there_were_sites_stays(workspace, colpo):
    add_run(workspace, "second", "clinic", rows_of([2, 3, 30], patient="P1"))  # the file of 30 has gone
    add_dataset(workspace, "clinic", rows_of([2], site="North") + rows_of([3], site="South"))
    assert 'are "North", "South".' in colpo("delete", "clinic", "--patient", "P1", fails=True)
    colpo("delete", "clinic", "--patient", "P1", "--site", "North", "--yes")
    assert colpo("sql", "SELECT DISTINCT image_id FROM predictions WHERE patient = 'P1'") == [{"image_id": HERS[1]}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("clinc",), "it has: clinic"),
        (("clinic", "--patient", "P11"), "Did you mean P1"),
        (("clinic", "--patient", ""), "no patient"),
        (("clinic", "--site", "A"), "Give both"),
        (("clinic", "--patient", "P1", "--site", "A"), "--site"),
    ],
)
def test_a_mistake_deletes_nothing(workspace, colpo, arguments, cause):
    before = contents(workspace)
    assert cause in colpo("delete", *arguments, "--yes", fails=True)
    assert contents(workspace) == before


def test_a_dataset_goes_and_may_come_back(workspace, colpo):
    add_dataset(workspace, "other", rows_of([10, 11, 12]), copies=[(12, 0)])
    assert colpo("delete", "clinic", "--yes")["models"] == ["models:/first/1"]
    assert ([row["dataset"] for row in colpo("datasets")], stored(workspace)) == (["other"], [10, 11])
    assert not traces(workspace, *map(image_id, range(10)))
    add_vectors(workspace, [0])  # as a job that was running would
    assert colpo("delete", "clinic", "--yes").items() >= {"vectors": 1, "runs": ["first"]}.items()
    add_dataset(workspace, "clinic", rows_of(range(12)))
    add_vectors(workspace, range(12))
    assert stored(workspace) == list(range(12))


@pytest.mark.parametrize("patient", ["P1", None])
def test_a_killed_deletion_is_finished_by_the_next(tmp_path, patient):
    prepare(tmp_path / "original")
    for step in range(0, 200, 5):
        workspace = open_workspace(shutil.copytree(tmp_path / "original", tmp_path / str(step)))
        finished = None
        with before_step(step, die), suppress(Killed):
            finished = colpo_core.delete("clinic", patient=patient, yes=True, workspace=workspace)
        assert colpo_core.delete("clinic", patient=patient, yes=True, workspace=workspace).models == ["models:/first/1"]
        assert not traces(workspace, *HERS, "P1/")
        assert len(stored(workspace)) == (10 if patient else 0)
        if finished:
            break
    assert finished and step > 20


@pytest.mark.parametrize("step", range(4))
def test_a_worker_in_flight_does_not_store_her(workspace, step):
    add_dataset(workspace, "clinic", rows_of(range(16)))
    with before_step(step, lambda: colpo_core.delete("clinic", patient="P6", yes=True)):
        generated.writer(workspace).commit(parts([12, 13, 14]), "job")
    add_vectors(workspace, [13, 15])
    assert stored(workspace) == [*range(12), 14, 15]
    assert not traces(workspace, image_id(12), image_id(13))


def test_a_run_that_ends_later_is_cleaned_and_listed(workspace, colpo):
    colpo("delete", "clinic", "--patient", "P1", "--yes")
    add_run(workspace, "late", "clinic", rows_of(range(12)))
    assert not traces(workspace, *HERS)
    (workspace.root / f"runs/late/{HERS[0]}.png").write(b"picture")
    assert colpo("delete", "clinic", "--patient", "P1")["unreached"] == ["late"]
    colpo("repair")
    assert not traces(workspace, *HERS)
    assert colpo("delete", "clinic", "--patient", "P1")["runs"] == ["first", "late"]


def test_a_real_workspace_forgets_her_for_good(trained, copied, sheet, colpo, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", str(copied))
    workspace, report = open_workspace(), (copied / f"runs/{trained[1].run_id}/report.html").read_text()
    rows = colpo("sql", "SELECT patient, list(image_id) AS ids FROM images GROUP BY patient ORDER BY patient")
    her = max(rows, key=lambda row: sum(one in report for one in row["ids"]))
    assert colpo("delete", "clinic", "--patient", her["patient"], "--yes")["models"] == [trained[1].model]
    assert colpo("ingest", sheet, "--name", "clinic").items() >= {"images": 34, "forgotten": 2}.items()
    assert colpo("ingest", sheet, "--name", "again")["images"] == 34
    assert not traces(workspace, *her["ids"])


@pytest.mark.slow
def test_her_pictures_go_from_a_teams_tracking_store(workspace, colpo, tmp_path, monkeypatch):
    from colpo_core.registry.tracking import Tracking

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    client = Tracking(workspace).client
    run_id = client.create_run(client.create_experiment("team", (tmp_path / "team").as_uri())).info.run_id
    client.log_artifacts(run_id, (workspace.root / "runs/first").path)
    add_run(workspace, run_id, "clinic", rows_of(range(12)))
    assert f"runs:/{run_id}/report.html" in colpo("delete", "clinic", "--patient", "P1", "--yes")["pictures"]
    team = open_workspace(tmp_path / "team")
    assert (traces(team, *HERS, "P1/"), len(traces(team, image_id(1)))) == ([], 2)


def test_a_patient_whose_files_were_all_rejected_is_deleted(tmp_path, colpo):
    workspace, at = filled(tmp_path), ("--workspace", tmp_path)
    rows = [
        {"path": "a.jpg", "patient": "X"},
        {"path": "X/b.jpg", "patient": "Y"},
        {"path": "X.jpg"},
        {"path": "c.jpg"},
    ]
    tables = {REJECTED.name: REJECTED.of(rows)}
    revise_dataset(workspace, "clinic", lambda found: replace(found, tables=found.tables | tables))
    assert colpo("delete", "clinic", "--patient", "X", "--yes", *at)["rows"] == {"rejected": 2}
    assert [row["path"] for row in colpo("sql", "FROM rejected", *at)] == ["X/b.jpg", "c.jpg"]


def test_models_are_found_by_their_rows_whatever_their_first_dataset(tmp_path, colpo):
    workspace = filled(tmp_path)
    for run_id, table in (("both", COHORTS), ("explained", EXPLANATIONS)):
        rows = rows_of([50], dataset="other") + rows_of([0], dataset="clinic")
        record = RunRecord("other", "", {}, {}, [], {}, f"models:/{run_id}/1")
        write_run(workspace, run_id, record, {table: table.of(rows)})
    for run_id, parent in (("child", "both"), ("grandchild", "child"), ("cousin", "explained")):
        write_run(workspace, run_id, replace(record, model=f"models:/{run_id}/1", parent=parent), {})
    for _ in range(2):  # the second time, her rows are gone
        deleted = colpo("delete", "clinic", "--patient", "P0", "--yes", "--workspace", tmp_path)
        assert deleted["models"] == [f"models:/{name}/1" for name in ("both", "child", "first", "grandchild")]
    assert len(colpo("sql", "FROM cohorts WHERE run_id = 'both'", "--workspace", tmp_path)) == 1


def test_a_group_of_copies_stays_whole_without_the_photo_that_it_hung_together_by(tmp_path, colpo):
    (folder := tmp_path / "copies").mkdir()
    at, photo = ("--workspace", tmp_path / "new"), Image.fromarray(synthetic_photo(0, True, (320, 240)).pixels)
    for number in range(12):
        photo.resize((320 + number, 240)).save(folder / f"{number}.jpg")
    colpo("ingest", folder, "--each-image-a-patient", *at)
    [hub] = colpo("sql", "SELECT patient FROM duplicates GROUP BY ALL ORDER BY count(*) DESC LIMIT 1", *at)
    colpo("delete", "copies", "--patient", hub["patient"], "--yes", *at)
    pairs = colpo("sql", "SELECT path, other_path FROM duplicates", *at)
    group = {pairs[0]["path"]}
    for _ in pairs:
        group |= {pair["other_path"] for pair in pairs if pair["path"] in group}
    assert len(group) == 11
