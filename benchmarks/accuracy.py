"""Every figure of accuracy that the manual quotes, on five folds by patient.

python benchmarks/accuracy.py ANNOCERV_FOLDER IARC_VECTORS.parquet [--workspace PATH] [--seeds 5] [PART...]

recipes    the default beside the first paper's recipes, and with shuffled labels
steps      what the weighted pooling and the grade each add, and shuffled labels with --grade and --also
threshold  how far the shipped threshold moves with the seed
adapt      a second camera: whether it is noticed, and what adapting to 40 patients restores
tuned      the recipe `tuned`, and with shuffled labels. It takes minutes for each seed, and runs only if named

vectors.py describes the Parquet file.
"""

import argparse
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from vectors import OnVectors, descriptors, iarc_cohort, readings_of, subset

import colpo_core
from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.evaluation.reliability import expected_calibration_error
from colpo_core.evaluation.scoring import paired_difference, repeats, score
from colpo_core.evaluation.splits import assign_folds, shuffle_labels
from colpo_core.heads.camera import camera_shift
from colpo_core.pipeline.learners.adaptation import Adapter
from colpo_core.pipeline.learners.learner import extract_for, learner_for
from colpo_core.pipeline.learners.readings import reader_for
from colpo_core.recipes.loading import load_recipe
from colpo_core.runs.predictions import with_answers
from colpo_core.store.workspace import open_workspace
from colpo_core.validation.cross_validation import cross_validate
from colpo_core.validation.findings import held_out_predictions
from colpo_core.validation.learner import keys_in

RECIPES = ("resnet50", "cbf-resnet50", "default")
SHUFFLES, DRAWS, ADAPTED_ON, SENSITIVITY = 20, 10, 40, 0.9


class Study:
    def __init__(self, given, scratch):
        self.workspace, self.seeds, self.scratch = (
            open_workspace(given.workspace or scratch),
            given.seeds,
            Path(scratch),
        )
        colpo_core.ingest(given.annocerv, name="annocerv", workspace=self.workspace)
        self.folder, self.table = Path(given.annocerv), pd.read_parquet(given.iarc)
        self.annocerv = resolve_cohort(self.workspace, "annocerv", Question("swede5plus"))

    def iarc(self, target="cin2plus"):
        return iarc_cohort(self.table, target, self.annocerv.sources)

    def on_vectors(self, cohort, recipe):
        return OnVectors(descriptors(self.table, recipe.name), cohort, recipe)


def fitted(cohort, recipe, make=learner_for, splits=slice(-1)):
    """The experiment, and the fits of its folds; or with `slice(-1, None)`, the fit to everyone."""
    experiment = Experiment.plan(cohort, recipe)
    learner, chosen = make(experiment.cohort, recipe), experiment.splits[splits]
    extract_for([(learner, chosen)])
    return experiment, cross_validate(learner, chosen, learner.load(keys_in(chosen)), learner.untrained)


def predictions(cohort, recipe, make=learner_for, splits=slice(-1)):
    return held_out_predictions(*fitted(cohort, recipe, make, splits))


def shipped(cohort, recipe, make=learner_for):
    return fitted(cohort, recipe, make, slice(-1, None))[1][0].model


def auroc(rows, cohort):
    return score(rows, cohort.target)["auroc"].value


def shuffled(cohort, seed):
    """Each woman gets the label and the grade of another."""
    images = cohort.images
    donors = images.iloc[shuffle_labels(np.arange(len(images)), images.fold_group.to_numpy(), seed)]
    return replace(cohort, images=images.assign(label=donors.label.to_numpy(), grade=donors.grade.to_numpy()))


def by_chance(cohort, make=learner_for):
    recipe = load_recipe("default")
    return np.mean([auroc(predictions(shuffled(cohort, seed), recipe, make), cohort) for seed in range(SHUFFLES)])


def halves(cohort):
    """The women in two parts that are alike in their classes."""
    groups = cohort.images.fold_group
    part = assign_folds(cohort.labels, groups.to_numpy(), 2, seed=0)
    return subset(cohort, groups[part == 0]), subset(cohort, groups[part == 1])


