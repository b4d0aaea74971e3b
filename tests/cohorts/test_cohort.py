"""Who is trained on and who is held out. Nothing here trains."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import colpo_core
from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.errors import UserError
from colpo_core.recipes.loading import load_recipe
from colpo_core.store.workspace import open_workspace


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, sheet):
    """P0001 and P0002 share a file, and P0003 has a flipped iodine copy of a photo of P0004."""
    folder = shutil.copytree(sheet.parent, tmp_path_factory.mktemp("cohort") / "clinic")
    rows = pd.read_csv(sheet).assign(view="acetic")
    number = rows.patient.str[1:].astype(int)
    rows = rows.assign(site=np.where(number < 10, "north", "south"), part=(number - 1) // 6, alternate=number % 3)
    rows["mixed"] = rows.finding.mask(rows.path == "images/P0005_1.jpg", "lesion")
    shutil.copy(folder / "images/P0001_1.jpg", folder / "images/P0002_1.jpg")
    Image.open(folder / "images/P0004_1.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "copy.jpg")
    rows = pd.concat([rows, rows[rows.patient == "P0003"][:1].assign(path="copy.jpg", view="iodine")])
    rows.to_csv(folder / sheet.name, index=False)
    workspace = open_workspace(folder.parent / "workspace")
    colpo_core.ingest(folder / sheet.name, name="clinic", workspace=workspace)
    return workspace


def plan(workspace, question=None, **chosen):
    cohort = resolve_cohort(workspace, "clinic", question or Question("finding"))
    return Experiment.plan(cohort, load_recipe("cbf-resnet50", chosen))


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(2, 6))
def test_no_patient_copy_or_variant_is_ever_on_both_sides(clinic, seed, folds):
    experiment = plan(clinic, seed=seed, folds=folds, repeats=2)
    who = experiment.cohort.images.patient.replace({"P0002": "P0001", "P0004": "P0003"}).to_numpy()
    for split in experiment.splits:
        assert not set(who[split.training.row]) & set(who[split.testing.row])
        assert (split.testing.variant == 0).all()
        assert split.training.variant.max() >= 32
    assert sum(len(split.testing) for split in experiment.splits) == 2 * 36


def test_other_views_and_unselected_images_are_left_out_and_counted(clinic):
    assert plan(clinic).cohort.left_out == {"another view": 1}
    assert len(plan(clinic, views="all").cohort.images) == 37
    selected = plan(clinic, Question("Finding", where="patient <> 'P0018' AND finding IS NOT NULL AND blur < 1"))
    assert selected.cohort.left_out == {"excluded by --where": 2, "another view": 1}


def test_a_patient_whose_images_disagree_is_refused_unless_told_what_to_do(clinic):
    with pytest.raises(UserError, match=r'"P0005" has these values for "mixed": lesion, normal.*\n.*--patient-label'):
        plan(clinic, Question("mixed"))
    worst = plan(clinic, Question("mixed", patient_label="worst")).cohort.images
    assert worst.label[worst.patient == "P0005"].tolist() == ["lesion", "lesion"]
    assert "P0005" not in set(plan(clinic, Question("mixed", patient_label="drop")).cohort.images.patient)


def test_sites_and_given_columns_are_folds(clinic):
    by_site, given = plan(clinic, split="site"), plan(clinic, split="given", fold_column="part")
    assert by_site.folds[0].tolist() == (by_site.cohort.images.site == "south").astype(int).tolist()
    assert given.folds[0].tolist() == given.cohort.column("part").astype(int).tolist()
    with pytest.raises(UserError, match=r"into several folds: .*P0001"):
        plan(clinic, split="given", fold_column="alternate")


def test_the_holdout_split_needs_a_patient_of_each_class_in_every_tenth(clinic):
    with pytest.raises(UserError, match="at least 10 in each class"):
        plan(clinic, split="holdout")


def test_reserved_patients_stay_out_under_another_name_too(clinic, tmp_path):
    workspace = open_workspace(shutil.copytree(clinic.root.path, tmp_path / "workspace"))
    assert colpo_core.reserve("clinic", where="patient = 'P0003'", workspace=workspace).reserved == 2
    colpo_core.ingest(f"{clinic.root.parent}/clinic/labels.csv", name="again", workspace=workspace)
    for name in ("clinic", "again"):
        cohort = resolve_cohort(workspace, name, Question("finding"))
        assert (cohort.reserved, {"P0003", "P0004"} & set(cohort.images.patient)) == (2, set())
    assert colpo_core.reserve("clinic", release=True, workspace=workspace).reserved == 0
    assert 4 <= colpo_core.reserve("clinic", share=0.25, target="finding", workspace=workspace).reserved <= 6
