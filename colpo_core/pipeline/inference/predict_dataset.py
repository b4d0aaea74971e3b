"""A model's answers for a whole dataset, as a table in the workspace."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.patients import label_columns, label_name, matching
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.models.clinical import Column, Values
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.inference.answers import answers_for
from colpo_core.pipeline.inference.predict import open_model
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import ANSWERS, IMAGES, LABELS
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Answered:
    run_id: str  # of its rows in `answers`
    model: str
    dataset: str
    images: int
    extracted: int  # photos that went through a network; the others' features were in the store
    labels: dict[str, int]
    declined: int  # images that have a reason in place of a label
    reasons: dict[str, int]  # the commonest


@cluster.session()
def predict_dataset(model: str, dataset: str, *, where: str | None = None, workspace: WorkspaceLike = None) -> Answered:
    """Add a row to the table `answers` for each image of the dataset, or for those that meet a SQL condition."""
    opened = open_workspace(workspace)
    catalog = read_dataset(opened, dataset, [IMAGES, LABELS])
    images = catalog[IMAGES].select(["path", "image_id", "patient", "site"])
    if where:
        images = images.filter(pc.is_in(images["path"], pa.array(matching(opened, catalog, where), pa.string())))
    if not len(images):
        raise UserError(f"No image of {dataset} meets --where." if where else f"{dataset} has no images. Ingest some.")
    with open_model(opened, model) as (classifier, found):
        values = _clinical_values(catalog, images, classifier.clinical)
        answers, extracted = answers_for(classifier, Photos(opened, dataset, catalog.description), images, values)

    columns = {name: images[name] for name in images.column_names}
    columns |= {"model": pa.repeat(found.uri, len(images)), "dataset": pa.repeat(dataset, len(images))}
    columns |= {name: [getattr(one, name) for one in answers] for name in ("label", "probabilities", "reason")}
    columns |= {name: [None] * len(images) for name in ANSWERS.stored.names if name not in columns}
    run_id, record = (
        uuid4().hex,
        RunRecord(dataset, "", asdict(classifier.target), {}, [], {}, found.uri, trained=False),
    )
    write_run(opened, run_id, record, {ANSWERS: pa.table(columns, schema=ANSWERS.stored)})
    counts = Counter(answer.label for answer in answers)
    labels = {name: counts[name] for name in classifier.target.classes}
    reasons = dict(Counter(answer.reason for answer in answers if answer.reason).most_common(5))
    return Answered(run_id, found.uri, dataset, len(images), extracted, labels, counts[None], reasons)


def _clinical_values(catalog: Dataset, images: pa.Table, clinical: Sequence[Column]) -> Sequence[Values]:
    if not clinical:
        return ()
    labels = label_columns(catalog)
    names = [label_name(column.name, labels, catalog.name) for column in clinical]
    return labels[names].reindex(images["path"].to_pylist()).to_dict("records")
