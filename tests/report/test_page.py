import csv
import re
from dataclasses import replace
from html import unescape
from typing import Literal, get_args, get_origin
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import precision_score

from colpo_core.evaluation.scoring import paired_difference, with_mean_of_case
from colpo_core.recipes.loading import built_in, load_recipe
from colpo_core.recipes.schema import LinearRecipe, NetworkRecipe
from colpo_core.report.card import LONGEST_DESCRIPTION, as_description, model_card
from colpo_core.report.comparison import Comparison, write_comparison
from colpo_core.report.findings import FoldSummary
from colpo_core.report.headline import headline
from colpo_core.report.methods import describe_model, methods
from colpo_core.report.page import write_report
from colpo_core.report.redact import without_images, without_paths
from colpo_core.report.sections import calibration, participants, performance

PRIVATE = "cbf-resnet50:backbones=resnet18=/home/secret/w.safetensors"


def text_of(folder):
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", (folder / "report.html").read_text("utf-8"), flags=re.DOTALL)
    return " ".join(unescape(page).split())


def declining(findings, which):
    rows = findings.predictions.copy()
    rows.loc[which, ["predicted", "probabilities"]] = None
    rows.loc[which, "reason"] = "too dark"
    return replace(findings, predictions=with_mean_of_case(rows))


def test_the_page_starts_with_the_result_and_has_every_part(full):
    findings, folder = full
    text, auroc = text_of(folder), findings.metrics["auroc"]
    assert f"AUROC of {auroc.value:.2f} (95% interval {auroc.low:.2f} to {auroc.high:.2f}), where chance" in text[:400]
    parts = "Synthetic data|recognising the site|no label 7|From files to"
    parts += "|Checklist|Slope|By zone|not touched: 9 patients|By class|By fold|By repeat|By site"
    parts += "|By view|Clinical columns|kappa|Brier|Training curves|Explanations|confident errors|5-fold"
    assert [part for part in parts.split("|") if part not in text] == []
    assert text.count("research software") == 1
    figures = {file.stem for file in (folder / "figures").iterdir()}
    assert figures == {"flow", "roc", "confusion", "reliability", "subgroups", "pca", "training"}


def test_labels_stay_text_in_the_page_the_figures_and_the_csv(full):
    findings, folder = full
    classes = findings.target.classes
    assert all(name in text_of(folder) for name in classes)
    for figure in ("roc", "pca"):
        assert set(classes) <= set(ElementTree.parse(folder / f"figures/{figure}.svg").getroot().itertext())
    with (folder / "metrics_by_class.csv").open(encoding="utf-8-sig") as opened:
        rows = [row for row in csv.DictReader(opened) if row["level"] == "patient"]
    assert [row["class"] for row in rows] == [*classes[:-1], f"'{classes[-1]}"]
    assert np.mean([float(row["auroc"]) for row in rows]) == pytest.approx(findings.metrics["auroc"].value)


def test_removing_images_removes_their_pictures_paths_and_patients(full, gallery):
    page = (full[1] / "report.html").read_text("utf-8")
    rest = without_images(page, [gallery[0].image_id])
    assert gallery[0].patient in page and gallery[0].patient not in rest and gallery[1].patient in rest
    bare = without_images(page, [entry.image_id for entry in gallery])
    assert "secret" not in bare and "image/jpeg" not in bare
    assert bare.count("<figure") == bare.count("</figure>") == 7


def test_an_anonymous_report_holds_no_photo_path_or_identifier(made_up, gallery, tmp_path):
    before = matplotlib.rcParams.copy()
    write_report(made_up(recipe=PRIVATE, anonymous=True), tmp_path, gallery)
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*.*"))
    assert b"secret-" not in written and b"/home" not in written and b"image/jpeg" not in written
    assert matplotlib.rcParams.copy() == before


@pytest.mark.parametrize("file", ["/home/secret/w.pt", "secret.pt", "~/a=b/secret.pt", "C:\\secret\\w.pt"])
def test_files_leave_a_recipe_and_its_name(file):
    hidden = without_paths(load_recipe(f"resnet18:network=resnet18={file}:folds=3").model_dump(mode="json"))
    assert (hidden["name"], hidden["network"]) == ("resnet18:network=resnet18=FILE:folds=3", "resnet18=FILE")


def test_predictive_values_are_scikit_learns(made_up):
    findings = made_up(signal=0.5)
    rows, (_, lesion) = findings.predictions, performance.by_class(findings, "image").rows
    assert [lesion[6].value, lesion[5].value] == pytest.approx(
        precision_score(rows.label, rows.predicted, average=None)[::-1]
    )
    assert performance.by_class(findings, "patient").rows[1][5] == findings.metrics["precision"]


def test_a_class_that_is_never_predicted_has_no_ppv_in_any_table(made_up):
    findings = made_up()
    findings = replace(findings, predictions=findings.predictions.assign(threshold=1.0))
    assert str(findings.metrics["precision"]) == str(performance.by_class(findings, "patient").rows[1][5]) == "n/a"


def test_declined_images_are_counted_once_by_class_and_reason(made_up):
    findings = made_up(settings=["repeats=2"])
    findings = declining(findings, findings.predictions.case_id.isin([0, 1, 3]))
    assert [row[:3] for row in participants.declined(findings).rows] == [
        ["normal", "too dark", 2],
        ["lesion", "too dark", 4],
    ]
    assert participants.cohort(findings).rows[-1] == ["All", 60, 120, 57, 114]


def test_an_evaluation_on_one_class(made_up, tmp_path):
    findings = made_up(sites=("a", "b", None), evaluated="/home/secret/model", overlap=3, folds=[], embeddings=None)
    rows = findings.predictions.query("label == 'normal'").assign(fold=0)
    write_report(replace(findings, cohort=rows, predictions=rows), tmp_path)
    text = text_of(tmp_path)
    assert "There is no AUROC" in text and "had seen them: 3 patients" in text
    assert not re.search(r"\bnan\b|secret|cross-validation|By fold|No better", text)


