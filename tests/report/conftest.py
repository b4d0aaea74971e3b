"""Made-up findings, which need no Ray."""

import cv2
import numpy as np
import pandas as pd
import pytest

from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.evaluation.target import Target
from colpo_core.heads.linear import softmax
from colpo_core.recipes.loading import load_recipe
from colpo_core.report.findings import Embeddings, Findings, FoldSummary
from colpo_core.report.gallery import GalleryEntry
from colpo_core.report.options import StudyOptions
from colpo_core.report.page import write_report
from colpo_core.report.study import make_study

AWKWARD = ["<script>alert(1)</script>", '=HYPERLINK("x")', "@a\x01b", '=HYPERLINK("x")', "_$x$"]


def make_findings(
    classes=("normal", "lesion"),
    patients=60,
    signal=1.0,
    sites=(None,),
    site_bias=0.0,
    camera=0.0,
    recipe="cbf-resnet50",
    settings=(),
    seed=0,
    labels=None,
    declared=None,
    options=None,
    **fields,
):
    """Two images for each patient. `site_bias` is the share of patients whose site follows from their class.

    `labels` has further columns, with a value for each patient.
    """
    random, recipe = np.random.default_rng(seed), load_recipe(recipe, settings)
    target = Target("grade", tuple(classes), classes[1] if len(classes) == 2 else None)
    case = np.arange(patients).repeat(2)
    label = case % len(classes)
    site = np.where(random.random(patients) < site_bias, label[::2], random.integers(99, size=patients))[case]
    site %= len(sites)
    images = pd.DataFrame(
        {
            "dataset": "clinic",
            "path": [f"secret-folder/{n}.jpg" for n in range(len(case))],
            "image_id": [f"{n:064x}" for n in range(len(case))],
            "patient": [f"secret-patient-{n}" for n in case],
            "visit": None,
            "view": np.resize(["acetic", "iodine"], len(case)),
            "site": np.array(sites, object)[site],
            "case_id": case,
            "fold_group": case,
            "label": np.array(classes, object)[label],
            "fold": case // len(classes) % recipe.folds,
        }
    )
    cohort = pd.concat([images.assign(repeat=n) for n in range(recipe.repeats)], ignore_index=True)
    truth = np.eye(len(classes))[np.tile(label, recipe.repeats)]
    probabilities = softmax(signal * truth + random.normal(size=truth.shape))
    predictions = cohort.assign(
        probabilities=list(probabilities), predicted=np.array(classes, object)[probabilities.argmax(1)], reason=None
    )
    columns = pd.DataFrame(labels or {}, range(patients)).iloc[case].reset_index(drop=True).astype("str")
    shown = slice(2000)
    vectors = random.normal(size=(len(case[shown]), 32))
    vectors[:, :4] += signal * label[shown, None] / len(classes)
    vectors[:, 4:12] += camera * site[shown, None]
    made = {
        "dataset": "clinic",
        "synthetic": False,
        "target": target,
        "recipe": recipe,
        "cohort": cohort,
        "left_out": {},
        "predictions": with_mean_of_case(predictions),
        "study": make_study(images, columns, declared or {}, target, StudyOptions(**options or {})),
        "folds": [FoldSummary(0, fold, {"C": 0.1}, []) for fold in [*range(recipe.folds), None]],
        "embeddings": Embeddings(vectors, label[shown], images.site.to_numpy()[shown], case[shown]),
    }
    return Findings(**made | fields)


@pytest.fixture(scope="session")
def made_up():
    return make_findings


@pytest.fixture(scope="session")
def gallery():
    picture = cv2.imencode(".jpg", np.full((48, 64, 3), 128, np.uint8))[1].tobytes()
    path = 'secret/"></figure><script>alert(1)</script>.jpg'
    return [
        GalleryEntry(f"{n:064x}", path, f"secret-patient-{n}", "a", "b", 0.9, kind, {"photo": picture})
        for n, kind in enumerate(["example", "error"])
    ]


@pytest.fixture(scope="session")
def full(tmp_path_factory, gallery):
    """Findings with every part and with awkward labels, and the folder of their report."""
    shape = {
        "classes": ("_low $x^$", "<img src=x> 宫颈", "=1+1"),
        "settings": ["repeats=2", "clinical=hpv"],
        "patients": 90,
    }
    epochs = [{"epoch": n, "train_loss": 1 / n, "train_accuracy": 0.5, "validation_loss": None} for n in (1, 2, 3)]
    findings = make_findings(
        **shape,
        sites=("<b>north", "south", "east"),
        site_bias=0.8,
        camera=3,
        synthetic=True,
        left_out={"no label": 7},
        reserved=9,
        folds=[FoldSummary(0, fold, {"dropout": 0.5}, epochs) for fold in range(5)],
        labels={"hpv": np.resize(["positive", "negative", "negative", None], 90), "zone": np.resize(AWKWARD, 90)},
        options={"subgroups": ["zone"]},
    )
    folder = tmp_path_factory.mktemp("report")
    write_report(findings, folder, gallery)
    return findings, folder
