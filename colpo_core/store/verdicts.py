"""What reviewers said of cases and photos: a log for each dataset, and what follows from it.

Rows are only ever added. An undo is a row too, so the history is the table. The log has a ledger of its own,
because an ingest replaces all that the dataset's ledger holds.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError
from colpo_core.store.catalog import check_name, dataset_ledger, read_dataset
from colpo_core.store.erasure import among, erase_rows
from colpo_core.store.forgotten import read_forgotten
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.tables import IMAGES, LABELS, VERDICTS
from colpo_core.store.workspace import Workspace

Kind = Literal["right", "wrong", "unsure", "unusable", "reading"]
ON_THE_LABEL = ("right", "wrong", "unsure")  # a reviewer's later one replaces her earlier one
PHOTO = ("path", "image_id", "patient", "visit", "site", "label")
READING = "reading_"  # before a reviewer's name, in the name of the column of her blind readings
_MOST_SHARDS = 16


@dataclass(frozen=True)
class Verdict:
    reviewer: str
    verdict: Kind
    target: str | None = None  # the label column that it is about
    value: str | None = None  # what the label should be, or the blind reading
    note: str | None = None
    blind: bool = False  # given without seeing the label or the model
    run_id: str | None = None  # whose answer was on the page


@dataclass(frozen=True)
class Revisions:
    labels: dict[str, str]  # the new value of the target's column, by path
    unusable: frozenset[str]  # paths
    disputed: frozenset[str]  # paths whose label stays, because its reviewers disagree


def verdict_ledger(workspace: Workspace, dataset: str) -> Ledger:
    return Ledger(workspace, VERDICTS.partitions[0], check_name(dataset))


def add_verdict(workspace: Workspace, dataset: str, verdict: Verdict, photos: Sequence[Mapping[str, Any]]) -> int:
    """Commit a verdict, with a row for each photo that it is about. Returns its number.

    A photo has the keys of `PHOTO`, `label` being its value of the target now.
    """
    rows = [{name: photo[name] for name in PHOTO} | asdict(verdict) for photo in photos]

    def checked(ledger: Ledger, base: Snapshot) -> list[dict[str, Any]]:
        if verdict.verdict == "reading":
            earlier = ledger.rows(base, VERDICTS)
            earlier = earlier.filter(positions_in(pa.Table.from_pylist(rows, VERDICTS.stored), earlier) >= 0)
            if unblinding(earlier.to_pandas(), verdict.reviewer).any():
                raise UserError(f"{verdict.reviewer} has seen this case's label, so a reading would not be blind.")
        return rows

    return _commit(workspace, dataset, checked)


def undo_verdict(workspace: Workspace, dataset: str, number: int, reviewer: str) -> int:
    """Withdraw a verdict. The one that it had replaced stands again."""

    def withdrawal(ledger: Ledger, base: Snapshot) -> list[dict[str, Any]]:
        log = ledger.rows(base, VERDICTS)
        rows = log.filter(~among("verdict", ["undo"]) & (pc.field("number") == number)).to_pylist()
        if not rows or number in log["undoes"].drop_null().to_pylist():
            raise UserError(f"{dataset} has no verdict {number} to undo. It may have been undone in another tab.")
        said = {"verdict": "undo", "undoes": number, "reviewer": reviewer, "value": None, "note": None}
        return [row | said for row in rows]

    return _commit(workspace, dataset, withdrawal)


def read_verdicts(workspace: Workspace, dataset: str) -> pa.Table:
    """The whole log, oldest first."""
    ledger = verdict_ledger(workspace, dataset)
    return ledger.consistently(lambda now: ledger.rows(now, VERDICTS)).sort_by("number")


def with_status(log: pa.Table, images: pa.Table) -> pd.DataFrame:
    """The log with each row's `position` in today's catalog (-1 if it has gone) and its `status`.

    The status is `standing`, `undone`, or `replaced` by the same reviewer's later verdict. An undo has none.
    """
    rows = log.to_pandas().assign(position=positions_in(images, log))
    undone, is_undo = rows.number.isin(rows.undoes.dropna()), rows.verdict == "undo"
    on_label = rows[~undone & rows.verdict.isin(ON_THE_LABEL) & (rows.position >= 0)]
    same = [on_label.position, on_label.target, reviewer_keys(on_label)]
    replaced = on_label.number[on_label.number < on_label.number.groupby(same, dropna=False).transform("max")]
    status = np.select([is_undo, undone, rows.number.isin(replaced)], ["", "undone", "replaced"], "standing")
    return rows.assign(status=status)


def standing_revisions(workspace: Workspace, dataset: str, target: str) -> Revisions:
    """What the standing verdicts would change in a training on this label column.

    A correction holds for the whole visit. It lapses once the sheet's value is no longer the one that the reviewer
    saw, and it is not applied while another reviewer holds a different value.
    """
    found = read_dataset(workspace, dataset, [IMAGES, LABELS])
    rows, images = _standing(workspace, dataset, found[IMAGES])
    labels = found[LABELS].filter(among("target", [target])).to_pandas().set_index("path").value
    now = images.path.map(labels).astype(object)

    stated = rows[(rows.target == target) & rows.verdict.isin(["right", "wrong"])]
    corrected_since = stated.label.fillna("").to_numpy() != now.fillna("").to_numpy()[stated.position]
    stated = stated[~stated.number.isin(stated.number[corrected_since])]
    held = stated.value.where(stated.verdict == "wrong", stated.label).fillna("").groupby(stated.case)
    wrong = images.case.isin(stated.case[stated.verdict == "wrong"])
    agreed, value = images.case.map(held.nunique()) == 1, images.case.map(held.first())
    changed = wrong & agreed & (value.astype(object) != now)
    return Revisions(
        dict(zip(images.path[changed], value[changed], strict=True)),
        frozenset(images.path.iloc[rows.position[rows.verdict == "unusable"]]),
        frozenset(images.path[wrong & ~agreed]),
    )


def blind_readings(workspace: Workspace, dataset: str, target: str) -> pd.DataFrame:
    """Label columns by path: `reading_NAME` for each reviewer, with values of the target's column or null."""
    rows, images = _standing(workspace, dataset, read_dataset(workspace, dataset, [IMAGES])[IMAGES])
    rows = rows[(rows.target == target) & (rows.verdict == "reading")]
    readers = rows.groupby(reviewer_keys(rows))
    columns = {f"{READING}{name}": images.case.map(own.groupby("case").value.first()) for name, own in readers}
    return pd.DataFrame(columns, images.index).set_axis(pd.Index(images.path))


