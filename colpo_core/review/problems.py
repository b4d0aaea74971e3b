"""What needs a second look in a dataset: copies of a photo, labels that conflict, and rejected files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.datasets.words import results
from colpo_core.review.catalog import Catalog
from colpo_core.review.library import Library
from colpo_core.store.sql import query

# Each pair once, and first those that join two patients, which put one woman on both sides of a careless split.
_COPIES = """
    SELECT path, other_dataset, other_path, exact FROM duplicates SEMI JOIN chosen USING (dataset)
    WHERE other_dataset <> dataset OR path < other_path
    ORDER BY (dataset, patient) = (other_dataset, other_patient), length(patient), path, other_dataset, other_path
"""


@dataclass(frozen=True)
class Pair:
    photos: list[dict[str, Any]]  # two of `Catalog.photos`, with `dataset` and their case's `address`
    exact: bool

    @property
    def same_patient(self) -> bool:
        first, second = ((photo["dataset"], photo["patient_number"]) for photo in self.photos)
        return first == second

    @property
    def differing(self) -> list[str]:
        """The label columns in which the two have different values."""
        first, second = (photo["labels"] for photo in self.photos)
        return [name for name in first if second.get(name, first[name]) != first[name]]


def copies(library: Library, catalog: Catalog) -> pa.Table:
    return query(library.workspace, _COPIES, {"chosen": pa.table({"dataset": [catalog.name]})})


def pairs(library: Library, catalog: Catalog, rows: pa.Table) -> list[Pair]:
    """Rows of `copies`, with all that is known of both photos."""
    sides = [[(catalog.name, row["path"]), (row["other_dataset"], row["other_path"])] for row in rows.to_pylist()]
    known = {}
    for name in {dataset for pair in sides for dataset, _ in pair}:
        own = library.catalog(name)
        named = own.images.path.isin([path for pair in sides for dataset, path in pair if dataset == name])
        for photo in own.photos(own.case_ids[named]):
            address = f"/datasets/{name}/cases/{own.cases.key.iloc[photo['case_id']]}"
            known[name, photo["path"]] = photo | {"dataset": name, "address": address}
    found = zip(sides, rows["exact"].to_pylist(), strict=True)
    return [Pair([known[side] for side in pair], exact) for pair, exact in found if set(pair) <= known.keys()]


def conflicts(catalog: Catalog) -> pd.DataFrame:
    """The `case_id` and `target` of each visit whose photos have different findings."""
    found = [pd.DataFrame({"case_id": np.empty(0, int), "target": ""})]
    for target in catalog.targets:
        values = catalog.values(target).to_pandas()
        stated = values.isin(results(catalog.columns[target]))
        different = values[stated].groupby(catalog.case_ids[stated]).nunique()
        found.append(pd.DataFrame({"case_id": different.index[different > 1], "target": target}))
    return pd.concat(found, ignore_index=True)
