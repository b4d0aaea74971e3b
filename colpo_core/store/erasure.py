"""Finding and removing a patient's or a dataset's rows, in whichever tables have the columns to name them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from posixpath import dirname
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.store.forgotten import add_forgotten, in_cohort, read_forgotten
from colpo_core.store.ledger import Ledger, Part, Snapshot
from colpo_core.store.shards import Shard
from colpo_core.store.tables import COHORTS, IMAGES, REJECTED, TABLES, Table
from colpo_core.store.workspace import Workspace

NAMING = ("dataset", "site", "patient", "path", "image_id", "other_image_id")
Picker = Callable[[Table, pa.Table], pc.Expression]  # which of a table's rows are to go
NONE = pc.scalar(False)


@dataclass(frozen=True)
class Subject:
    """A whole dataset, or one patient of it."""

    dataset: str
    patient: str | None = None
    sites: tuple[str | None, ...] = ()

    @property
    def condition(self) -> pc.Expression:
        """For rows with a dataset, a site and a patient."""
        here = among("dataset", [self.dataset])
        return here if self.patient is None else here & among("patient", [self.patient]) & among("site", self.sites)


@dataclass(frozen=True)
class Erasure:
    subject: Subject
    catalog: pa.Table  # the dataset's rows of `images`
    images: frozenset[str]  # every photo that the subject has, or had in a run
    gone: frozenset[str]  # those that no other dataset or patient uses

    def pick(self, table: Table, rows: pa.Table) -> pc.Expression:
        names, subject = set(rows.column_names), self.subject
        here = among("dataset", [subject.dataset]) if "dataset" in names else NONE
        picked = NONE
        for column in names & {"image_id", "other_image_id"}:
            picked |= among(column, self.gone)
        if subject.patient is None:  # another dataset's runs keep their rows, even of a photo that it has dropped
            return here if "path" in names and "dataset" in names else here | picked
        hers, others = self.catalog.filter(subject.condition), self.catalog.filter(~subject.condition)
        her_photo = here & among("image_id", self.images.difference(others["image_id"].to_pylist()))
        if table is REJECTED:
            unnamed = rows.filter(pc.field("patient").is_null())["path"].drop_null().to_pylist()
            paths = hers["path"].to_pylist() + self._likely_hers(unnamed, hers, others)
            return picked | subject.condition | (here & among("path", paths))
        if {"dataset", "patient", "site"} <= names:  # an old run may know her by another identifier or site
            her_file = here & among("path", hers["path"].to_pylist()) & among("image_id", self.images)
            return picked | subject.condition | her_photo | (her_file if "path" in names else NONE)
        if "path" in names:
            return picked | (here & among("path", hers["path"].to_pylist()))
        if "image_id" in names and "other_image_id" not in names:
            return picked | her_photo
        return picked

    def _likely_hers(self, paths: list[str], hers: pa.Table, others: pa.Table) -> list[str]:
        """Of rejections that name no patient, those whose path does. The next ingest lists another patient's again."""
        her_folders, their_folders = (set(map(dirname, rows["path"].to_pylist())) for rows in (hers, others))
        alone, theirs_alone = her_folders - their_folders, their_folders - her_folders
        named = re.compile(rf"(?<![^\W_]){re.escape(self.subject.patient or '')}(?![^\W_])")
        return [p for p in paths if dirname(p) in alone or (dirname(p) not in theirs_alone and named.search(p))]


def among(column: str, values: Any) -> pc.Expression:
    """Never null, unlike a comparison, so that its negation keeps the other rows."""
    return pc.field(column).isin(pa.array(list(values), pa.string()))


def row_ledgers(workspace: Workspace) -> list[Ledger]:
    """The catalog comes last: it says who is who, and must outlast a crash."""
    return [ledger for key in ("run_id", "reviewed", "dataset") for ledger in Ledger.all(workspace, key)]


def naming_rows(ledger: Ledger) -> list[tuple[Table, pa.Table]]:
    """The columns that say whose a row is, for each of the ledger's tables."""

    def read(snapshot: Snapshot) -> Iterator[tuple[Table, pa.Table]]:
        for table in _tables(snapshot):
            if columns := [name for name in NAMING if name in table.stored.names]:
                yield table, _keyed(ledger, ledger.rows(snapshot, table, columns))

    return ledger.consistently(lambda snapshot: list(read(snapshot)))


def count_rows(ledger: Ledger, pick: Picker) -> dict[str, int]:
    counts = {table.name: len(rows.filter(pick(table, rows))) for table, rows in naming_rows(ledger)}
    return {name: count for name, count in counts.items() if count}


def has_in_cohort(run: Ledger, condition: pc.Expression) -> bool:
    return bool(count_rows(run, lambda table, _: condition if table is COHORTS else NONE))


def erase_rows(ledger: Ledger, pick: Picker) -> None:
    def restated(base: Snapshot) -> tuple[list[Shard], dict[str, Any] | None]:
        found = ((table, _keyed(ledger, ledger.rows(base, table))) for table in _tables(base))
        return [ledger.write(Part(table, rows.filter(~pick(table, rows))) for table, rows in found)], base.about

    while count_rows(ledger, pick):  # a shard that was added meanwhile is kept as it is
        ledger.revise(restated)


def erase_forgotten(run: Ledger) -> None:
    """Take out of a run the patients who were deleted while it was running."""
    forgotten = read_forgotten(run.workspace)
    if not forgotten.patients:
        return
    patients = {
        tuple(row.values())
        for _, rows in naming_rows(run)
        if {"dataset", "site", "patient"} <= set(rows.column_names)
        for row in rows.group_by(["dataset", "site", "patient"]).aggregate([]).to_pylist()
    }
    for dataset, site, patient in patients:
        if found := forgotten.subject(dataset, site, patient):
            subject, catalog = Subject(dataset, patient, (site,)), IMAGES.schema.empty_table()
            marks = [found, in_cohort(found)] if has_in_cohort(run, subject.condition) else [found]
            add_forgotten(run.workspace, (), (), [(mark, run.value) for mark in marks])
            erase_rows(run, Erasure(subject, catalog, forgotten.images, forgotten.images).pick)


def _tables(snapshot: Snapshot) -> list[Table]:
    return [TABLES[name] for name in dict.fromkeys(file.table for file in snapshot.files())]


def _keyed(ledger: Ledger, rows: pa.Table) -> pa.Table:
    return rows.append_column(ledger.key, pa.repeat(ledger.value, len(rows)))
