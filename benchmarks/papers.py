"""The first paper's experiments beside the usual script, on 297 generated images that become 2,655 variants.

Run as a script, this file is one side of a comparison.
"""

import sys
from pathlib import Path

import numpy as np
from timing import colpo, ingested, photos, row, script

CLASSES = (177, 66, 54)
NETWORKS = ("resnet50", "resnet101", "resnet152")
ROWS = (*NETWORKS, *(f"cbf-{name}" for name in NETWORKS), "resnet-fusion", "cbf-fusion")


def svm(scratch):
    """5- and 10-fold, with C chosen among three on inner folds, and the refit: the same fits on both sides."""
    workspace = ingested(scratch, photos(scratch, 297, classes=CLASSES))[1]
    script("papers.py", "store_features", workspace)
    ours = script("papers.py", "our_svms", workspace).seconds
    row("The paper's SVM experiment, on stored features", script("papers.py", "usual_svms", workspace).seconds, ours)


def experiment(scratch):
    """All eight rows of the paper's table, 5-fold at C = 1. ResNet101 and ResNet152 have seeded weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    (weights := scratch / "weights").mkdir(exist_ok=True)
    for name in NETWORKS[1:]:
        torch.manual_seed(0)
        save_file(timm.create_model(name).state_dict(), weights / f"{name}.tv_in1k.safetensors")
    sheet, workspace = photos(scratch, 297, classes=CLASSES), ["--workspace", scratch / "experiment"]
    ours = colpo("ingest", sheet, "--name", "bench", *workspace)[0].seconds
    recipes = [f"--recipe={name}" for name in ROWS]
    ours += colpo(
        "compare", "bench", "--target", "grade", *recipes, "--set", "C=1", *workspace, COLPO_WEIGHTS=str(weights)
    )[0].seconds
    row("The first paper's whole experiment", script("papers.py", "usual_experiment", sheet, weights).seconds, ours)


def _experiments(workspace):
    from colpo_core.cohorts.experiment import Experiment
    from colpo_core.cohorts.selection import Question, resolve_cohort
    from colpo_core.pipeline.learners.learner import learner_for
    from colpo_core.recipes.loading import load_recipe
    from colpo_core.store.workspace import open_workspace

    cohort = resolve_cohort(open_workspace(workspace), "bench", Question("grade"))
    for folds in (5, 10):
        recipe = load_recipe("cbf-resnet50", {"folds": folds})
        yield learner_for(cohort, recipe), Experiment.plan(cohort, recipe).splits


def store_features(workspace):
    """Extract, and save the same matrix and folds for the usual script."""
    import colpo_core
    from colpo_core.evaluation.splits import inner_splits
    from colpo_core.pipeline.learners.learner import extract_for
    from colpo_core.validation.learner import KEY, keys_in

    with colpo_core.session():
        work = list(_experiments(workspace))
        splits = [split for _, some in work for split in some]
        extract_for(work)
        inputs = work[0][0].load(keys_in(splits))
    keys, folds = inputs.keys.reset_index(), []
    for split in splits:
        training, testing = split.training.merge(keys, on=KEY), split.testing.merge(keys, on=KEY)
        labels = training.label.to_numpy()
        inner = [
            (fit, held[training.scored.to_numpy()[held]])
            for fit, held in inner_splits(labels, training.fold_group.to_numpy(), 3, 0)
        ]
        folds.append((training["index"].to_numpy(), labels, inner, testing["index"].to_numpy()))
    np.save(f"{workspace}/features.npy", inputs.values)
    np.save(f"{workspace}/folds.npy", np.array(folds, object))


def our_svms(workspace):
    import colpo_core
    from colpo_core.validation.cross_validation import cross_validate
    from colpo_core.validation.learner import keys_in

    with colpo_core.session():
        for learner, splits in _experiments(workspace):
            cross_validate(learner, splits, learner.load(keys_in(splits)), learner.untrained)


def usual_svms(workspace):
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.svm import SVC

    features = np.load(f"{workspace}/features.npy")
    for rows, labels, inner, testing in np.load(f"{workspace}/folds.npy", allow_pickle=True):
        scaler = MinMaxScaler().fit(features[rows])
        x = scaler.transform(features[rows])
        scores = {
            cost: sum(
                SVC(kernel="linear", C=cost).fit(x[fit], labels[fit]).score(x[held], labels[held])
                for fit, held in inner
            )
            for cost in (0.01, 0.1, 1)
        }
        model = SVC(kernel="linear", C=max(scores, key=scores.get)).fit(x, labels)
        if len(testing):
            model.predict(scaler.transform(features[testing]))


def usual_experiment(sheet, weights):
    import pandas as pd
    import torch
    import usual
    from PIL import Image
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.svm import SVC
    from torchvision import transforms

    rows = pd.read_csv(sheet)
    rows = pd.concat([some.iloc[np.arange(max(CLASSES)) % len(some)] for _, some in rows.groupby("grade")] * 5)
    vary = [
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.2, 0.2),
        transforms.RandomAffine(15, (0.1, 0.1)),
    ]
    vary = transforms.Compose([transforms.Resize((224, 224)), *vary, usual.TRANSFORM])
    names = [
        f"{NETWORKS[0]}.tv_in1k",
        *(f"{name}.tv_in1k={weights}/{name}.tv_in1k.safetensors" for name in NETWORKS[1:]),
    ]
    models, batches = [usual.load(name) for name in names], []
    for start in range(0, len(rows), 32):
        images = torch.stack([vary(Image.open(Path(sheet).parent / path)) for path in rows.path[start : start + 32]])
        batches.append([usual.describe(model, images) for model in models])
    cbf = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
    last = [features[:, -2048:] for features in cbf]
    for features in (*last, *cbf, np.hstack(last), np.hstack(cbf)):
        model = make_pipeline(MinMaxScaler(), SVC(kernel="linear"))
        cross_val_score(model, features, rows.grade, cv=5)
        model.fit(features, rows.grade)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
