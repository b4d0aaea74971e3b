"""A model's answers for a whole dataset, as tables in the workspace."""

from collections import Counter
from dataclasses import asdict, dataclass, fields
from uuid import uuid4

import pyarrow as pa

from colpo_core.cohorts.patients import label_columns, label_name, matching, with_cases
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.models.cases import Answer, Cases
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.readings import answer_catalogued
from colpo_core.registry.loading import open_model
from colpo_core.runs.camera import camera_notice
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import ANSWERS, IMAGES, LABELS
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Answered:
    run_id: str  # of its rows in `answers` and `case_answers`
    model: str
    dataset: str
    images: int
    extracted: int  # photos that went through a network; the others' features were in the store
    labels: dict[str, int]
    declined: int  # images that have a reason in place of a label
    reasons: dict[str, int]  # the commonest
    cases: int
    case_labels: dict[str, int]
    threshold: float | None
    new_camera: bool  # the photos lie clearly apart from the training photos
    cautions: list[str]


@cluster.session()
def predict_dataset(model: str, dataset: str, *, where: str | None = None, workspace: WorkspaceLike = None) -> Answered:
    """Store an answer for each image and each case of the dataset, or for the images that meet a SQL condition."""
    opened = open_workspace(workspace)
    catalog = read_dataset(opened, dataset, [IMAGES, LABELS])
    images = with_cases([catalog])
    if where:
        images = images[images.path.isin(matching(opened, catalog, where))]
    if images.empty:
        raise UserError(f"No image of {dataset} meets --where." if where else f"{dataset} has no images. Ingest some.")
    with open_model(opened, model) as loaded:
        classifier, clinical = loaded.classifier, None
        if classifier.clinical:
            labels = label_columns(catalog)
            clinical = labels[[label_name(one.name, labels, dataset) for one in classifier.clinical]].reindex(
                images.path
            )
        cases = Cases.of(len(images), images.case_id, images.view, clinical)
        answered = answer_catalogued(classifier, Photos(opened, dataset, catalog.description), images, cases)
    notice = camera_notice(loaded, dataset, answered.features, images.patient_number.to_numpy()[answered.sample])

    answers, classes = answered.answers, classifier.target.classes
    columns = {name: pa.array(images[name], field.type) for field in ANSWERS.stored if (name := field.name) in images}
    columns |= {field.name: [getattr(one, field.name) for one in answers] for field in fields(Answer)}
    table = pa.table(columns | {"model": pa.repeat(loaded.uri, len(images))}, schema=ANSWERS.stored)
    record = RunRecord(dataset, "", asdict(classifier.target), {}, [], {}, loaded.uri, trained=False)
    write_run(opened, run_id := uuid4().hex, record, {ANSWERS: table})
    by_image = Counter(answer.label for answer in answers)
    by_case = Counter(dict(zip(images.case_id, (answer.case_label for answer in answers), strict=True)).values())
    return Answered(
        run_id=run_id,
        model=loaded.uri,
        dataset=dataset,
        images=len(images),
        extracted=answered.extracted,
        labels={name: by_image[name] for name in classes},
        declined=by_image[None],
        reasons=dict(Counter(answer.reason for answer in answers if answer.reason).most_common(5)),
        cases=by_case.total(),
        case_labels={name: by_case[name] for name in classes},
        threshold=classifier.threshold,
        new_camera=bool(notice),
        cautions=[" ".join(notice)] if notice else [],
    )
