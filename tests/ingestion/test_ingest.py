import hashlib
import itertools
import json
import os
import shutil
import signal
from collections import Counter
from dataclasses import replace

import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from colpo_core.cli.ingest import ingest as ingest_command
from colpo_core.cohorts.patients import grouped
from colpo_core.errors import UserError
from colpo_core.imaging.inspection import inspect
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.ingestion import contents as ingest_files
from colpo_core.ingestion import copies as ingest_copies
from colpo_core.ingestion import rows as ingest_rows
from colpo_core.ingestion.findings import Changes, Conflict, SharedPhoto
from colpo_core.ingestion.ingest import ingest
from colpo_core.store.catalog import find_dataset, read_dataset, revise_dataset
from colpo_core.store.forgotten import add_forgotten, patient_hash
from colpo_core.store.tables import IMAGES, LABELS, NEAR_COPIES, REJECTED
from colpo_core.store.workspace import open_workspace


def photo(file, seed, size=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(synthetic_photo(seed, lesion=True).pixels)
    image.resize(size or image.size).save(file, quality=90)


def stored(table, *columns, name="clinic"):
    return ingest_rows.columns(read_dataset(open_workspace(), name), table, *columns)


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.setenv("COLPO_WORKSPACE", str(tmp_path / "workspace"))
    folder = tmp_path / "clinic"
    for seed, path in enumerate(["a/1.jpg", "a/2.jpg", "b/1.jpg", "c/1.jpg"]):
        photo(folder / path, seed)
    (folder / "labels.csv").write_text(
        "path,patient,cin\na/1.jpg,a,CIN1\na/2.jpg,a,CIN1\nb/1.jpg,b,CIN2\nc/1.jpg,c,pending\n"
    )
    return folder


@pytest.fixture
def opened(monkeypatch):
    """Does the workers' job in this process, which is quicker, and records what was read and inspected."""
    log = {"read": [], "inspected": 0}

    def examine(files, seen):
        monkeypatch.setattr(ingest_files, "_seen", seen)
        found = ingest_files._examine_batch(files, inspect)
        log["read"] = [f"{file.parent.name}/{file.name}" for file in files]
        log["inspected"] = sum(each.inspection is not None for each in found)
        return dict(zip(files, found, strict=True))

    monkeypatch.setattr(ingest_rows, "examine", examine)
    return log


def test_the_command_catalogs_and_rejects_and_leaves_no_worker(clinic):
    (clinic / "a/2.jpg").write_bytes((clinic / "a/2.jpg").read_bytes()[:2000])
    (clinic / "c/1.jpg").write_bytes(b"")
    result = json.loads(CliRunner().invoke(ingest_command, [str(clinic), "--json"]).stdout)
    assert [result[key] for key in ("dataset", "images", "patients", "rejected")] == ["clinic", 2, 2, 2]
    assert result["classes"] == {"cin": {cin: {"images": 1, "patients": 1} for cin in ("CIN1", "CIN2")}}
    assert stored(IMAGES, "path", "image_id", "width", "height")[0] == (
        "a/1.jpg",
        sha256(clinic / "a/1.jpg"),
        320,
        240,
    )
    assert "empty" in dict(stored(REJECTED, "path", "reason"))["c/1.jpg"]
    running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    assert not [child for child in running if "popen_loky" in " ".join(child.cmdline())]


def test_an_image_that_kills_its_process_costs_only_itself(clinic, monkeypatch):
    poison = (clinic / "a/2.jpg").read_bytes()
    monkeypatch.setattr(ingest_files, "BATCH", 1)
    monkeypatch.setattr(
        ingest_files,
        "inspect",
        lambda data: os.kill(os.getpid(), signal.SIGSEGV) if data == poison else inspect(data),
    )
    result = ingest(clinic)
    assert (result.images, result.rejections) == (3, {"a/2.jpg": ingest_files.CRASHED})


def test_a_dry_run_opens_and_stores_nothing(clinic, opened):
    (clinic / "b/1.jpg").rename(clinic / "b/\x1b[2J.jpg")
    output = CliRunner().invoke(ingest_command, [str(clinic), "--dry-run"]).stdout
    assert "Photos with no row: 1\n  b/\\x1b[2J.jpg\nRows with no photo: 1\n  row 4: b/1.jpg" in output
    assert "cin     CIN1     2       1" in output
    assert not opened["read"] and not (clinic.parent / "workspace").exists()


def test_ingesting_again_reads_and_reports_only_what_changed(clinic, opened):
    ingest(clinic)
    first = stored(IMAGES, *IMAGES.stored.names)
    assert (ingest(clinic / "labels.csv").changes, opened["read"]) == (Changes(), [])
    assert stored(IMAGES, *IMAGES.stored.names) == first

    (clinic / "a/2.jpg").rename(clinic / "a/moved.jpg")
    (clinic / "c/1.jpg").unlink()
    photo(clinic / "b/1.jpg", 10)
    photo(clinic / "d/1.jpg", 11)
    (clinic / "labels.csv").write_text(
        "path,patient,cin\na/1.jpg,a,CIN3\na/moved.jpg,a,cin 1\nb/1.jpg,b,CIN2\nd/1.jpg,d,\n"
    )
    assert ingest(clinic).changes == Changes(["d/1.jpg"], ["b/1.jpg"], ["a/moved.jpg"], ["c/1.jpg"], ["a/1.jpg"])
    assert opened == {"read": ["a/moved.jpg", "b/1.jpg", "d/1.jpg"], "inspected": 2}
    assert all(sha256(clinic / path) == image_id for path, image_id in stored(IMAGES, "path", "image_id"))


def test_reread_finds_a_change_that_kept_the_size_and_time(clinic, opened):
    ingest(clinic)
    file, stat = clinic / "b/1.jpg", (clinic / "b/1.jpg").stat()
    file.write_bytes(file.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2"))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert ingest(clinic, reread=True).changes == Changes(changed=["b/1.jpg"])


def test_options_are_remembered_and_follow_a_moved_folder(clinic, opened):
    (clinic / "labels.csv").write_text("Woman,cin\na,CIN1\nb,CIN2\nc,CIN2\n")
    ingest(clinic, labels=clinic / "labels.csv", patient_column="woman")
    assert ingest(clinic).changes == Changes()
    moved = clinic.rename(clinic.with_name("moved"))
    with pytest.raises(UserError, match="--new-root"):
        ingest(moved, name="clinic")
    assert ingest(moved, name="clinic", new_root=True).changes == Changes()
    assert ingest(moved, name="clinic", labels="none", each_image_a_patient=True).patients == 4
    assert ingest(moved, name="clinic", patient_pattern="{patient}/").patients == 3


@pytest.mark.parametrize("sheet_stays", [True, False])
def test_an_unmounted_drive_does_not_empty_the_dataset(clinic, opened, sheet_stays):
    ingest(clinic)
    for folder in "abc":
        shutil.rmtree(clinic / folder)
    if not sheet_stays:
        (clinic / "labels.csv").unlink()
    with pytest.raises(UserError, match="mounted"):
        ingest(clinic)
    assert len(stored(IMAGES, "path")) == 4
    assert len(ingest(clinic, allow_empty=True).changes.removed) == 4


def test_a_workspace_inside_the_source_is_not_part_of_it(clinic, opened):
    photo(clinic / "workspace/overlay.png", 20)
    result = ingest(clinic, labels="none", each_image_a_patient=True, workspace=clinic / "workspace")
    assert result.images == 4


def test_a_deleted_patient_does_not_come_back(clinic, opened):
    add_forgotten(open_workspace(), [patient_hash("clinic", None, "a")], [sha256(clinic / "b/1.jpg")])
    (clinic / "a/2.jpg").rename(clinic / "a/film.mp4")
    result = ingest(clinic)
    assert (result.forgotten, opened["read"]) == (2, ["b/1.jpg", "c/1.jpg"])
    assert stored(IMAGES, "path") == stored(LABELS, "path") == [("c/1.jpg",)]
    assert not stored(REJECTED, "path")


def test_content_that_crashed_extraction_stays_rejected(clinic, opened):
    ingest(clinic)
    verdict = REJECTED.of([{"path": "b/1.jpg", "reason": "crashed", "image_id": sha256(clinic / "b/1.jpg")}])
    revise_dataset(open_workspace(), "clinic", lambda old: replace(old, tables={**old.tables, "rejected": verdict}))
    assert ingest(clinic).rejections == ingest(clinic).rejections == {"b/1.jpg": "crashed"}
    photo(clinic / "b/1.jpg", 10)
    assert not ingest(clinic).rejections


@pytest.mark.parametrize(("reason", "reread"), [("it crashes the decoder", False), ("a proven crash", True)])
def test_a_photo_that_a_job_rejected_comes_back(clinic, opened, reason, reread):
    ingest(clinic)
    verdict = REJECTED.of([{"path": "b/1.jpg", "reason": reason, "image_id": sha256(clinic / "b/1.jpg")}])
    revise_dataset(open_workspace(), "clinic", lambda old: replace(old, tables={**old.tables, "rejected": verdict}))
    result = ingest(clinic, reread=reread)
    assert (result.images, result.rejections) == (4, {})


def failing(clinic, monkeypatch, fail, times):
    """Makes the reading of a/2.jpg fail in its worker, so many times."""
    poison, tally = (clinic / "a/2.jpg").read_bytes(), clinic.parent / "tally"
    tally.write_text("")

    def look(data):
        if data == poison and len(tally.read_text()) < times:
            tally.write_text(tally.read_text() + "x")
            fail()
        return inspect(data)

    monkeypatch.setattr(ingest_files, "PAUSES", (0, 0))
    monkeypatch.setattr(ingest_files, "inspect", look)


@pytest.mark.parametrize("fail", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: bytes(2**62)])
def test_a_passing_failure_is_retried(clinic, monkeypatch, fail):
    failing(clinic, monkeypatch, fail, times=2)
    result = ingest(clinic)
    assert (result.images, result.rejections) == (4, {})


def test_a_failure_that_lasts_rejects_nothing_and_says_so(clinic, monkeypatch):
    ingest(clinic)
    first = sha256(clinic / "a/2.jpg")
    photo(clinic / "a/2.jpg", 10)
    photo(clinic / "b/1.jpg", 11)
    failing(clinic, monkeypatch, lambda: os.read(-1, 1), times=3)
    with pytest.raises(UserError, match=r"1 photo could not be read.*a/2\.jpg.*others are catalogued"):
        ingest(clinic)
    ids = dict(stored(IMAGES, "path", "image_id"))
    assert (ids["a/2.jpg"], ids["b/1.jpg"], stored(REJECTED, "path")) == (first, sha256(clinic / "b/1.jpg"), [])
    assert ingest(clinic).changes == Changes(changed=["a/2.jpg"])


def test_a_decoder_that_never_returns_costs_only_its_file(clinic, monkeypatch):
    def spin():
        assert signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)[0] > 0  # shortens the limit that is running
        while True:
            pass

    failing(clinic, monkeypatch, spin, times=9)
    assert ingest(clinic).rejections == {"a/2.jpg": ingest_files.TOO_SLOW}


