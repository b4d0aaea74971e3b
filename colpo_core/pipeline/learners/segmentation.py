"""Training a segmentation head from masks: fitting it for each fold and for everyone, and scoring held-out patients."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.cohorts.photos import CRASHES
from colpo_core.errors import UserError
from colpo_core.evaluation.intervals import Estimate, paired, share
from colpo_core.evaluation.target import Target
from colpo_core.heads.patch_probe import fit_probe, share_inside
from colpo_core.machine import usable_memory
from colpo_core.models.classifier import State
from colpo_core.models.kinds import Kind
from colpo_core.models.screening import Looks, fit_screening, reasons_to_decline
from colpo_core.models.segmentation import ABSENT, PRESENT, SegmentationModel
from colpo_core.networks.fetch import TORCHVISION, fetch_weights
from colpo_core.pipeline.compute.placement import Shipped, resolve_precision
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.learners.learner import Learner
from colpo_core.pipeline.learners.pixels import SHARE_OF_MEMORY
from colpo_core.pipeline.learners.segmentation_workers import Job, Scorer, Seen, Summed, Summer
from colpo_core.progress import say
from colpo_core.recipes.schema import LinearRecipe, Recipe
from colpo_core.report.segmentation import MaskFindings, mask_card, mask_cautions, write_mask_report
from colpo_core.runs.outcome import Fold, Outcome, Reporting
from colpo_core.validation.cross_validation import with_views_of

MEASURED = ("dice", "pixel_auroc", "peak_inside")
_BATCH = (8, 64)
_FILE = ["dataset", "path", "image_id", "mask"]


class SegmentationLearner(Learner):
    """Fits a probe to the patches of the recipe's last backbone. The cohort's images have a column `mask`."""

    def __init__(self, kind: Kind, cohort: Cohort, recipe: Recipe) -> None:
        self.settings = _applied(recipe)
        super().__init__(kind, cohort, self.settings)
        self.weights = fetch_weights(self.settings.backbones[0])

    def outcome(self, experiment: Experiment, reporting: Reporting) -> Outcome:
        cohort, recipe, precision = experiment.cohort, self.settings, resolve_precision(self.settings.precision)
        for photos in cohort.sources.values():
            photos.check_visible()
        job = Job(
            cohort.sources, Shipped.of(self.weights), recipe.preprocessing, precision, cohort.target.name, recipe.views
        )
        summed = _sum(experiment, job)
        experiment, seen = _usable(replace(experiment, recipe=recipe), summed)
        looks = Looks.of([one.photo for one in seen], np.stack([one.vector for one in seen]))
        fit = partial(_fit, experiment, summed, np.array([one.area for one in seen]), looks, recipe.penalty[0])
        final, states = fit(0, None), {fold: fit(*fold) for fold in sorted(summed.sums) if fold[1] != NEVER_HELD_OUT}

        cohort, declined = experiment.cohort, _declined(experiment.folds, states, looks)
        masks = cohort.images.assign(mask=[one.mask for one in seen])
        scores = _score(masks, np.where(declined, NEVER_HELD_OUT, experiment.folds), job, states)
        target, unanswered = (
            Target(cohort.target.name, (ABSENT, PRESENT), PRESENT),
            dict(Counter(cohort.images.label[declined[0]])),
        )
        scored, metrics = scores.case_id[scores.dice.notna()].nunique(), _summary(scores)
        found = MaskFindings(
            cohort.name, cohort.synthetic, target, recipe, cohort.images, cohort.left_out, unanswered, scored, metrics
        )
        model = with_views_of(
            SegmentationModel(target, recipe.preprocessing, precision, final, (self.weights,)), experiment
        )
        report = mask_cautions(found), partial(write_mask_report, found), True  # which shows no photo or path
        return Outcome(experiment, metrics, unanswered, *report, model=model, card=mask_card(found), fold_states=states)


def _applied(recipe: Recipe) -> LinearRecipe:
    """The recipe as it is applied. A map spans the whole frame, so nothing is cropped or masked."""
    assert isinstance(recipe, LinearRecipe)
    unfit = {
        "a torchvision network": recipe.backbones[-1].startswith(TORCHVISION),
        "clinical": recipe.clinical,
        "several penalties": len(recipe.penalty) > 1,
        "int8": recipe.precision == "int8",
    }
    if any(unfit.values()):
        raise UserError(
            f"A segmentation head cannot use {' or '.join(k for k in unfit if unfit[k])}. Remove the setting."
        )
    applied = {"model": "ridge", "scaling": "z-score", "region": "whole", "balance": False, "variations": 1}
    settled = {"backbones": recipe.backbones[-1:], "precision": resolve_precision(recipe.precision)}
    return recipe.model_copy(update=applied | settled)


def _fit(
    experiment: Experiment,
    summed: Summed,
    areas: np.ndarray,
    looks: Looks,
    penalty: float,
    repeat: int,
    held_out: int | None,
) -> State:
    sums = np.asarray(sum(one for (n, fold), one in summed.sums.items() if n == repeat and fold != held_out))
    training, groups = experiment.folds[repeat] != held_out, experiment.cohort.images.fold_group.to_numpy()
    if not areas[training].any() or share_inside(sums) > 0.999:
        raise UserError(
            f"Too few patients have a {experiment.cohort.target.name} that marks part of the frame: a fold has "
            "none to learn from. Add patients, and check that the masks are bright on black."
        )
    state = fit_probe(sums, penalty) | fit_screening(looks[training], groups[training], needs_cervix=False)
    # With no doubt, a label's probability is its map's, and so says whether the region is empty.
    return state | {"doubt": np.zeros(2), "usual_area": np.array(areas[training & (areas > 0)].mean())}


def _declined(folds: np.ndarray, states: dict[Fold, State], looks: Looks) -> np.ndarray:
    declined = np.zeros(folds.shape, bool)
    for (repeat, fold), state in states.items():
        held_out = folds[repeat] == fold
        declined[repeat, held_out] = [reason is not None for reason in reasons_to_decline(state, looks[held_out])]
    return declined


def _sum(experiment: Experiment, job: Job) -> Summed:
    images = experiment.cohort.images
    weighted = images.assign(weight=1 / images.groupby("fold_group").path.transform("size"))
    rows, total = _rows(weighted[[*_FILE, "view", "weight"]], experiment.folds), Summed()
    parts = sum(len(np.unique(folds)) for folds in experiment.folds)
    for outcome in run_on_actors(partial(Summer, job), rows, "Fitting the head", lambda _: _BATCH):
        found = outcome.result or Summed(unusable={outcome.rows[0]["number"]: CRASHES})
        total.seen |= found.seen
        total.other_views |= found.other_views
        total.unusable |= found.unusable
        for fold, sums in found.sums.items():
            if (needed := parts * sums.size * 8) > SHARE_OF_MEMORY * usable_memory():
                raise UserError(
                    f"{parts} folds of this backbone take {needed / 1e9:.1f} GB, more than a quarter of this "
                    "machine's memory. Use fewer folds or repeats, or a narrower backbone."
                )
            total.add(fold, sums.astype(np.float64))
    return total


def _usable(experiment: Experiment, summed: Summed) -> tuple[Experiment, list[Seen]]:
    """The images that were read, each labelled by whether its mask shows the region."""
    images = experiment.cohort.images
    for number, reason in sorted(summed.unusable.items())[:10]:
        say(f"Left out {images.path[number]}: {reason}.")
    if not summed.seen:
        raise UserError("No image could be read with its mask. Run `colpo ingest` again.")
    other_view, cohort = images.index.to_series().isin(summed.other_views), experiment.cohort
    cohort = cohort.keeping(read := other_view | images.index.isin(summed.seen), "the image or its mask cannot be read")
    cohort = cohort.keeping(~other_view[read].reset_index(drop=True), "recognised as another view")
    seen = [summed.seen[number] for number in sorted(summed.seen)]
    labels = [PRESENT if one.area else ABSENT for one in seen]
    return experiment.narrowed(replace(cohort, images=cohort.images.assign(label=labels))), seen


def _score(images: pd.DataFrame, folds: np.ndarray, job: Job, states: dict[Fold, State]) -> pd.DataFrame:
    wanted = (folds != NEVER_HELD_OUT).any(0)
    rows = _rows(images.loc[wanted, _FILE], folds[:, wanted])
    outcomes = run_on_actors(partial(Scorer, job, states), rows, "Scoring the head", lambda _: _BATCH)
    scores = pd.DataFrame([row for outcome in outcomes for row in outcome.result or ()])
    if "dice" not in scores:
        raise UserError("No held-out image that was answered shows the region, so nothing can be scored. Add patients.")
    return scores.join(images[["case_id", "fold_group"]], on="number")


def _rows(images: pd.DataFrame, folds: np.ndarray) -> pa.Table:
    """In the order of their folds, so that a batch adds to few sums."""
    rows = images.assign(number=images.index, folds=folds.T.tolist()).iloc[np.lexsort(folds[::-1])]
    return pa.Table.from_pandas(rows, preserve_index=False)


def _summary(scores: pd.DataFrame) -> dict[str, Estimate]:
    """The mean over cases of the mean over her images, and the head's paired gains over the centre."""
    cases = scores.drop(columns=["number", "repeat"]).astype(float).groupby(["fold_group", "case_id"]).mean()
    cases = cases.assign(**{f"{name}_gain": cases[name] - cases[f"centre_{name}"] for name in MEASURED})
    known = {str(name): cases[name].dropna() for name in (*MEASURED, *sorted(cases)) if cases[name].notna().any()}
    shares = {name: share(one.to_numpy(), one.index.codes[0]) for name, one in known.items() if "gain" not in name}

    def estimate(name: str) -> Estimate:
        """Yes-or-no outcomes get exact intervals, which hold at 0 and 1, and the others Student's."""
        if name == "peak_inside_gain":
            return paired(shares["peak_inside"], shares["centre_peak_inside"])
        if name.endswith(("peak_inside", "false_alarms")):
            return shares[name].estimate
        mean, errors = known[name].mean(), (known[name] - known[name].mean()).groupby("fold_group").sum()
        free = max(len(errors) - 1, 1)
        arm = stdtrit(free, 0.975) * np.sqrt((errors**2).sum() * len(errors) / free) / len(known[name])
        return Estimate(float(mean), float(max(mean - arm, -("gain" in name))), float(min(mean + arm, 1)))

    return {name: estimate(name) for name in known}


LEARNER = SegmentationLearner
