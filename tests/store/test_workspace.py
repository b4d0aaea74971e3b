"""A workspace's format, and who may read or write it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import colpo_core
from colpo_core.store.ledger import Ledger
from colpo_core.store.tables import FEATURES, TABLES
from colpo_core.store.workspace import open_workspace
from tests.store.generated import filled

ARCHIVE = Path(__file__).parents[1] / "data/workspace-1.tar.xz"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


def every_row(workspace):
    return {name: colpo_core.sql(f"FROM {name} ORDER BY ALL", workspace=workspace).to_pylist() for name in TABLES}


def with_read_only(folder, *arguments, **variables):
    """Runs colpo in a mount namespace where not even root can write to `folder`."""
    mounted = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mounted, folder, "true"]).returncode:
        pytest.skip("nothing can be mounted in a namespace here")
    command = [*mounted, folder, sys.executable, "-m", "colpo_core", *map(str, arguments), "--json"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_format_1_stays_so_when_read_and_becomes_2_when_written(old, colpo):
    before = every_row(old)
    for command in (
        ["datasets"],
        ["feature-sets"],
        ["models"],
        ["export", old.parent / "m.npy", "--dataset", "clinic"],
    ):
        colpo(*command, "--workspace", old)
    assert open_workspace(old).stated_format() == 1
    assert colpo("repair", "--workspace", old)["damaged"] == []
    assert open_workspace(old).stated_format() == 2
    assert every_row(old) == before


def test_files_without_the_added_columns_are_compacted_and_deleted_from(old, colpo):
    [ledger] = Ledger.all(open_workspace(old), "feature_set")
    before, files = every_row(old), len(ledger.snapshot().files(FEATURES))
    colpo("compact", "--workspace", old)
    assert len(ledger.snapshot().files(FEATURES)) < files
    assert every_row(old) == before

    her = before["images"][0]["patient"]
    hers = {row["image_id"] for row in before["images"] if row["patient"] == her}
    assert colpo("delete", "clinic", "--patient", her, "--yes", "--workspace", old)["models"]
    for name, rows in every_row(old).items():
        assert rows == [row for row in before[name] if hers.isdisjoint(map(row.get, ("image_id", "other_image_id")))]


def test_a_later_format_is_refused(tmp_path, colpo):
    (tmp_path / "workspace.json").write_text('{"format": 3}')
    assert "Upgrade colpo" in colpo("datasets", "--workspace", tmp_path, fails=True)


@pytest.mark.slow
def test_a_read_only_workspace_of_format_1_answers_and_refuses_changes(old):
    expected, photo = json.loads((old.parent / "expected.json").read_text()), old.parent / "photos/images/P0001_1.jpg"
    model, chances = next(iter(expected["lesion"].items()))
    listed = with_read_only(old, "models", "--workspace", old)
    assert [one["run_id"] for one in json.loads(listed.stdout)] == expected["runs"]
    [answer] = json.loads(with_read_only(old, "predict", model, photo, "--workspace", old).stdout)
    assert answer["probabilities"]["lesion"] == pytest.approx(chances[0], abs=0.02)
    for change in (["promote", model], ["compact"]):
        refused = with_read_only(old, *change, "--workspace", old)
        assert (refused.returncode, "read-only for you" in refused.stderr) == (2, True), refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["auto", "always"])
def test_training_needs_no_home_to_write_to(copied, small_recipe, tmp_path, workers):
    (home := tmp_path / "home").mkdir()
    variables = {"HOME": str(home), "XDG_DATA_HOME": "", "XDG_CACHE_HOME": "", "COLPO_WORKERS": workers}
    arguments = ["clinic", "--target", "finding", "--recipe", small_recipe, "--workspace", copied]
    done = with_read_only(home, "train", *arguments, **variables)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("made", "expected"), [(None, 0o700), (0o755, 0o700), (0o2775, 0o2770)])
def test_a_new_workspace_is_closed_to_others_but_not_to_its_team(tmp_path, made, expected):
    folder = tmp_path / "new"
    if made:
        folder.mkdir()
        folder.chmod(made)
    filled(folder)
    assert folder.stat().st_mode & 0o7777 == expected
    folder.chmod(0o750)
    filled(folder)
    assert folder.stat().st_mode & 0o777 == 0o750


def test_among_the_users_other_files_only_colpos_folders_are_closed(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    filled(tmp_path)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in (".", "tables", "runs")] == [0o755, 0o700, 0o700]
