"""Subgroups, readers, the flow and the other parts of a study report."""

import csv
import re
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import roc_auc_score

from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.files import Location
from colpo_core.report.card import model_card
from colpo_core.report.cautions import cautions
from colpo_core.report.flow import flow
from colpo_core.report.groups import hide_small
from colpo_core.report.kept import read_kept
from colpo_core.report.page import summary, write_report
from colpo_core.report.sections import participants, performance, referrals

PATIENTS = 120
HIGH = np.arange(PATIENTS) % 2 == 1
RANDOM = np.random.default_rng(0)
LABELS = {
    "age": np.where(np.arange(PATIENTS) < 6, None, 20 + np.arange(PATIENTS) // 3),
    "hiv": np.resize(["yes", "Yes ", "no", "no", "no", "no", "No", "unknown", None], PATIENTS),
    "via": np.where(RANDOM.random(PATIENTS) < 0.2 + 0.5 * HIGH, "Positive", "Negative"),
    "swede": (RANDOM.normal(3, 1.5, PATIENTS) + 3 * HIGH).round().clip(0, 10).astype(int),
    "histology": np.where(HIGH, np.resize(["CIN2", "CIN3", "CIN3", "CIN2", "cancer"], PATIENTS), "normal"),
    "biopsy": np.where(np.arange(PATIENTS) % 4, "done", "no"),
    "clinic_note": [f"free text {n}" for n in range(PATIENTS)],
    "colour": np.resize(["red", "green", "blue"], PATIENTS),
}


@pytest.fixture(scope="module")
def study(made_up):
    def make(labels=LABELS, anonymous=False, signal=1.0, **options):
        declared = {"grade": {"grade": "histology"}}
        return made_up(
            patients=PATIENTS, labels=labels, declared=declared, options=options, anonymous=anonymous, signal=signal
        )

    return make


def declining(findings, which):
    rows = findings.predictions.copy()
    rows.loc[which, ["predicted", "probabilities"]] = None
    rows.loc[which, "reason"] = np.resize(["too dark", "blurred", "blurred"], len(rows))[which]
    return replace(findings, predictions=with_mean_of_case(rows))


def read_table(folder, name):
    with (folder / f"tables/{name}.csv").open(encoding="utf-8-sig") as opened:
        return list(csv.reader(opened))


def test_subgroups_join_spellings_and_band_numbers(study):
    found = study(subgroups=["HIV", "age=30,50", "swede"]).subgroups
    assert found["hiv"].groups.names == ["no", "yes", "not recorded"]
    assert found["age"].groups.names == ["under 30", "30 to under 50", "50 or more", "not recorded"]
    assert found["age"].groups.counts[:, -1].tolist() == [24, 60, 30, 6] and found["age"].reference == 1
    assert [found["age"].groups.is_small(level) for level in range(4)] == [False, False, False, True]
    assert len(found["swede"].groups.names) == 3


def test_a_subgroups_scores_are_those_of_its_patients(study):
    findings = study(subgroups=["hiv"])
    found, cases = findings.subgroups["hiv"], findings.cases
    rates = [cases.predicted[HIGH & np.isin(LABELS["hiv"], names)].mean() for names in (["no", "No"], ["yes", "Yes "])]
    assert [one["sensitivity"].value for one in found.groups.metrics[:2]] == pytest.approx(rates)
    assert found.difference(1)["sensitivity"].value == pytest.approx(rates[1] - rates[0])


def test_a_model_that_only_reads_the_zone_is_shown_up(made_up):
    random, high = np.random.default_rng(0), np.arange(600) % 2 == 1
    zone = np.where(random.random(600) < 0.15 + 0.7 * high, 3, 1)
    findings = made_up(patients=600, labels={"zone": zone}, options={"subgroups": ["zone"]})
    stated = (zone / 4 + random.normal(0, 0.05, 600)).repeat(2)
    findings = replace(
        findings, predictions=findings.predictions.assign(case_probabilities=list(np.c_[1 - stated, stated]))
    )
    found = findings.subgroups["zone"].aurocs
    assert found["alone"].value == pytest.approx(roc_auc_score(high, zone), abs=0.005)
    assert found["within"].low < 0.5 < found["within"].high and found["within_less_overall"].high < -0.2
    assert "The model is not shown to beat zone alone." in dict(cautions(findings))


def test_readers_of_every_kind(study):
    findings = study(readers=["via", "swede", "swede>=5", "swede<5", "histology", "colour=red,Green"])
    found, swede = {name: one.metrics for name, one in findings.readers.items()}, LABELS["swede"]
    assert found["via"]["sensitivity"].value == pytest.approx((LABELS["via"] == "Positive")[HIGH].mean())
    assert found["swede"]["auroc"].value == pytest.approx(roc_auc_score(HIGH, swede))
    assert np.isnan(found["swede"]["sensitivity"].value)
    assert found["swede>=5"]["specificity"].value == pytest.approx((swede < 5)[~HIGH].mean())
    assert found["swede<5"]["auroc"].value == pytest.approx(1 - roc_auc_score(HIGH, swede))
    assert found["histology"]["auroc"].value == 1 and found["colour"]["sensitivity"].value == pytest.approx(2 / 3)
    assert summary(findings)[0].startswith("On 120 patients, via has a sensitivity of")


def test_a_reader_of_three_classes(made_up, tmp_path):
    findings = made_up(
        classes=("a", "b", "c"), labels={"eye": np.resize(["A", "b", "b"], 60)}, options={"readers": ["eye"]}
    )
    assert findings.readers["eye"].metrics["accuracy"].value == pytest.approx(2 / 3)
    write_report(findings, tmp_path)
    assert [row[0] for row in read_table(tmp_path, "reader_1")] == ["Who", "Model", "eye", "Model less eye"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgroups": ["hivv"]}, 'Did you mean "hiv"'),
        ({"subgroups": ["clinic_note"]}, "has 120 values"),
        ({"characteristics": ["clinic_note"]}, "has 120 values"),
        ({"subgroups": ["hiv=1,2"]}, "bands need numbers"),
        ({"subgroups": ["age=young"]}, "age=30,50"),
        ({"readers": ["colour"]}, "colour=VALUE,VALUE"),
        ({"readers": ["via>=2"]}, "compares numbers"),
        ({"readers": ["via=maybe"]}, '"Negative", "Positive"'),
        ({"unverified": "colour"}, "colour=VALUE,VALUE"),
        ({"prevalence": 2}, "For 2%, give 0.02"),
    ],
)
def test_a_wrong_option_says_what_to_do(study, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        study(**options)


@given(st.integers(0, 999), st.booleans(), st.dictionaries(st.sampled_from("abc"), st.integers(1, 9)))
@settings(max_examples=20)
def test_the_flow_adds_up(made_up, seed, holdout, left_out):
    findings = made_up(
        settings=["repeats=2"], left_out=left_out, left_out_cases={why: n // 2 for why, n in left_out.items()}
    )
    findings = declining(findings, np.random.default_rng(seed).random(240) < 0.4)
    rows = findings.predictions[findings.predictions.fold < (2 if holdout else 5)]
    rows = rows.assign(case_probabilities=rows.case_probabilities.where(rows.case_id != seed % 60, None))
    first, *steps = flow(replace(findings, predictions=rows))
    images, cases = first.images, first.cases
    assert (images, cases) == (120 + sum(left_out.values()), 60 + sum(n // 2 for n in left_out.values()))
    for step in steps:
        if step.excluded:
            images, cases = images - step.images, cases - step.cases
        else:
            assert (step.images, step.cases) == (images, cases), step.words
    assert cases == rows.query("repeat == 0").dropna(subset="case_probabilities").case_id.nunique()


def test_characteristics_count_the_missing_and_leave_out_free_text(study):
    rows = participants.characteristics(study()).rows
    assert [row[0] for row in rows if row[0]] == [
        "Patients",
        "age",
        "hiv",
        "via",
        "swede",
        "histology",
        "biopsy",
        "colour",
    ]
    low, middle, high = np.quantile(LABELS["age"][6:].astype(int), [0.25, 0.5, 0.75])
    assert rows[1][-1] == f"{middle:g} ({low:g} to {high:g})"
    assert rows[2] == ["", "not recorded", "3 (5%)", "3 (5%)", "6 (5%)"]


def test_thresholds_grades_and_other_counts(study):
    findings = study(prevalence=0.02, unverified="biopsy=no", signal=0.5)
    findings = declining(findings, findings.predictions.case_id.isin([0, 1, 2, 9]).to_numpy())
    cases, (own, *_) = findings.cases, referrals.thresholds(findings).rows
    sensitivity, specificity = (findings.metrics[name].value for name in ("sensitivity", "specificity"))
    assert own[5:] == pytest.approx(
        [20 * sensitivity + 980 * (1 - specificity), 980 * (1 - specificity), 20 * (1 - sensitivity)]
    )

    cancer, found = referrals.by_grade(findings).rows[-1], cases.predicted[LABELS["histology"][cases.cases] == "cancer"]
    assert [*cancer[:3], cancer[3].value, *cancer[4:]] == ["cancer", "lesion", 11, found.mean(), 11 - found.sum(), 1]
    assert {"Cancers are missed.", "Cancers got no answer."} <= set(dict(cautions(findings)))

    _, referred, verified = referrals.other_counts(findings).rows
    assert referred[1] == 120 and referred[3].value == pytest.approx((58 * sensitivity + 2) / 60)
    assert referred[4].value == pytest.approx(58 * specificity / 60)
    assert verified[1] == 87 and verified[4].value == pytest.approx(1 - cases.predicted[cases.cases % 4 == 2].mean())


def test_datasets_are_scored_apart_and_an_adaptation_beside_its_parent(made_up, tmp_path):
    findings, parent = made_up(), made_up(signal=0, seed=1)
    named = {
        name: rows.assign(dataset=np.where(rows.case_id < 20, "a", "b"))
        for name, rows in [("cohort", findings.cohort), ("predictions", findings.predictions)]
    }
    findings = replace(findings, **named, before=parent.predictions)
    assert findings.by_dataset["a"] == findings.cases[findings.cases.cases < 20].metrics(1) and not parent.by_dataset
    assert [row[:2] for row in performance.by_column(findings, "dataset").rows] == [["b", 40], ["a", 20]]
    _, before, after, change = performance.adaptation(findings).rows[0]
    assert (before, after) == (parent.metrics["auroc"], findings.metrics["auroc"]) and change.low > 0
    assert "Before and after" in model_card(findings) and "within 2 datasets" in model_card(findings)
    write_report(findings, tmp_path)
    kept = read_kept(Location.of(tmp_path)).adaptation
    assert performance.adaptation(parent, kept).rows == performance.adaptation(findings).rows


@given(arrays(int, st.tuples(st.integers(2, 5), st.integers(2, 3)), elements=st.integers(0, 12)))
def test_no_row_or_column_gives_a_small_count_away(counts):
    cells = pd.DataFrame(hide_small(counts))
    hidden = cells.map(lambda cell: isinstance(cell, str)).to_numpy()
    assert hidden[(counts > 0) & (counts < 5)].all() and (cells.to_numpy()[~hidden] == counts[~hidden]).all()
    for line, values in [*zip(hidden, counts, strict=True), *zip(hidden.T, counts.T, strict=True)]:
        assert line.sum() != 1 or np.count_nonzero(values) == 1


def test_an_anonymous_report_shows_no_small_cell_and_no_rare_value(study, tmp_path):
    rare = np.where(np.arange(PATIENTS) < 2, "secret island", np.where(np.arange(PATIENTS) < 8, "hill", "town"))
    labels = LABELS | {"home": rare, "nurse": np.where(np.arange(PATIENTS) < 4, "yes", None)}
    findings = study(labels, anonymous=True, subgroups=["home"], readers=["nurse", "swede"])
    findings = replace(
        declining(findings, (findings.predictions.case_id == 9).to_numpy()), left_out={'no class ("secret")': 3}
    )
    write_report(findings, tmp_path)
    word = docx.Document(tmp_path / "report.docx")
    cells = [cell.text for table in word.tables for row in table.rows for cell in row.cells[1:]]
    assert (
        "<5" in cells and not [cell for cell in cells if re.fullmatch(r"[1-4]( \(\d+%\))?", cell)][4:]
    )  # Swede scores
    assert read_table(tmp_path, "subgroup_1")[1][:5] == ["hill †", "<5", "<5", "hidden", "hidden"]
    texts = [file.read_text("utf-8") for file in tmp_path.rglob("*.*") if file.suffix != ".docx"]
    everything = " ".join([*texts, *cells, *(one.text for one in word.paragraphs), model_card(findings)])
    assert "secret" not in everything and not re.search(r"(?<![\w.,])[1-4] (patient|image)", everything)
    assert np.isnan(findings.subgroups["home"].groups.metrics[0]["auroc"].value) and not len(
        findings.readers["nurse"].model
    )


def test_labels_stay_text_in_the_tables_and_in_word(full):
    findings, folder = full
    names = findings.subgroups["zone"].groups.names
    assert "<script>" not in (folder / "report.html").read_text("utf-8") and len(names) == 4
    cells = [cell for file in (folder / "tables").iterdir() for row in read_table(folder, file.stem) for cell in row]
    assert '\'=HYPERLINK("x")' in cells and not [cell for cell in cells if cell.startswith(("=", "@"))]
    tables = docx.Document(folder / "report.docx").tables
    shown = {cell.text for table in tables for row in table.rows for cell in row.cells}
    assert {name.replace("\x01", " ") for name in [*names, *findings.target.classes]} <= {
        text.removesuffix(" †") for text in shown
    }
    assert len(tables) == len(list((folder / "tables").iterdir()))
    auroc = findings.metrics["auroc"]
    assert [float(cell) for cell in read_table(folder, "metrics")[1][1:4]] == [auroc.value, auroc.low, auroc.high]