def reviewer_keys(rows: pd.DataFrame) -> pd.Series:
    """`Dr. Rao` and `dr rao` are one reviewer."""
    return rows.reviewer.map({name: column_name(name) for name in rows.reviewer.unique()})


def unblinding(rows: pd.DataFrame, reviewer: str) -> pd.Series:
    """The rows which show that she has seen a case's label. Undoing a verdict does not make her forget it."""
    saw = (rows.verdict == "reading") | (~rows.blind.astype(bool) & (rows.verdict != "undo"))
    return saw & (reviewer_keys(rows) == column_name(reviewer))


def positions_in(images: pa.Table, rows: pa.Table) -> np.ndarray:
    """Where each row's photo is in a catalog, or -1. Its file or its patient may have been renamed since."""

    def by(column: str, wanted: pa.Table) -> np.ndarray:
        keys, known = (pc.binary_join_element_wise(one["image_id"], one[column], "/") for one in (wanted, images))
        return pc.index_in(keys, known.combine_chunks(), skip_nulls=True).fill_null(-1).to_numpy().copy()

    positions = by("path", rows)
    if (moved := positions < 0).any():
        positions[moved] = by("patient", rows.filter(moved))
    return positions


def _standing(workspace: Workspace, dataset: str, catalog: pa.Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The standing verdicts on catalogued photos, and the catalog. Both number their visits in `case`."""
    images, rows = catalog.to_pandas(), with_status(read_verdicts(workspace, dataset), catalog)
    images["case"] = images.groupby(["site", "patient", "visit"], dropna=False).ngroup()
    rows = rows[(rows.status == "standing") & (rows.position >= 0)]
    return rows.assign(case=images.case.to_numpy()[rows.position]), images


def _commit(workspace: Workspace, dataset: str, make: Callable[[Ledger, Snapshot], list[dict[str, Any]]]) -> int:
    """Add the rows that `make` finds for the newest snapshot. Their number is that of their commit."""
    workspace.create()
    ledger = verdict_ledger(workspace, dataset)
    if len(ledger.snapshot().shards) >= _MOST_SHARDS:
        ledger.revise(lambda base: ([ledger.write([Part(VERDICTS, ledger.rows(base, VERDICTS))])], None))
    while True:
        base, rows = ledger.consistently(lambda now: (now, make(ledger, now)))
        number = base.version + 1
        stamp = {"dataset": dataset, "number": number, "time": datetime.now(UTC)}
        with suppress(FileNotFoundError):  # another writer's commit deleted the file before it was complete
            shard = ledger.write([Part(VERDICTS, VERDICTS.of([row | stamp for row in rows]))])
            if ledger.add(base, shard):
                break
            ledger.remove(file.path for file in shard.files)
    # Asked after the commit: a deletion that began before it is seen here, and a later one finds the rows.
    forgotten = read_forgotten(workspace)
    if dataset_ledger(workspace, dataset).snapshot().about is None or any(
        forgotten.covers(dataset, row["site"], row["patient"]) for row in rows
    ):
        erase_rows(ledger, lambda *_: among("path", [row["path"] for row in rows]))
        raise UserError("This patient has been deleted, so the verdict was not kept.")
    return number