def test_conflicts_go_by_patient_site_and_visit(clinic, opened):
    (clinic / "labels.csv").write_text(
        "path,patient,site,visit,cin\na/1.jpg,1,N,1,CIN1\na/2.jpg,1,N,1,unknown\nb/1.jpg,1,N,2,CIN3\nc/1.jpg,1,S,1,CIN2"
    )
    apart, shared = ingest(clinic), ingest(clinic, shared_ids=True)
    assert (apart.patients, apart.conflicts) == (2, [])
    assert (shared.patients, shared.conflicts) == (1, [Conflict("1", "1", "cin", ["CIN1", "CIN2"])])
    assert (ingest(clinic).patients, ingest(clinic, shared_ids=False).patients) == (1, 2)


def test_shared_ids_is_remembered_as_yes_no_or_not_said(clinic, opened):
    for given, remembered in [(None, None), (False, False), (None, False), (True, True), (None, True)]:
        ingest(clinic, shared_ids=given)
        assert read_dataset(open_workspace(), "clinic").description.options.get("shared_ids") is remembered


def test_copies_are_found_within_and_across_datasets(clinic, opened):
    photo(clinic / "b/1.jpg", 0, (288, 216))
    shutil.copy(clinic / "a/2.jpg", clinic / "c/1.jpg")
    expected = [SharedPhoto(["a", "b"], {"cin": ["CIN1", "CIN2"]}), SharedPhoto(["a", "c"], {})]
    for _ in range(2):
        assert sorted(ingest(clinic).shared_photos, key=str) == expected

    photo(clinic.parent / "other/1.jpg", 1, (288, 216))
    photo(clinic.parent / "other/2.jpg", 30)
    assert ingest(clinic.parent / "other", each_image_a_patient=True).copies_elsewhere == {"clinic": 1}
    (clinic / "b/1.jpg").unlink()
    assert ingest(clinic).copies_elsewhere == {"other": 1}
    assert not stored(NEAR_COPIES, "image_id")