def recipes(study):
    print(f"| Task | {' | '.join(RECIPES)} | Gain | Calibration error | Shuffled |")
    tasks = [(f"IARC {name}", study.iarc(name), study.on_vectors) for name in ("cin2plus", "tz_type")]
    for title, cohort, make in [*tasks, ("AnnoCerv swede5plus", study.annocerv, learner_for)]:
        found = {name: predictions(cohort, load_recipe(name, {"repeats": study.seeds}), make) for name in RECIPES}
        gain = paired_difference(found["default"], found["cbf-resnet50"], cohort.target)["auroc"]
        each = repeats(found["default"], cohort.target, "patient")
        error = np.mean([expected_calibration_error(one.labels, one.probabilities) for one in each])
        aurocs = " | ".join(f"{auroc(found[name], cohort):.3f}" for name in RECIPES)
        print(f"| {title} | {aurocs} | {gain} | {error:.3f} | {by_chance(cohort, make):.3f} |", flush=True)


def steps(study):
    three = resolve_cohort(study.workspace, "annocerv", Question("swede_class"))
    print("| AnnoCerv | swede5plus | swede_class |")
    for title, descriptor, graded in (
        ("Class tokens and plain means", "tokens", False),
        ("Weighted pooling", "weighted", False),
        ("and the grade", "weighted", True),
    ):
        recipe = load_recipe("default", {"repeats": study.seeds, "descriptor": descriptor})
        cohorts = [one if graded else one.without_grades() for one in (study.annocerv, three)]
        print(
            f"| {title} | " + " | ".join(f"{auroc(predictions(one, recipe), one):.3f}" for one in cohorts) + " |",
            flush=True,
        )
    scored, helping = halves(study.annocerv)
    helped, recipe = (
        replace(scored, extra=helping.images.assign(label=None)),
        load_recipe("default", {"repeats": study.seeds}),
    )
    alone, both = (auroc(predictions(one, recipe), one) for one in (scored, helped))
    print(f"Half the patients: {alone:.3f}; with the others as --also: {both:.3f}; shuffled: {by_chance(helped):.3f}")


def answers(model, cohort, readings):
    return with_answers(Experiment.testing(cohort, None).dealt, model.conclude(readings, cohort.cases([])))


def threshold(study):
    """Each half of the patients stands for new ones in turn."""
    cohort, vectors = study.iarc(), descriptors(study.table, "default")
    seeded = [load_recipe("default", {"sensitivity": SENSITIVITY, "seed": seed}) for seed in range(study.seeds)]

    def referred(model, others):
        cases = answers(model, others, readings_of(model, vectors, others.images.image_id)).drop_duplicates("case_id")
        return np.mean([chances[1] >= model.threshold for chances in cases.case_probabilities])

    for training, others in (parts := halves(cohort), parts[::-1]):
        shares = [referred(shipped(training, recipe, study.on_vectors), others) for recipe in seeded]
        print(f"Trained on one half, the share of the other that is referred, by seed: {np.round(shares, 3)}")
    reached = [score(predictions(cohort, one, study.on_vectors), cohort.target)["sensitivity"].value for one in seeded]
    print(f"Held-out sensitivity by seed: {np.round(reached, 3)}, mean {np.mean(reached):.3f}")


