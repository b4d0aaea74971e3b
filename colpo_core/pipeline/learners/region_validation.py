"""Fitting a region head for each fold and for everyone, and scoring it on held-out patients."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.cohorts.photos import CRASHES
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import RESAMPLES, Estimate, draws, estimates
from colpo_core.heads.patch_probe import fit_probe, share_inside
from colpo_core.models.classifier import State
from colpo_core.models.screening import Looks, fit_screening, reasons_to_decline
from colpo_core.models.segmentation import ABSENT, PRESENT
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.learners.region_workers import Fold, Job, Scorer, Summed, Summer
from colpo_core.progress import say

MEASURED = ("dice", "pixel_auroc", "peak_inside")
SHARE_OF_MEMORY = 0.25
_BATCH = (8, 64)


@dataclass(frozen=True)
class RegionValidated:
    experiment: Experiment  # of the usable images, each labelled by whether its mask shows the region
    states: dict[Fold, State]
    final: State
    metrics: dict[str, Estimate]
    scored: int  # patients whose masks show the region
    declined: dict[str, int]  # images of the first repeat, by label


def validate_region(experiment: Experiment, job: Job, penalty: float) -> RegionValidated:
    """The cohort's images have a column `mask`."""
    summed = _sum(experiment, job)
    experiment = _usable(experiment, summed)
    images, folds = experiment.cohort.images, experiment.folds
    seen = [summed.seen[path] for path in images.path]
    areas, groups = np.array([one.area for one in seen]), images.fold_group.to_numpy()
    measures, vectors = np.stack([one.measures for one in seen]), np.stack([one.vector for one in seen])
    looks = Looks(measures, np.zeros(len(seen), bool), vectors, np.full((len(seen), 3), np.nan))

    def fit(repeat: int, held_out: int | None) -> State:
        sums = np.asarray(sum(one for (n, fold), one in summed.sums.items() if n == repeat and fold != held_out))
        training = folds[repeat] != held_out
        if not areas[training].any() or share_inside(sums) > 0.999:
            raise UserError(
                f"Too few patients have a {experiment.cohort.target.name} that marks part of the frame: a fold has "
                "none to learn from. Add patients, and check that the masks are bright on black."
            )
        state = fit_probe(sums, penalty) | fit_screening(looks[training], groups[training], needs_cervix=False)
        # With no doubt, a label's probability is its map's, and so says whether the region is empty.
        return state | {"doubt": np.zeros(2), "usual_area": np.array(areas[training & (areas > 0)].mean())}

    final = fit(0, None)
    states = {fold: fit(*fold) for fold in sorted(summed.sums) if fold[1] != NEVER_HELD_OUT}
    declined = np.zeros(folds.shape, bool)
    for (repeat, fold), state in states.items():
        held_out = folds[repeat] == fold
        declined[repeat, held_out] = [reason is not None for reason in reasons_to_decline(state, looks[held_out])]

    masks = images.assign(mask=[one.mask for one in seen])
    scores = _score(masks, np.where(declined, NEVER_HELD_OUT, folds), job, states)
    if "dice" not in scores:
        raise UserError("No held-out image that was answered shows the region, so nothing can be scored. Add patients.")
    scores = scores.merge(images[["path", "case_id", "fold_group"]])
    scored = scores.case_id[scores.dice.notna()].nunique()
    return RegionValidated(
        experiment, states, final, _summary(scores), scored, dict(Counter(images.label[declined[0]]))
    )


def _sum(experiment: Experiment, job: Job) -> Summed:
    images = experiment.cohort.images
    weighted = images.assign(weight=1 / images.groupby("fold_group").path.transform("size"))
    rows, total = _rows(weighted[["path", "image_id", "mask", "weight"]], experiment.folds), Summed()
    parts = sum(len(np.unique(folds)) for folds in experiment.folds)
    for outcome in run_on_actors(partial(Summer, job), rows, "Fitting the region", lambda _: _BATCH):
        found = outcome.result or Summed(unusable={outcome.rows[0]["path"]: CRASHES})
        total.seen |= found.seen
        total.unusable |= found.unusable
        for fold, sums in found.sums.items():
            if (needed := parts * sums.size * 8) > SHARE_OF_MEMORY * psutil.virtual_memory().total:
                raise UserError(
                    f"{parts} folds of this backbone take {needed / 1e9:.1f} GB, more than a quarter of this "
                    "machine's memory. Use fewer folds or repeats, or a narrower backbone."
                )
            total.add(fold, sums.astype(np.float64))
    return total


def _usable(experiment: Experiment, summed: Summed) -> Experiment:
    for path, reason in sorted(summed.unusable.items())[:10]:
        say(f"Left out {path}: {reason}.")
    if not summed.seen:
        raise UserError("No image could be read with its mask. Run `colpo ingest` again.")
    kept = experiment.cohort.images.path.isin(summed.seen)
    cohort = experiment.cohort.keeping(kept, "the image or its mask cannot be read")
    labels = [PRESENT if summed.seen[path].area else ABSENT for path in cohort.images.path]
    cohort = replace(cohort, images=cohort.images.assign(label=labels))
    return Experiment(cohort, experiment.recipe, experiment.folds[:, kept])


def _score(images: pd.DataFrame, folds: np.ndarray, job: Job, states: dict[Fold, State]) -> pd.DataFrame:
    wanted = (folds != NEVER_HELD_OUT).any(0)
    rows = _rows(images.loc[wanted, ["path", "image_id", "mask"]], folds[:, wanted])
    outcomes = run_on_actors(partial(Scorer, job, states), rows, "Scoring the region", lambda _: _BATCH)
    return pd.DataFrame([row for outcome in outcomes for row in outcome.result or ()])


def _rows(images: pd.DataFrame, folds: np.ndarray) -> pa.Table:
    """In the order of their folds, so that a batch adds to few sums."""
    rows = images.assign(folds=folds.T.tolist()).iloc[np.lexsort(folds[::-1])]
    return pa.Table.from_pandas(rows, preserve_index=False)


def _summary(scores: pd.DataFrame) -> dict[str, Estimate]:
    """The mean over patients of the mean over her images, with intervals from resampling fold groups."""
    cases = scores.drop(columns=["path", "repeat"]).astype(float).groupby(["fold_group", "case_id"]).mean()
    gains = {f"{name}_gain": cases[name] - cases[f"centre_{name}"] for name in MEASURED}
    groups = cases.assign(**gains).dropna(axis=1, how="all").sort_index(axis=1).groupby("fold_group")
    sums, counts = groups.sum(), groups.count().to_numpy()
    with np.errstate(invalid="ignore"):
        counted = draws(len(sums), RESAMPLES, len(sums))
        means = np.concatenate([drawn @ sums.to_numpy() / (drawn @ counts) for drawn in counted])
    found = estimates(dict(zip(sums.columns, means.T, strict=True)))
    return {name: found[name] for name in (*MEASURED, *found) if name in found}
