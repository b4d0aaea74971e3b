"""A dataset's rows as frames: who is who, what is known of them, and who is reserved."""

import difflib

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import link
from colpo_core.store.catalog import Dataset
from colpo_core.store.forgotten import patient_hash
from colpo_core.store.reserved import read_reserved
from colpo_core.store.sql import query
from colpo_core.store.tables import IMAGES, LABELS, NEAR_COPIES, REJECTED
from colpo_core.store.workspace import Workspace

COHORT_TABLES = (IMAGES, LABELS, NEAR_COPIES, REJECTED)


def grouped(dataset: Dataset) -> pd.DataFrame:
    """The dataset's images with `patient_number`, `case_id` and `fold_group`, in an order that ignores file names.

    Every image counts here, since an unlabelled or iodine photo shows just as well that two patients are one.
    """
    images = dataset[IMAGES].to_pandas().sort_values(["image_id", "patient", "path"], ignore_index=True)
    who = ["patient"] if dataset.description.options.get("shared_ids") else ["site", "patient"]
    images["case_id"] = images.groupby([*who, "visit"], dropna=False, sort=False).ngroup()
    patients = images.groupby(who, dropna=False, sort=False).ngroup().to_numpy()
    images["patient_number"] = patients
    photos, contents = pd.factorize(images.image_id)
    near = dataset[NEAR_COPIES]
    copies = np.stack([contents.get_indexer(near[side].to_pandas()) for side in ("image_id", "other_image_id")], axis=1)
    # Photos are the first nodes of the graph, and patients the rest.
    pairs = np.concatenate([np.stack([photos, len(contents) + patients], axis=1), copies[(copies >= 0).all(1)]])
    images["fold_group"] = link(len(contents) + len(images), pairs)[photos]
    return images


def count_patients(images: pd.DataFrame) -> int:
    return images.patient_number.nunique()


def patient_hashes(dataset: str, images: pd.DataFrame) -> pd.Series:
    sites = images.site.to_numpy(object, na_value=None)
    return pd.Series([patient_hash(dataset, *who) for who in zip(sites, images.patient, strict=True)], images.index)


def reserved_groups(workspace: Workspace, dataset: str, images: pd.DataFrame) -> np.ndarray:
    """The fold groups with a reserved patient, a reserved photo or a copy of one, in whichever dataset."""
    reserved = read_reserved(workspace)
    if not reserved.images:
        return np.empty(0, int)
    pairs = query(workspace, "SELECT image_id, other_image_id FROM near_copies").to_pandas()
    copies = pairs[pairs.isin(reserved.images).any(axis=1)].to_numpy().ravel()
    touched = images.image_id.isin(reserved.images.union(copies)) | patient_hashes(dataset, images).isin(
        reserved.patients
    )
    return images.fold_group[touched].unique()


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
