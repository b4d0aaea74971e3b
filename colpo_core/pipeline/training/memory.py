"""What a model remembers of its training: the recipe, and hashes and fingerprints of the photos. No identifier."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.patients import grouped
from colpo_core.errors import UserError
from colpo_core.imaging.duplicates import near_copies
from colpo_core.recipes.schema import RECIPE, Recipe
from colpo_core.report.redact import without_paths
from colpo_core.store.catalog import Dataset, descriptions, read_dataset
from colpo_core.store.runs import read_run, records
from colpo_core.store.tables import COHORTS, FINGERPRINTS
from colpo_core.store.workspace import Workspace

SEEN, RECIPE_FILE = "seen.parquet", "recipe.json"


def remember(cohort: Cohort, recipe: Recipe, model: Path) -> None:
    """Every photo of a training patient counts, since her iodine photo gives her away as well as an acetic one."""
    (model / RECIPE_FILE).write_text(json.dumps(without_paths(recipe.model_dump(mode="json"))))
    dataset = read_dataset(cohort.photos.workspace, cohort.photos.dataset)
    images = grouped(dataset)
    hers = images.fold_group.isin(images.fold_group[images.image_id.isin(cohort.images.image_id)])
    seen = pd.DataFrame({"image_id": sorted({*images.image_id[hers], *cohort.images.image_id})})
    known = dataset[FINGERPRINTS].filter(pc.field("image_id").isin(seen.image_id.tolist())).to_pandas()
    seen.merge(known, how="left").fillna({"fingerprint": b""}).to_parquet(model / SEEN, index=False)


def read_recipe(model: Path) -> Recipe:
    if not (model / RECIPE_FILE).is_file():
        raise UserError("This model finds regions and has no classes to score. Its report has its held-out scores.")
    return RECIPE.validate_json((model / RECIPE_FILE).read_text())


def seen_by(workspace: Workspace, model: Path, run_id: str, dataset: Dataset, images: pd.DataFrame) -> pd.Series:
    """Which of the `grouped` images belong to a patient that the model was trained on."""
    seen = pq.read_table(model / SEEN).to_pydict()
    known = set(seen["image_id"])
    new = dataset[FINGERPRINTS].filter(~pc.field("image_id").isin(seen["image_id"])).to_pydict()
    pairs = near_copies(new["fingerprint"], seen["fingerprint"])
    known.update(new["image_id"][one] for one, other in pairs if other >= len(new["image_id"]))
    met = images.image_id.isin(known) | _same_identifier(workspace, run_id, dataset, images)
    return images.fold_group.isin(images.fold_group[met])


def _same_identifier(workspace: Workspace, run_id: str, dataset: Dataset, images: pd.DataFrame) -> pd.Series:
    """Identifiers stay in the workspace that trained the model, so only there can they be compared."""
    shared = dataset.description.options.get("shared_ids")
    if run_id not in records(workspace):
        if shared:
            raise UserError(
                f"The dataset {dataset.name} declares its identifiers shared, but the training patients' "
                "are in the model's own workspace. Evaluate there, or ingest with --no-shared-ids to go by photos."
            )
        return pd.Series(False, images.index)
    record, cohort = read_run(workspace, run_id, COHORTS)
    trained, origin = cohort.to_pandas(), descriptions(workspace).get(record.dataset)
    if shared:
        return images.patient.isin(trained.patient)
    if record.dataset != dataset.name and not (origin and origin.root == dataset.description.root):
        return pd.Series(False, images.index)
    who = [pd.MultiIndex.from_frame(rows[["site", "patient"]].fillna("")) for rows in (images, trained)]
    return pd.Series(who[0].isin(who[1]), images.index)