def second_camera(pixels):
    """Closer, in a bluer light, and behind a round field stop."""
    side = len(pixels)
    zoomed = cv2.warpAffine(pixels, cv2.getRotationMatrix2D((side / 2, side / 2), 0, 1.25), pixels.shape[1::-1])
    inside = cv2.circle(np.zeros(pixels.shape[:2]), (side // 2, side // 2), side // 2, 1, -1)
    return (zoomed * (1.2, 1.0, 0.85) * inside[..., None]).clip(0, 255).astype(np.uint8)  # OpenCV's order is BGR


def adapt(study):
    recipe, (old, new) = load_recipe("default", {"sensitivity": SENSITIVITY}), halves(study.annocerv)
    folder = Path(shutil.copytree(study.folder, study.scratch / "second", copy_function=shutil.copyfile))
    for path in new.images.path:
        cv2.imwrite(str(folder / path), second_camera(cv2.imread(str(study.folder / path))))
    colpo_core.ingest(folder, name="second", new_root=True, workspace=study.workspace)
    moved = resolve_cohort(study.workspace, "second", Question("swede5plus"))
    moved = subset(moved, moved.images.fold_group[moved.images.path.isin(new.images.path)])
    parent = shipped(old, recipe)

    def from_store(model, cohort):
        return reader_for(model, cohort.sources[cohort.name], cohort.images).read(cohort.images)

    print("| | Shift: same camera | second | Sensitivity before | after | Specificity after | AUROC before | after |")
    _adapted("AnnoCerv", parent, recipe, new, moved, from_store, from_store)

    (old, new), vectors = halves(study.iarc()), descriptors(study.table, "default")
    parent, spread = shipped(old, recipe, study.on_vectors), vectors.std(0)
    direction = np.random.default_rng(0).choice([-0.5, 0.5], len(spread))
    direction -= 0.1 * np.sign(np.diff(parent.head.weight, axis=0)[0])  # and a little toward "negative"

    def from_vectors(values, model, cohort):
        return readings_of(model, values, cohort.images.image_id)

    shifted = (vectors + direction * spread).astype(np.float32)
    _adapted("IARC vectors", parent, recipe, new, new, partial(from_vectors, vectors), partial(from_vectors, shifted))


def _adapted(title, parent, recipe, same, other, read_same, read_other):
    """Adapt to 40 drawn patients, and score the rest. Counts are pooled over the draws."""
    shifts = [
        camera_shift(parent.state, read(parent, cohort).features, cohort.images.fold_group.to_numpy())
        for read, cohort in ((read_same, same), (read_other, other))
    ]
    before, after, women = [], [], other.images.fold_group.unique()
    for draw in range(DRAWS):
        drawn = np.random.default_rng(draw).permutation(women)
        used, rest = subset(other, drawn[:ADAPTED_ON]), subset(other, drawn[ADAPTED_ON:])
        photos = replace(used, images=used.images.drop_duplicates("image_id"))
        make = partial(Adapter, parent, readings=read_other(parent, photos), image_ids=photos.images.image_id)
        experiment = Experiment.plan(used, recipe)
        adapter, final = make(experiment.cohort, recipe), experiment.splits[-1:]
        [fit] = cross_validate(adapter, final, adapter.load(keys_in(final)), adapter.untrained)
        for rows, model in ((before, parent), (after, fit.model)):
            rows.append(answers(model, rest, read_other(model, rest)).assign(repeat=draw))
    before, after = (score(pd.concat(rows), other.target) for rows in (before, after))
    values = before["sensitivity"], after["sensitivity"], after["specificity"], before["auroc"], after["auroc"]
    cells = [*(f"{one:.1f}" if one else "not flagged" for one in shifts), *(f"{one.value:.2f}" for one in values)]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def tuned(study):
    cohort, recipe, started = study.annocerv, load_recipe("tuned", {"repeats": study.seeds}), time.monotonic()
    experiment, fits = fitted(cohort, recipe, splits=slice(None))
    ours, minutes = held_out_predictions(experiment, fits), (time.monotonic() - started) / 60
    default = predictions(cohort, load_recipe("default", {"repeats": study.seeds}))
    by_seed = [round(auroc(rows, cohort), 3) for _, rows in ours.groupby("repeat")]
    print(
        f"tuned {fits[0].learned.choices}: {auroc(ours, cohort):.3f} {by_seed}, {len(fits)} fits in {minutes:.1f} min"
    )
    print(f"Less the default's: {paired_difference(ours, default, cohort.target)['auroc']}", flush=True)
    rows = predictions(shuffled(cohort, 0), load_recipe("tuned"), splits=slice(None))
    print(f"With shuffled labels, once: {score(rows, cohort.target)['auroc']}")


PARTS = {part.__name__: part for part in (recipes, steps, threshold, adapt, tuned)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("annocerv")
    parser.add_argument("iarc")
    parser.add_argument("parts", nargs="*", default=list(PARTS)[:-1])
    parser.add_argument("--workspace", help="Keep the features here, for the next run.")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_intermixed_args()
    with TemporaryDirectory() as scratch, colpo_core.session():
        study = Study(given, scratch)
        for name in given.parts:
            PARTS[name](study)
