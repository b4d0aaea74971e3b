"""What needs a second look in a dataset: copies of a photo, labels that conflict, and rejected files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.datasets.words import results
from colpo_core.review.cases import case_name
from colpo_core.review.catalog import Catalog
from colpo_core.review.library import Library
from colpo_core.store.sql import query
from colpo_core.store.tables import LABELS

# Each pair once. First come those that differ in a finding, and then those that join two patients.
_COPIES = """
    WITH pairs AS (
        FROM duplicates WHERE dataset = (SELECT name FROM chosen) AND (other_dataset <> dataset OR path < other_path)
    ),
    differing AS (
        SELECT pairs.path, other_dataset, other_path, list(a.target ORDER BY a.target) AS differing
        FROM pairs
        JOIN labels a ON (a.dataset, a.path) = (pairs.dataset, pairs.path)
        JOIN labels b ON (b.dataset, b.path, b.target) = (other_dataset, other_path, a.target) AND b.value <> a.value
        SEMI JOIN findings x ON (x.target, x.value) = (a.target, a.value)
        SEMI JOIN findings y ON (y.target, y.value) = (b.target, b.value)
        GROUP BY ALL
    )
    SELECT path, patient, other_dataset, other_path, other_patient, exact, differing
    FROM pairs LEFT JOIN differing USING (path, other_dataset, other_path)
    ORDER BY differing IS NULL, (dataset, patient) = (other_dataset, other_patient), length(patient), path, other_path
"""


@dataclass(frozen=True)
class Pair:
    photos: list[dict[str, Any]]  # two of `Catalog.photos`, with `dataset` and their case's `address`
    exact: bool
    differing: list[str]  # the label columns in which their findings differ

    @property
    def same_patient(self) -> bool:
        first, second = ((photo["dataset"], photo["patient_number"]) for photo in self.photos)
        return first == second


@dataclass(frozen=True)
class Problems:
    copies: pa.Table
    shared: pa.Table  # of the copies whose findings differ, one for each two patients
    visits: pd.DataFrame  # the `case_id` and `target` of each visit whose photos have different findings

    @classmethod
    def of(cls, library: Library, catalog: Catalog) -> Problems:
        stated = [{"target": one, "value": value} for one in catalog.targets for value in results(catalog.columns[one])]
        extra = {"chosen": pa.table({"name": [catalog.name]}), "findings": LABELS.of(stated)}
        copies = query(library.workspace, _COPIES, extra)
        differing = copies.filter(copies["differing"].is_valid())
        repeated = differing.select(["patient", "other_dataset", "other_patient"]).to_pandas().duplicated()
        return cls(copies, differing.filter(~repeated.to_numpy(bool)), _conflicting_visits(catalog))


def pairs(library: Library, catalog: Catalog, rows: pa.Table) -> list[Pair]:
    """Rows of `Problems.copies`, with all that is known of both photos."""
    sides = [[(catalog.name, row["path"]), (row["other_dataset"], row["other_path"])] for row in rows.to_pylist()]
    known = {}
    for name in {dataset for pair in sides for dataset, _ in pair}:
        own = library.catalog(name)
        named = own.images.path.isin([path for pair in sides for dataset, path in pair if dataset == name])
        for photo in own.photos(own.case_ids[named]):
            address = f"/datasets/{name}/cases/{own.cases.key.iloc[photo['case_id']]}"
            known[name, photo["path"]] = photo | {"dataset": name, "address": address, "name": case_name(photo)}
    return [
        Pair([known[side] for side in pair], row["exact"], row["differing"] or [])
        for pair, row in zip(sides, rows.to_pylist(), strict=True)
        if set(pair) <= known.keys()
    ]


def _conflicting_visits(catalog: Catalog) -> pd.DataFrame:
    found = [pd.DataFrame({"case_id": np.empty(0, int), "target": ""})]
    for target in catalog.targets:
        values = catalog.values(target).to_pandas()
        stated = values.isin(results(catalog.columns[target]))
        different = values[stated].groupby(catalog.case_ids[stated]).nunique()
        found.append(pd.DataFrame({"case_id": different.index[different > 1], "target": target}))
    return pd.concat(found, ignore_index=True)
