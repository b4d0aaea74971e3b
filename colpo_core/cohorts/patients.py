"""A dataset's rows as frames: its cases and fold groups, its labels, and who is reserved."""

import difflib
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.identity import WHO, catalogued, is_known, same_women, shares_identifiers
from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError
from colpo_core.store.catalog import Dataset, descriptions
from colpo_core.store.forgotten import EVERY_SITE, patient_hash
from colpo_core.store.ledger import Ledger
from colpo_core.store.reserved import read_reserved
from colpo_core.store.sql import query
from colpo_core.store.tables import IMAGES, LABELS, NEAR_COPIES, REJECTED
from colpo_core.store.workspace import Workspace

COHORT_TABLES = (IMAGES, LABELS, NEAR_COPIES, REJECTED)


def with_cases(datasets: Sequence[Dataset]) -> pd.DataFrame:
    """The datasets' images with `dataset`, `patient_number` and `case_id`, in an order that ignores file names."""
    parts = [one[IMAGES].to_pandas().assign(dataset=one.name) for one in datasets]
    images = pd.concat([part.sort_values(["image_id", "patient", "path"]) for part in parts], ignore_index=True)
    shared = images.dataset.isin([one.name for one in datasets if shares_identifiers(one.description)])
    who = [images.dataset, images.site.mask(shared), images.patient]
    return images.assign(
        case_id=images.groupby([*who, images.visit], dropna=False, sort=False).ngroup(),
        patient_number=images.groupby(who, dropna=False, sort=False).ngroup(),
    )


def grouped(workspace: Workspace, datasets: Sequence[Dataset]) -> pd.DataFrame:
    """`with_cases`, and a `fold_group` for each woman.

    Every image counts here, since an unlabelled or iodine photo shows just as well that two patients are one.
    """
    images = with_cases(datasets)
    return images.assign(fold_group=same_women(workspace, images))


def count_patients(images: pd.DataFrame) -> int:
    return images.patient_number.nunique()


def patient_hashes(workspace: Workspace, images: pd.DataFrame) -> pd.DataFrame:
    """The hashes under which a reservation knows each row's patient: at her site, and at all that share identifiers."""
    shared = {name for name, one in descriptions(workspace).items() if shares_identifiers(one)}
    rows = zip(images.dataset, images.site.to_numpy(object, na_value=None), images.patient, strict=True)
    hashes = [
        [patient_hash(dataset, where, patient) for where in (site, EVERY_SITE if dataset in shared else site)]
        for dataset, site, patient in rows
    ]
    return pd.DataFrame(hashes, images.index, ["at_site", "anywhere"])


def is_reserved(workspace: Workspace, images: pd.DataFrame) -> pd.Series:
    """Which images belong to a woman who is reserved, in whichever dataset."""
    reserved = read_reserved(workspace)
    if not reserved.images:
        return pd.Series(False, images.index)
    names = [ledger.value for ledger in Ledger.all(workspace, "reserved")]
    rows = pd.concat([images[WHO][:0], *catalogued(workspace, names)], ignore_index=True)
    listed = rows[patient_hashes(workspace, rows).isin(reserved.patients).any(axis=1)]
    return is_known(workspace, pd.concat([listed, pd.DataFrame({"image_id": sorted(reserved.images)})]), images)


def label_columns(dataset: Dataset) -> pd.DataFrame:
    return dataset[LABELS].to_pandas().pivot(index="path", columns="target", values="value")


def label_name(asked: str, columns: pd.DataFrame, dataset: str, option: str = "") -> str:
    known = list(columns.columns)
    if column_name(asked) in known:
        return column_name(asked)
    near = "".join(f' Did you mean "{name}"?' for name in difflib.get_close_matches(asked, known, 1))
    remedy = (
        f"Its labels are: {', '.join(known)}.{option}" if known else "It has no labels: ingest it with --labels SHEET."
    )
    raise UserError(f'The dataset {dataset} has no label "{asked}".{near} {remedy}')


def matching(workspace: Workspace, dataset: Dataset, where: str) -> list[str]:
    """The paths that meet a SQL condition on the columns of `images` and on the labels."""
    labels = label_columns(dataset)
    images = dataset[IMAGES].to_pandas().assign(dataset=dataset.name)
    columns = images.join(labels[[name for name in labels if name.lower() not in images]], on="path")
    extra = {"selecting": pa.Table.from_pandas(columns, preserve_index=False)}
    return query(workspace, f"SELECT path FROM selecting AS images WHERE (\n{where}\n)", extra)["path"].to_pylist()
