"""One rule says who is the same woman, for folds, reservations, evaluations and explanations."""

import shutil

import pandas as pd
import pytest
from PIL import Image

import colpo_core
from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.patients import grouped
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.errors import UserError
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.recipes.loading import load_recipe
from colpo_core.registry.loading import open_model
from colpo_core.runs.folds import with_folds
from colpo_core.runs.training_photos import seen_by
from colpo_core.store.catalog import read_dataset
from colpo_core.store.workspace import open_workspace


@pytest.fixture
def later(tmp_path):
    """Other photos of patients with the numbers of `clinic`'s last four and of four more, at a site."""
    sheet = write_synthetic(tmp_path / "later", patients=8, seed=9)
    rows = pd.read_csv(sheet)
    number = rows.patient.str[1:].astype(int) + 14
    rows.assign(patient=number.map("p{:04}".format), site="east", score=number).to_csv(sheet, index=False)
    return sheet


def matched(workspace, trained, name):
    """The patients of a dataset that each verb takes for those of `clinic`."""
    workspace = open_workspace(workspace)
    dataset = read_dataset(workspace, name)
    images = grouped(workspace, [dataset])
    with open_model(workspace, trained.model) as model:
        evaluate = set(images.patient[seen_by(workspace, model, dataset, images)])
    explain = set(with_folds(workspace, trained.run_id, dataset).dropna(subset="fold").patient)
    both = resolve_cohort(workspace, ["clinic", name], Question("finding")).images
    folds = set(both.patient[(both.dataset == name) & (both.groupby("fold_group").dataset.transform("nunique") == 2)])
    colpo_core.reserve("clinic", where="true", workspace=workspace)
    reserved = set(images.patient) - set(resolve_cohort(workspace, name, Question("finding")).images.patient)
    colpo_core.reserve("clinic", release=True, workspace=workspace)
    assert evaluate == explain == folds == reserved
    return evaluate


def test_shared_identifiers_hold_for_every_verb_and_either_dataset_may_declare_them(trained, copied, sheet, later):
    same = {"p0015", "p0016", "p0017", "p0018"}
    for name, source, shared, expected in (
        ("later", later, None, set()),
        ("clinic", sheet, True, same),
        ("later", later, False, set()),
        ("clinic", sheet, False, set()),
        ("later", later, True, same),
    ):
        colpo_core.ingest(source, name=name, shared_ids=shared, workspace=copied)
        assert matched(copied, trained[1], "later") == expected


def test_a_copied_photo_gives_its_patient_away(trained, copied, sheet, later):
    Image.open(sheet.parent / "images/P0003_1.jpg").resize((256, 192)).save(later.parent / "images/P0008_2.jpg")
    colpo_core.ingest(later, name="later", workspace=copied)
    assert matched(copied, trained[1], "later") == {"p0022"}


def test_two_sheets_of_one_folder_with_the_same_numbers_are_asked_about(trained, copied, sheet, later, tmp_path, colpo):
    folder = shutil.copytree(sheet.parent, tmp_path / "both")
    shutil.copytree(later.parent / "images", folder / "south")
    rows = pd.read_csv(sheet)[["path", "patient", "finding"]][:16]
    rows.assign(path=rows.path.str.replace("images", "south")).to_csv(folder / "south.csv", index=False)
    colpo_core.ingest(folder / sheet.name, name="clinic", new_root=True, workspace=copied)
    colpo_core.ingest(folder / "south.csv", workspace=copied)
    message = colpo("evaluate", "clinic-finding", "south", "--workspace", copied, fails=True)
    assert "ingest south again with --shared-ids or --no-shared-ids" in message
    assert len(resolve_cohort(open_workspace(copied), "south", Question("finding")).images) == 16  # nothing hangs on it
    colpo_core.ingest(folder / "south.csv", shared_ids=False, workspace=copied)
    assert matched(copied, trained[1], "south") == set()


def test_patients_who_only_help_are_in_every_training_fold_unless_scored_or_reserved(copied, sheet, later):
    def splits():
        colpo_core.ingest(later, name="later", workspace=copied)
        cohort = resolve_cohort(open_workspace(copied), "clinic", Question("finding", also=["later:score"]))
        return cohort, Experiment.plan(cohort, load_recipe("default", {"folds": 3})).splits

    cohort, before = splits()
    helpers = set(cohort.extra.image_id)
    assert len(helpers) == 16
    assert all(helpers <= set(one.training.image_id) and helpers.isdisjoint(one.testing.image_id) for one in before)

    Image.open(sheet.parent / "images/P0003_1.jpg").resize((256, 192)).save(later.parent / "copy.jpg")
    planted = pd.DataFrame([{"path": "copy.jpg", "patient": "planted", "site": "east", "score": 99}])
    pd.concat([pd.read_csv(later), planted]).to_csv(later, index=False)
    for one, other in zip(before, splits()[1], strict=True):
        pd.testing.assert_frame_equal(one.training, other.training)
    colpo_core.reserve("later", where="patient = 'p0022'", workspace=copied)
    assert set(splits()[0].extra.patient) == {f"p{number:04}" for number in range(15, 22)}
    with pytest.raises(UserError, match="need a ridge head"):
        Experiment.plan(cohort, load_recipe("cbf-resnet50"))
