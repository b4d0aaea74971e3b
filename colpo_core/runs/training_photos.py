"""Which women a model was trained on. The model keeps hashes and fingerprints, and the workspace the identifiers."""

from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.identity import WHO, is_known, shares_identifiers
from colpo_core.cohorts.patients import count_patients, grouped
from colpo_core.errors import UserError
from colpo_core.imaging.duplicates import near_copies
from colpo_core.registry.loading import Loaded
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.runs import read_run, records
from colpo_core.store.tables import COHORTS, FINGERPRINTS
from colpo_core.store.workspace import Workspace

SEEN_FILE = "seen.parquet"
SEEN = "the model has seen the patient"


def save_training_fingerprints(cohort: Cohort, model: Path, parent: Loaded | None = None) -> None:
    """Save the hashes and fingerprints of all photos of the training patients, for the overlap check.

    Her iodine photo gives a patient away as well as an acetic one, so unused photos count too.
    """
    parts = [pd.read_parquet(parent.folder / SEEN_FILE)] if parent else []
    for name, used in cohort.everyone.groupby("dataset"):
        dataset = read_dataset(cohort.workspace, str(name))
        images = grouped(cohort.workspace, [dataset])
        related = images.fold_group.isin(images.fold_group[images.image_id.isin(used.image_id)])
        seen = pd.DataFrame({"image_id": sorted({*images.image_id[related], *used.image_id})})
        parts.append(seen.merge(dataset[FINGERPRINTS].to_pandas(), how="left").fillna({"fingerprint": b""}))
    pd.concat(parts).drop_duplicates("image_id").to_parquet(model / SEEN_FILE, index=False)


def training_rows(workspace: Workspace, run_id: str) -> pd.DataFrame:
    """The run's cohort with each `fold` of its first repeat, and the cohorts of its parent runs with no fold."""
    record, table = read_run(workspace, run_id, COHORTS)
    rows = table.filter(pc.field("repeat") == 0).select([*WHO, "fold"]).to_pandas()
    if record.parent and record.parent in records(workspace):
        return pd.concat([rows, training_rows(workspace, record.parent).assign(fold=None)], ignore_index=True)
    return rows


def seen_by(workspace: Workspace, model: Loaded, dataset: Dataset, images: pd.DataFrame) -> pd.Series:
    """Which of the dataset's images belong to a woman that the model was trained on."""
    seen = pd.read_parquet(model.folder / SEEN_FILE)
    new = dataset[FINGERPRINTS].filter(~pc.field("image_id").isin(seen.image_id.tolist())).to_pandas()
    ids = [*new.image_id, *seen.image_id]
    pairs = near_copies(new.fingerprint.tolist(), seen.fingerprint.tolist())
    copies = pd.DataFrame([(ids[one], ids[other]) for one, other in pairs], columns=["image_id", "other_image_id"])
    known = [seen[["image_id"]]]
    if model.run_id in records(workspace):
        known.append(training_rows(workspace, model.run_id))
    elif shares_identifiers(dataset.description):
        raise UserError(
            f"The dataset {dataset.name} declares its identifiers shared, but the training patients' "
            "are in the model's own workspace. Work there, or ingest with --no-shared-ids to go by photos."
        )
    return is_known(workspace, pd.concat(known).reindex(columns=WHO), images, copies)


def require_unseen(seen: pd.Series, images: pd.DataFrame, dataset: str) -> None:
    if seen.all():
        raise UserError(
            f"The model has seen all {count_patients(images)} patients of {dataset}. Name a dataset of others, "
            "or keep patients aside with `colpo reserve` and train again."
        )
