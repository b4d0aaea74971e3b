import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from PIL import Image

import colpo_core
from colpo_core.cli.main import colpo as commands
from colpo_core.errors import UserError
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.store.features import feature_ledger
from colpo_core.store.forgotten import read_forgotten
from colpo_core.store.rewriting import compact_shards
from colpo_core.store.scratch import scratch_folder
from tests.store.generated import TINY, add_vectors, assert_plain_readers_agree, filled, parts, stored


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", str(tmp_path / "workspace"))
    return filled(tmp_path / "workspace")


def find(workspace, pattern):
    return sorted(Path(workspace.root.path).glob(pattern))


def flip_a_vector(file):
    """The last value of the first gap, which only a checksum can tell from a true one."""
    data, value = file.read_bytes(), pq.read_table(file, partitioning=None)["gap"][0].values.to_numpy().tobytes()
    file.write_bytes(data.replace(value, value[:-4] + bytes(4), 1))


DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "empty": lambda file: file.write_bytes(b""),
    "noise": lambda file: file.write_bytes(random.Random(0).randbytes(300)),
    "gone": Path.unlink,
}


def test_listings(workspace, colpo):
    [dataset], [feature_set] = colpo("datasets"), colpo("feature-sets")
    assert dataset.items() >= {"dataset": "clinic", "images": 12, "patients": 6, "targets": ["cin"]}.items()
    assert feature_set.items() >= {"feature_set": TINY.id, "images": 12, "vectors": 12, "files": 9}.items()
    assert feature_set["bytes"] == sum(file.stat().st_size for file in find(workspace, "tables/features/**/*.parquet"))


def test_compaction_keeps_every_row_and_is_done_once(workspace, colpo):
    assert colpo("compact") == [{"feature_set": TINY.id, "files_before": 9, "files_after": 3}]
    files = find(workspace, "**/*")
    assert colpo("compact") == [{"feature_set": TINY.id, "files_before": 3, "files_after": 3}]
    assert find(workspace, "**/*") == files
    assert stored(workspace) == list(range(12))
    assert_plain_readers_agree(workspace.root.path)


def test_compaction_keeps_to_its_size(workspace):
    add_vectors(workspace, range(12, 120))
    ledger = feature_ledger(workspace, TINY.id)
    each = sum(file.size for file in ledger.snapshot().shards[-1].files)
    compact_shards(ledger, int(3.5 * each))
    assert [shard.files[0].rows for shard in ledger.snapshot().shards[1:]] == [12] * 10
    assert stored(workspace) == list(range(120))


@pytest.mark.parametrize("damage", [*DAMAGE.values(), flip_a_vector], ids=[*DAMAGE, "flipped"])
def test_a_damaged_feature_file_is_named_and_costs_its_shard(workspace, colpo, damage):
    damage(file := find(workspace, "tables/features/*/block=3/*")[0])
    assert str(file) in colpo("sql", "SELECT sum(gap[1]) FROM features", fails=True)
    with pytest.raises(UserError, match=f"(?s){file.name}.*colpo repair"):
        colpo_core.feature_matrix("clinic")
    repaired = colpo("repair")
    assert (repaired["damaged"], repaired["extract"]) == ([str(file)], [TINY.id])
    assert len(stored(workspace)) == 8
    add_vectors(workspace, range(12))
    assert stored(workspace) == list(range(12))
    assert_plain_readers_agree(workspace.root.path)


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda f: f.write_text(f.read_text().replace("1", "2"))])
def test_manifests_that_restate_are_restored_whole(workspace, colpo, damage):
    colpo("delete", "clinic", "--patient", "P5", "--yes")
    colpo("compact")
    before = colpo("sql", "FROM images, predictions, feature_sets ORDER BY ALL"), read_forgotten(workspace)
    manifests = [max(folder.glob("*.json")) for folder in find(workspace, "commits/*")]
    for file in manifests:
        damage(file)
    assert "commits/dataset=clinic/" in colpo("datasets", fails=True)
    assert sorted(colpo("repair")["damaged"]) == list(map(str, manifests))
    assert (colpo("sql", "FROM images, predictions, feature_sets ORDER BY ALL"), read_forgotten(workspace)) == before
    assert stored(workspace) == list(range(10))


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_manifest_that_adds_costs_its_shard(workspace, colpo, damage):
    damage(file := find(workspace, "commits/feature_set=*/00000003.json")[0])
    assert str(file) in colpo("feature-sets", fails=True)
    assert colpo("repair")["damaged"] == [str(file)]
    assert stored(workspace) == [0, 1, 2, 3, 8, 9, 10, 11]
    assert_plain_readers_agree(workspace.root.path)


