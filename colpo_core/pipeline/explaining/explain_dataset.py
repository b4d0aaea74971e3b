"""Explaining and scoring a whole dataset, each image by a model that never saw its patient."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice

import pandas as pd
import pyarrow as pa
from mlflow.exceptions import MlflowException

from colpo_core.cohorts.masks import read_mask
from colpo_core.cohorts.patients import COHORT_TABLES, is_reserved, matching
from colpo_core.cohorts.photos import CRASHES, Photos
from colpo_core.errors import UserError
from colpo_core.explanations.methods import Method, choose_methods
from colpo_core.explanations.summary import BASELINES, MethodScores, Verdicts, method_scores, table_8
from colpo_core.imaging.decode import BadImage
from colpo_core.maintenance.delete import honour_deletions
from colpo_core.models.classifier import Classifier
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.explaining.explain import class_number
from colpo_core.pipeline.learners.readings import ShippedModel
from colpo_core.progress import say
from colpo_core.registry.loading import open_model
from colpo_core.registry.runs import Run
from colpo_core.registry.tracking import Tracking
from colpo_core.runs.explanations_table import ExplanationsTable
from colpo_core.runs.folds import SEEN_BY_ALL, with_folds
from colpo_core.store.catalog import Dataset, Description, read_dataset
from colpo_core.store.runs import run_folder, run_ledger
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace

SAME_WORK = ["image_id", "mask_id"]  # files that agree in these are explained once, and count once


@dataclass(frozen=True)
class ExplainedDataset:
    run_id: str
    dataset: str
    for_class: str | None  # None: each image's predicted class
    folder: str  # of the maps and overlays
    explained: int  # images that this job worked on
    reused: int
    left_out: dict[str, int]  # images, by reason
    scores: list[MethodScores]
    table_8: list[Verdicts]


@cluster.session()
def explain_dataset(
    model: str,
    dataset: str,
    *,
    method: str | Sequence[str] | None = None,
    for_class: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    workspace: WorkspaceLike = None,
) -> ExplainedDataset:
    """Explain the images that are not yet explained, and score the maps wherever a mask shows a lesion.

    Where there are masks, the positive or gravest class is explained: only its map ought to lie on a lesion.
    `limit` takes a fixed sample of so many photos, from those with a lesion if any has one.
    """
    if limit is not None and limit < 1:
        raise UserError(f"The limit is {limit}. Give a number of images, from 1 up.")
    opened = open_workspace(workspace)
    found = read_dataset(opened, dataset, COHORT_TABLES)
    photos = Photos(opened, dataset, found.description)
    photos.check_visible()
    with open_model(opened, model) as loaded:
        classifier = loaded.classifier
        run_id, target, methods = loaded.run_id, classifier.target, choose_methods(classifier, method)
        images, run = with_folds(opened, run_id, found), _logged_run(opened, run_id)
        if for_class is None and images.lesion_mask.notna().any():
            for_class = target.classes[target.finding]
        asked = class_number(classifier, for_class)
        for_class = None if asked is None else target.classes[asked]
        images, left_out = _selected(opened, found, images, where, limit)

        table = ExplanationsTable(run_ledger(opened, run_id), dataset)
        todo = _lacking(table, images, methods, for_class)
        unusable = _compute(photos, run_id, classifier, asked, todo, table) if len(todo) else {}

    failed = int(images.image_id.isin(unusable).sum())
    rows = _of_class(table.read(), for_class).merge(images.drop_duplicates(SAME_WORK)[["path", "fold_group"]])
    named = rows.method.str.replace("/.*", "", regex=True).isin([*BASELINES, *(one.name for one in methods)])
    scored = rows[named & rows.peak_inside.notna()]
    result = ExplainedDataset(
        run_id,
        dataset,
        for_class,
        str(run_folder(opened, run_id) / f"explanations/{dataset}"),
        len(todo) - failed,
        len(images) - len(todo),
        left_out | ({"cannot be read": failed} if failed else {}),
        method_scores(scored),
        table_8(scored),
    )
    _log(run, result, where, limit)
    return result


explain_run = explain_dataset  # the manual gives both names


def _selected(
    workspace: Workspace, dataset: Dataset, images: pd.DataFrame, where: str | None, limit: int | None
) -> tuple[pd.DataFrame, dict[str, int]]:
    reasons = pd.Series(None, images.index, object)
    reasons[images.fold.isin([SEEN_BY_ALL])] = "every model of the run saw the patient"
    reasons[is_reserved(workspace, images)] = "reserved for testing"
    if where:
        reasons[~images.path.isin(matching(workspace, dataset, where))] = "excluded by --where"
    images, left_out = images[reasons.isna()], reasons.value_counts().to_dict()
    if images.empty:
        raise UserError(f"No image of {dataset.name} is left to explain: {'; '.join(left_out) or 'it is empty'}.")
    if limit:
        images = images[images.image_id.isin(_sample(dataset.description, images, limit))]
    with ThreadPoolExecutor(8) as threads:
        masks = images.lesion_mask.fillna("")
        mask_ids = dict(
            zip(masks.unique(), threads.map(partial(_mask_id, dataset.description), masks.unique()), strict=True)
        )
    return images.assign(mask_id=masks.map(mask_ids)), left_out


def _sample(description: Description, images: pd.DataFrame, limit: int) -> list[str]:
    """The first by hash, which is a random sample that a larger one contains."""

    def has_lesion(path: str, mask: str) -> bool:
        with suppress(BadImage):
            return bool(read_mask(description, "lesion_mask", path, mask, (256, 256)).any())
        return False

    photos = images.sort_values(["image_id", "lesion_mask"]).drop_duplicates("image_id")
    masks = photos[["image_id", "path", "lesion_mask"]].dropna().itertuples(index=False)
    with_lesion = (image_id for image_id, path, mask in masks if has_lesion(path, mask))
    return list(islice(with_lesion, limit)) or photos.image_id.head(limit).tolist()


def _mask_id(description: Description, mask: str) -> str:
    """The hash of a mask and of how it is read. Scores are kept under it, so that a corrected mask is scored again."""
    how = "".join(str(description.options.get(name, "")) for name in ("lesion_mask_value", "masks_drawn_on"))
    with suppress(OSError):  # the worker names the cause
        return hashlib.sha256(description.locate(mask).read() + how.encode()).hexdigest() if mask else ""
    return ""


def _of_class(rows: pd.DataFrame, for_class: str | None) -> pd.DataFrame:
    return rows[rows.explained == (rows.predicted.fillna(rows.explained) if for_class is None else for_class)]


def _lacking(table: ExplanationsTable, images: pd.DataFrame, methods: list[Method], name: str | None) -> pd.DataFrame:
    """The images with the `methods` that each still needs. Rows that no longer describe their file are dropped."""
    stored, facts = table.read(), ["path", "patient", "site", "fold", *SAME_WORK]
    known = stored.loc[stored.path.isin(images.path), facts].drop_duplicates().astype(images[facts].dtypes)
    stale = set(known.path) - set(known.merge(images[facts]).path)
    table.drop(stale)
    kept = _of_class(stored[~stored.path.isin(stale)], name)
    done = set(zip(kept.path, kept.method, strict=True))
    lacking = pd.Series([[m for m in methods if (path, m.name) not in done] for path in images.path], images.index)
    return images.assign(methods=lacking)[lacking.map(len) > 0]


def _compute(
    photos: Photos, run_id: str, classifier: Classifier, asked: int | None, todo: pd.DataFrame, table: ExplanationsTable
) -> dict[str, str]:
    """Commits each batch as it comes. Returns the reason for each image that could not be read."""
    from colpo_core.pipeline.compute.pool import run_on_actors
    from colpo_core.pipeline.explaining.worker import Done, Explainer, Job

    files: dict[tuple[str, str], list[dict]] = {}
    for file in todo.sort_values("fold").astype(object).where(todo.notna(), None).to_dict("records"):
        files.setdefault((file["image_id"], file["mask_id"]), []).append(file)
    work = [
        {name: same[0][name] for name in (*SAME_WORK, "fold", "lesion_mask")}
        | {"paths": [f["path"] for f in same], "methods": sorted({m.name for f in same for m in f["methods"]})}
        for same in files.values()
    ]
    sampled = any(method.sampled for methods in todo.methods for method in methods)
    batch, seconds = ((1, 2), 60) if sampled else ((8, 32), 2)
    start = partial(Explainer, Job(photos, run_id, ShippedModel.of(classifier), asked))
    unusable = {}
    try:
        for outcome in run_on_actors(
            start, pa.Table.from_pylist(work), "Explaining", lambda _: batch, seconds_per_row=seconds
        ):
            rows = []
            for row, done in zip(outcome.rows, outcome.result or [Done([], CRASHES)], strict=True):
                for file in files[row["image_id"], row["mask_id"]]:
                    rows += [{"dataset": photos.dataset, **file, **one} for one in done.rows]
                if done.unusable:
                    unusable[row["image_id"]] = done.unusable
                if done.unscored:
                    say(f"{row['paths'][0]} is not scored: {done.unscored}.")
            table.add(rows)
    finally:
        honour_deletions(photos.workspace, run_id)
    table.ledger.sweep()
    photos.give_up(unusable, pa.Table.from_pandas(todo[["path", "image_id"]].astype(object)))
    return unusable


def _logged_run(workspace: Workspace, run_id: str) -> Run:
    tracking = Tracking(workspace)
    try:
        return Run(tracking, tracking.client.get_run(run_id).info.experiment_id, run_id)
    except MlflowException as error:
        raise UserError(f"The model's run cannot be reached: {error.message}. Check MLFLOW_TRACKING_URI.") from None


def _log(run: Run, result: ExplainedDataset, where: str | None, limit: int | None) -> None:
    """Means and counts only, so an anonymous run stays so. Each selection has its own names, baselines included."""
    if not result.scores:
        return
    selection = [result.for_class, where, limit, [one.method for one in result.scores]]
    name = f"explanations/{result.dataset}-{hashlib.sha256(json.dumps(selection).encode()).hexdigest()[:6]}"
    run.log(
        metrics={
            re.sub(r"\+", "p", f"{name}/{one.method}/{score}"): value
            for one in result.scores
            for score, value in asdict(one).items()
            if isinstance(value, int | float)
        }
    )
    summary = {key: value for key, value in asdict(result).items() if key != "folder"}
    run.tracking.client.log_dict(run.id, summary, f"{name}.json")
