"""The default recipe beside the first paper's, on the same five folds with seeds 0 to 4.

python benchmarks/accuracy.py ANNOCERV_FOLDER IARC_VECTORS.parquet

The Parquet file has a row for each photo of the IARC Colposcopy Image Bank: `patient`, `view`, `cin2plus`,
`tz_type`, the CBF vectors `cbf_resnet50_tv` and `cbf_resnet50_a1`, and `dinov2_small` (four layers of class
token, mean and max). Stored vectors cannot be masked or augmented, so there the paper's recipes do without.
"""

import sys
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from colpo_core.pipeline.learners.pooled import PooledLearner
from colpo_core.pipeline.learners.validation import cross_validate
from colpo_core.pipeline.training.results import findings_of

import colpo_core
from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.evaluation.reliability import expected_calibration_error
from colpo_core.evaluation.scoring import paired_difference, repeats, score
from colpo_core.evaluation.splits import shuffle_labels
from colpo_core.evaluation.target import Target
from colpo_core.heads.head import fit_head
from colpo_core.imaging.usability import MEASURES
from colpo_core.models.screening import Looks
from colpo_core.pipeline.learners.learner import Inputs
from colpo_core.recipes.loading import load_recipe
from colpo_core.store.workspace import open_workspace

RECIPES = ("resnet50", "cbf-resnet50", "default")
SHUFFLES = 20


class InProcess(PooledLearner):
    """The fits are small, so they skip Tune."""

    def heads(self, inputs, trials):
        return [fit_head(inputs[trial["rows"]], trial["examples"], trial["settings"]) for trial in trials]


class OnVectors(InProcess):
    def __init__(self, cohort, recipe, table):
        super().__init__(cohort, recipe.model_copy(update={"variations": 1}))
        tokens = np.stack(table.dinov2_small).reshape(len(table), 4, 3, -1)[:, :, 0].reshape(len(table), -1)
        paper = np.stack(table.cbf_resnet50_tv)
        vectors = {
            "resnet50": paper[:, -2048:],
            "cbf-resnet50": paper,
            "default": np.c_[np.stack(table.cbf_resnet50_a1), tokens],
        }
        self.vectors, self.last = vectors[recipe.name].astype(np.float32), 384 if recipe.name == "default" else 2048

    def load(self, keys):
        keys = keys[keys.variant == 0].reset_index(drop=True)
        values = self.vectors[keys.image_id.astype(int)]
        looks = Looks(
            np.ones((len(keys), len(MEASURES))),
            np.zeros(len(keys), bool),
            values[:, -self.last :],
            np.full((len(keys), 3), np.nan),
        )
        return Inputs(keys, values, looks, {})


def iarc(table, target, like):
    known = table[table[target].notna()]
    label, patient = known[target].astype(int).astype(str), pd.factorize(known.patient)[0]
    images = pd.DataFrame(
        {"path": known.index.astype(str), "patient": known.patient, "view": known.view, "label": label}
    )
    images = images.assign(image_id=images.path, visit=None, site=None, case_id=patient, fold_group=patient)
    classes = tuple(sorted(set(label)))
    return Cohort(
        like.photos,
        Target(target, classes, "1" if len(classes) == 2 else None, True),
        images.reset_index(drop=True),
        {},
    )


def predictions(cohort, recipe, make):
    experiment = Experiment.plan(cohort, recipe)
    learner = make(experiment.cohort, recipe)
    return findings_of(experiment, recipe, cross_validate(learner, experiment.splits[:-1])).predictions


def shuffled(cohort, make, name):
    scores = []
    for seed in range(SHUFFLES):
        labels = shuffle_labels(cohort.images.label.to_numpy(), cohort.images.fold_group.to_numpy(), seed)
        dealt = replace(cohort, images=cohort.images.assign(label=labels))
        plain = load_recipe(name, {"variations": 1, "balance": False})
        scores.append(score(predictions(dealt, plain, make), cohort.target, resamples=0))
    return ", ".join(
        f"{metric} {np.mean([one[metric].value for one in scores]):.3f}" for metric in ("auroc", "balanced_accuracy")
    )


def task(title, cohort, make):
    found = {name: predictions(cohort, load_recipe(name, {"repeats": 5}), make) for name in RECIPES}
    gain = paired_difference(found["default"], found["cbf-resnet50"], cohort.target)["auroc"]
    error = np.mean(
        [
            expected_calibration_error(one.labels, one.probabilities)
            for one in repeats(found["default"], cohort.target, "patient")
        ]
    )
    aurocs = " | ".join(f"{score(found[name], cohort.target, resamples=0)['auroc'].value:.3f}" for name in RECIPES)
    declined = found["default"].predicted.isna().mean()
    print(
        f"| {title} | {aurocs} | {gain} | {error:.3f} | {declined:.1%} | {shuffled(cohort, make, 'default')} |",
        flush=True,
    )
    return gain.value


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, colpo_core.session():
        workspace, table = open_workspace(sys.argv[3] if sys.argv[3:] else scratch), pd.read_parquet(sys.argv[2])
        colpo_core.ingest(sys.argv[1], name="annocerv", workspace=workspace)
        two, three = (resolve_cohort(workspace, "annocerv", Question(name)) for name in ("swede5plus", "swede_class"))
        print(f"| Task | {' | '.join(RECIPES)} | Gain | Calibration error | Declined | Shuffled |")
        gains = [
            task(f"IARC {name}", iarc(table, name, two), lambda *given: OnVectors(*given, table))
            for name in ("cin2plus", "tz_type")
        ]
        gains.append(task("AnnoCerv swede5plus", two, InProcess))
        print(f"Mean gain {np.mean(gains):.3f}")
        for name in RECIPES[1:]:
            print(f"AnnoCerv swede_class, {SHUFFLES} shuffles, {name}: {shuffled(three, InProcess, name)}")