def test_two_ingests_at_once_find_each_others_copies(clinic, opened, monkeypatch):
    other, search = clinic.parent / "other", ingest_copies.near_copies
    photo(other / "1.jpg", 0, (288, 216))

    def search_while_another_commits(new, known):
        monkeypatch.setattr(ingest_copies, "near_copies", search)
        assert not find_dataset(open_workspace(), "clinic")
        ingest(other, each_image_a_patient=True)
        return search(new, known)

    monkeypatch.setattr(ingest_copies, "near_copies", search_while_another_commits)
    ingest(clinic)
    assert stored(NEAR_COPIES, "image_id", "other_image_id") == [(sha256(clinic / "a/1.jpg"), sha256(other / "1.jpg"))]


def test_a_large_group_of_copies_outlasts_the_photos_that_it_hung_together_by(clinic, opened):
    folder = clinic.parent / "copies"
    for number in range(12):
        photo(folder / f"{number}.jpg", 0, (320 + number, 240))

    def groups():
        return grouped(open_workspace(), [read_dataset(open_workspace(), "copies")]).fold_group.nunique()

    ingest(folder, each_image_a_patient=True)
    (hub, _), *_ = Counter(
        itertools.chain(*stored(NEAR_COPIES, "image_id", "other_image_id", name="copies"))
    ).most_common()
    next(file for file in folder.iterdir() if sha256(file) == hub).unlink()
    assert (ingest(folder).images, groups()) == (11, 1)