def test_a_feature_sets_row_is_written_again_and_a_run_keeps_its_other_tables(workspace, colpo):
    before = colpo("sql", "FROM feature_sets")
    for table in ("feature_sets", "predictions"):
        find(workspace, f"tables/{table}/*/*")[0].unlink()
    assert colpo("repair")["runs"] == ["first"]
    assert colpo("sql", "FROM feature_sets") == before
    assert (len(colpo("sql", "FROM cohorts")), len(stored(workspace))) == (12, 12)


@pytest.mark.parametrize("table", ["images", "near_copies"])
def test_a_damaged_catalog_is_unusable_until_ingest_restores_it(tmp_path, colpo, monkeypatch, table):
    monkeypatch.setenv("COLPO_WORKSPACE", str(tmp_path / "workspace"))
    sheet = write_synthetic(tmp_path / "photos", patients=2)
    one, other = (tmp_path / "photos" / line.split(",")[0] for line in sheet.read_text().splitlines()[1:4:2])
    Image.open(one).save(other, quality=70)
    colpo("ingest", sheet, "--name", "clinic")
    queries = ("FROM images ORDER BY path", "FROM labels ORDER BY ALL", "FROM duplicates ORDER BY ALL")
    before = [colpo("sql", query) for query in queries]
    assert all(before)

    next(tmp_path.glob(f"workspace/tables/{table}/*/*")).write_text("damaged")
    assert "colpo repair" in colpo("ingest", sheet, "--name", "clinic", fails=True)
    assert colpo("repair")["ingest"] == ["clinic"]
    assert colpo("sql", queries[1]) == before[1]
    assert f"lost its {table}" in colpo("train", "clinic", "--target", "finding", fails=True)
    colpo("ingest", sheet, "--name", "clinic")
    assert [colpo("sql", query) for query in queries] == before
    assert colpo("repair")["ingest"] == []


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe\xfd", b'{"format": null}'])
def test_a_damaged_marker(workspace, colpo, content):
    (workspace.root / "workspace.json").write(content)
    assert "workspace.json is damaged" in colpo("datasets", fails=True)
    assert colpo("repair")["damaged"] == [f"{workspace.root}/workspace.json"]
    assert len(colpo("datasets")) == 1


def test_repair_leaves_alone_what_it_does_not_understand(workspace, colpo):
    (workspace.root / "workspace.json").write(b'{"format": 99}')
    assert "Upgrade colpo" in colpo("repair", fails=True)
    (workspace.root / "workspace.json").write(b'{"format": 1}')
    shutil.rmtree((workspace.root / "commits").path)
    files = find(workspace, "**/*")
    assert "nothing was changed" in colpo("repair", fails=True)
    assert find(workspace, "**/*") == files


def test_repair_sweeps_after_killed_jobs_and_spares_running_ones(workspace, colpo):
    killed = (
        "import os; from colpo_core.store.scratch import *; from colpo_core.store.workspace import *\n"
        "with scratch_folder(open_workspace()) as folder: (folder / 'left').write(b''); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", killed])
    feature_ledger(workspace, TINY.id).write(parts([0, 1]))
    feature_ledger(workspace, "never-committed").write(parts([0, 1]))
    old, fresh = (workspace.root / f"runs/first/.{digit * 32}.tmp" for digit in "01")
    for file in (old, fresh, forgotten := workspace.root / "scratch/unlocked/old"):
        file.write(b"")
    for file in (old, forgotten):
        os.utime(file.path, (0, 0))
    with scratch_folder(workspace) as running:
        (running / "needed").write(b"")
        assert colpo("repair").items() >= {"damaged": [], "swept": 10}.items()
        assert [file.name for file in find(workspace, "scratch/*/[!.]*")] == ["needed"]
    assert (old.is_file(), fresh.is_file(), find(workspace, "scratch/*")) == (False, True, [])
    assert_plain_readers_agree(workspace.root.path)


def test_results_in_words(workspace, tmp_path):
    def said(*arguments):
        return CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout

    assert "clinic" in said("datasets")
    assert TINY.id in said("feature-sets")
    assert "m.rows.csv says which image" in said("export", str(tmp_path / "m.npy"), "--dataset", "clinic")
    assert "Pass --yes" in said("delete", "clinic")
    assert "models:/first/1" in said("delete", "clinic", "--patient", "P1", "--yes")
    assert said("repair") == "No file is damaged.\n"
    find(workspace, "tables/labels/*/*")[0].unlink()
    assert "`colpo ingest` again for:\n  clinic" in said("repair")