def test_a_holdout_of_two_patients(made_up, tmp_path):
    findings = made_up(settings=["split=holdout"], sites=("a", "b"))
    write_report(replace(findings, predictions=findings.predictions[:4]), tmp_path)
    assert "On 2 patients" in text_of(tmp_path) and "All 60 120 2 4" in text_of(tmp_path)


@pytest.mark.parametrize("split", ["site", "dataset"])
def test_folds_that_differ_are_not_ranked_together(made_up, tmp_path, split):
    """Each fold's probabilities are shifted against its prevalence, as calibration on the other sites does."""
    findings = made_up(patients=200, settings=[f"split={split}"], sites=("a", "b"), site_bias=0.6)
    rows = findings.predictions.assign(fold=(findings.predictions.site == "b").astype(int))
    moved = [one * [1 + 20 * fold, 1] for one, fold in zip(rows.case_probabilities, rows.fold, strict=True)]
    plain, shifted = (
        replace(findings, cohort=rows, predictions=rows.assign(case_probabilities=[one / one.sum() for one in each]))
        for each in (rows.case_probabilities, moved)
    )
    write_report(shifted, tmp_path)
    slope, auroc = calibration.measures(plain).rows[0][1], plain.metrics["auroc"]
    assert f"Slope {slope.value:.3f}" in text_of(tmp_path) and f"AUROC {auroc.value:.3f}" in text_of(tmp_path)


def test_many_classes_and_sites(made_up, tmp_path):
    findings = made_up([f"a long name\x00 for class {n}" for n in range(14)], 80, sites=[str(n) for n in range(70)])
    write_report(findings, tmp_path)
    assert "14 classes apart" in text_of(tmp_path) and "the largest 30 of" in text_of(tmp_path)
    assert ElementTree.parse(tmp_path / "figures/confusion.svg").getroot().tag.endswith("svg")


@pytest.mark.slow
def test_the_page_does_not_grow_with_the_predictions(made_up, tmp_path):
    write_report(made_up(patients=50_000, sites=("a", "b", "c")), tmp_path)
    assert "On 50,000 patients" in text_of(tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def test_visits_are_not_called_patients(made_up):
    findings = made_up()
    visits = findings.cohort.assign(patient=findings.cohort.case_id // 2, visit=findings.cohort.case_id % 2)
    assert "On 60 visits" in headline(replace(findings, cohort=visits))


def test_the_methods_follow_the_recipe(made_up):
    target = made_up().target
    assert len({describe_model(load_recipe(name), target) for name in built_in()}) == len(built_in())
    text = methods(made_up(settings=["folds=4", "denoise=true", "C=0.5", "seed=7"]))
    assert all(part in text for part in ("120 images", "4-fold", "non-local means", "C = 0.5", "seed 7", "tv_in1k"))
    text = methods(made_up(recipe="default", settings=["split=site", "clinical=[hpv, age]", "sensitivity=0.9"]))
    assert all(part in text for part in ("ridge", "each of 5 sites", "hpv and age", "of 0.9"))


@pytest.mark.parametrize("kind", [LinearRecipe, NetworkRecipe])
def test_every_choice_of_a_recipe_has_words_of_its_own(made_up, kind):
    findings = made_up(recipe="default" if kind is LinearRecipe else "se-cnn")
    for key, field in kind.model_fields.items():
        if get_origin(field.annotation) is Literal:
            recipes = [findings.recipe.model_copy(update={key: value}) for value in get_args(field.annotation)]
            meanings = len({recipe.preprocessing for recipe in recipes}) if key == "region" else len(recipes)
            assert len({methods(replace(findings, recipe=recipe)) for recipe in recipes}) == meanings, key


def test_a_comparison(made_up, tmp_path):
    runs = [made_up(recipe=PRIVATE, signal=0), made_up(recipe=PRIVATE.replace("w.s", "v.s"), seed=1)]
    gain = paired_difference(runs[1].predictions, runs[0].predictions, runs[0].target)
    write_comparison(Comparison.of_recipes(runs), tmp_path)
    text = text_of(tmp_path)
    assert "=FILE (2) has the highest AUROC" in text and "=FILE (1). The interval of the AUROC does not" in text
    assert "winner's score is optimistic" in text and "secret" not in text
    shown = [f"{gain['f1'].value:+.3f} {gain['f1'].low:+.3f}", f"{runs[0].image_metrics['specificity'].high:.3f}"]
    assert all(number in text for number in shown)
    assert {file.stem for file in (tmp_path / "figures").iterdir()} == {"per_patient", "per_image", "differences"}


def test_a_comparison_gives_each_recipes_threshold(made_up, tmp_path):
    runs = [made_up(folds=[FoldSummary(0, None, {"threshold": cut}, [])]) for cut in (0.125, 0.375)]
    write_comparison(Comparison.of_recipes(runs), tmp_path)
    assert re.search(r"\(1\)\. We used.*of 0\.125.*\(2\)\. We used.*of 0\.375", text_of(tmp_path))


def test_the_card_is_plain_text_with_nothing_private(full, made_up):
    card = model_card(replace(full[0], recipe=load_recipe(PRIVATE)))
    assert str(full[0].metrics["auroc"]) in card and "Synthetic data" in card
    assert "secret" not in card and "<" not in card and r"\_low \$x^\$" in card
    long = as_description(model_card(made_up([f"class | {n}" * 8 for n in range(40)], 80)))
    assert len(long) <= LONGEST_DESCRIPTION and "## Limits" in long and r"class \| 0" in long
