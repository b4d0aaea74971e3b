"""The log of verdicts, and the revisions and readings that follow from it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import colpo_core
from colpo_core.errors import UserError
from colpo_core.store.catalog import read_dataset
from colpo_core.store.tables import IMAGES, LABELS
from colpo_core.store.verdicts import (
    Revisions,
    Verdict,
    add_verdict,
    blind_readings,
    read_verdicts,
    standing_revisions,
    undo_verdict,
    verdict_ledger,
    with_status,
)
from tests.store.generated import add_dataset, assert_plain_readers_agree, filled, rows_of

P0, NOTHING = ["P0/000.jpg", "P0/001.jpg"], Revisions({}, frozenset(), frozenset())


@pytest.fixture
def workspace(tmp_path):
    """P0, P2 and P4 have CIN1, and the others CIN2."""
    return filled(tmp_path)


def photos_of(workspace, patient):
    found = read_dataset(workspace, "clinic")
    labels = {row["path"]: row["value"] for row in found[LABELS].to_pylist()}
    return [row | {"label": labels[row["path"]]} for row in found[IMAGES].to_pylist() if row["patient"] == patient]


def say(workspace, reviewer, verdict, value=None, patient="P0", photos=slice(None), **more):
    said = Verdict(reviewer, verdict, "cin", value, **{"blind": verdict == "reading"} | more)
    return add_verdict(workspace, "clinic", said, photos_of(workspace, patient)[photos])


def revised(workspace):
    return standing_revisions(workspace, "clinic", "cin")


def test_without_verdicts_nothing_is_revised_or_read(workspace):
    assert revised(workspace) == NOTHING
    assert blind_readings(workspace, "clinic", "cin").shape == (12, 0)


def test_a_later_verdict_replaces_hers_and_an_undo_brings_it_back(workspace):
    first = say(workspace, "Reader A", "wrong", "CIN3")
    assert revised(workspace).labels == dict.fromkeys(P0, "CIN3")
    assert standing_revisions(workspace, "clinic", "hpv") == NOTHING
    second = say(workspace, "reader  a.", "right")
    assert revised(workspace) == NOTHING
    undo_verdict(workspace, "clinic", second, "Reader A")
    assert revised(workspace).labels == dict.fromkeys(P0, "CIN3")
    with pytest.raises(UserError, match="undone in another tab"):
        undo_verdict(workspace, "clinic", second, "Reader A")
    say(workspace, "Reader A", "unsure")

    log = with_status(read_verdicts(workspace, "clinic"), read_dataset(workspace, "clinic")[IMAGES])
    assert log.drop_duplicates("number").status.tolist() == ["replaced", "undone", "", "standing"]
    query = "SELECT DISTINCT number, verdict, undoes, time <= now() AS past FROM verdicts ORDER BY number LIMIT 3"
    assert [tuple(row.values()) for row in colpo_core.sql(query, workspace=workspace).to_pylist()] == [
        (first, "wrong", None, True),
        (second, "right", None, True),
        (second + 1, "undo", second, True),
    ]


def test_reviewers_who_disagree_change_nothing(workspace):
    say(workspace, "A", "wrong", "CIN3")
    say(workspace, "B", "unsure")
    say(workspace, "B", "unusable", patient="P1", photos=slice(1))
    assert revised(workspace) == Revisions(dict.fromkeys(P0, "CIN3"), frozenset({"P1/002.jpg"}), frozenset())
    for other in [("right",), ("wrong", "CIN2")]:
        say(workspace, "B", *other)
        assert (revised(workspace).labels, revised(workspace).disputed) == ({}, set(P0))


def test_a_verdict_follows_its_visit_through_an_ingest_until_the_sheet_changes(workspace):
    say(workspace, "A", "wrong", "CIN3")
    moved = [row | {"path": f"new/{row['path']}", "cin": "CIN1"} for row in rows_of(range(3), patient="P0")]
    add_dataset(workspace, "clinic", moved)
    assert revised(workspace).labels == {row["path"]: "CIN3" for row in moved}
    add_dataset(workspace, "clinic", [row | {"cin": "CIN2"} for row in moved])
    assert revised(workspace) == NOTHING
    add_dataset(workspace, "clinic", rows_of([7, 8], patient="P0", cin="CIN1"))  # another woman has her number now
    assert revised(workspace) == NOTHING


def test_only_a_first_look_is_a_blind_reading(workspace):
    say(workspace, "Reader A", "unusable", photos=slice(1), blind=True)
    say(workspace, "Reader A", "reading", "CIN2")
    mistake = say(workspace, "Reader A", "reading", "CIN1", patient="P1")
    undo_verdict(workspace, "clinic", mistake, "Reader A")
    say(workspace, "B", "right")
    say(workspace, "B", "reading", "CIN1", patient="P1")
    for reviewer, patient in [("reader a", "P0"), ("Reader A", "P1"), ("B", "P0")]:
        with pytest.raises(UserError, match="would not be blind"):
            say(workspace, reviewer, "reading", "CIN3", patient=patient)
    readings = blind_readings(workspace, "clinic", "cin")
    assert {name: column.dropna().to_dict() for name, column in readings.items()} == {
        "reading_reader_a": dict.fromkeys(P0, "CIN2"),
        "reading_b": {"P1/002.jpg": "CIN1", "P1/003.jpg": "CIN1"},
    }
    assert revised(workspace).labels == {}


def test_writers_at_once_lose_nothing_and_leave_few_files(workspace):
    photos = photos_of(workspace, "P0")

    def write(note):
        return add_verdict(workspace, "clinic", Verdict("A", "unsure", note=str(note)), photos)

    with ThreadPoolExecutor(4) as threads:
        numbers = list(threads.map(write, range(40)))
    log = read_verdicts(workspace, "clinic").to_pandas()
    assert len(log) == 80 and dict(zip(log.number, log.note.astype(int), strict=True)) == dict(
        zip(numbers, range(40), strict=True)
    )
    assert len(verdict_ledger(workspace, "clinic").snapshot().files()) <= 20
    assert_plain_readers_agree(workspace.root.path, "verdicts", ("number", "path"))


def test_a_verdict_on_a_patient_who_was_deleted_meanwhile_is_not_kept(workspace):
    photos = photos_of(workspace, "P0")
    colpo_core.delete("clinic", patient="P0", yes=True, workspace=workspace)
    with pytest.raises(UserError, match="has been deleted"):
        add_verdict(workspace, "clinic", Verdict("A", "unsure", note="hers"), photos)
    assert len(read_verdicts(workspace, "clinic")) == 0
