"""`colpo report`, `score` and `compare --run`, from the command line."""

import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.files import Location
from colpo_core.validation.external_sheet import read_predictions

PATIENTS = [f"P{n:04}" for n in range(1, 19)]
LESION = np.arange(18) % 2 == 1
CHANCES = (np.random.default_rng(0).random(18) * 0.7 + 0.3 * LESION).round(3)


def files_of(report):
    return {file.relative_to(Path(report).parent).as_posix() for file in Path(report).parent.rglob("*.*")}


def test_a_rewritten_report_keeps_its_gallery_and_can_still_be_cleaned(trained, copied, sheet, colpo):
    run, where = trained[1], ["--workspace", copied]
    labels = pd.read_csv(sheet).assign(hiv=np.resize(["yes"] * 4 + ["no"] * 8, 36))
    labels.assign(nurse=labels.finding).to_csv(wider := sheet.with_name("wider.csv"), index=False)
    colpo("ingest", wider, "--name", "clinic", *where)
    wider.unlink()
    entries = re.findall(r"<figure data-image-id.*?</figure>", Path(run.report).read_text("utf-8"), re.DOTALL)

    found = colpo("report", run.run_id, "--subgroup", "hiv", "--reader", "nurse", *where)
    assert found["metrics"] == {name: vars(one) for name, one in run.metrics.items()}
    assert set(found["subgroups"]["hiv"]) == {"yes", "no"} and found["readers"]["nurse"]["sensitivity"]["value"] == 1
    assert {"figures/pca.svg", "figures/subgroups.svg", "tables/reader_1.csv", "report.docx"} <= files_of(
        found["report"]
    )

    shared = colpo("report", run.run_id, "--anonymous", "--subgroup", "hiv", *where)
    assert shared["subgroups"]["hiv"]["yes"]["auroc"]["value"] is None
    assert not re.search("image/jpeg|P00", Path(shared["report"]).read_text("utf-8"))
    assert not [name for name in files_of(shared["report"]) if name.endswith((".jpg", ".npy"))]

    page = Path(colpo("report", run.run_id, *where)["report"])
    assert entries and all(page.read_text("utf-8").count(entry) == 1 for entry in entries)
    assert "figures/subgroups.svg" not in files_of(page)
    patient = re.search(r"Patient (P\d+)", entries[0])[1]
    colpo("delete", "clinic", "--patient", patient, "--yes", *where)
    assert not [file for file in page.parent.rglob("*.*") if patient.encode() in file.read_bytes()]
    assert colpo("report", run.run_id, *where)["summary"][0].startswith("On 17 patients")


def test_a_run_of_the_release_gets_a_study_report(tmp_path, colpo):
    with tarfile.open(Path(__file__).parents[1] / "data/workspace-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run_id = json.loads((tmp_path / "expected.json").read_text())["runs"][0]
    page = tmp_path / f"workspace/runs/{run_id}/report.html"
    gallery = '<h2>Explanations</h2>\n<div class="gallery"><figure data-image-id="1">kept</figure></div>\n'
    page.write_text(page.read_text("utf-8").replace("<h2>Methods", f"{gallery}<h2>Methods"), "utf-8")
    found = colpo("report", run_id, "--workspace", tmp_path / "workspace")
    query = "SELECT any_value(label) = 'lesion' AS y, avg(probabilities['lesion']) AS p FROM predictions "
    query += f"WHERE run_id = '{run_id}' GROUP BY case_id"
    rows = pd.DataFrame(colpo("sql", query, "--workspace", tmp_path / "workspace"))
    assert found["metrics"]["accuracy"]["value"] == pytest.approx(((rows.p > 0.5) == rows.y).mean())
    assert page.read_text("utf-8").count(gallery) == 1 and "Checklist" in page.read_text("utf-8")


def test_predictions_from_elsewhere_are_scored_and_compared(trained, copied, tmp_path, colpo):
    where, run_id = ["--workspace", copied], trained[1].run_id
    answers = pd.DataFrame({"Patient ID": PATIENTS, "Probability": [np.nan, *CHANCES[1:]]})[:-1]
    answers.to_csv(file := tmp_path / "vendor.csv", index=False, sep=";", decimal=",")
    found = colpo("score", file, "clinic", "--target", "finding", "--threshold", 0.4, "--model-name", "vendor", *where)
    truth, chances = LESION[1:-1], CHANCES[1:-1]
    assert found["metrics"]["auroc"]["value"] == pytest.approx(roc_auc_score(truth, chances))
    assert found["metrics"]["specificity"]["value"] == pytest.approx((chances < 0.4)[~truth].mean())
    assert found["left_out"] == {"no prediction in the sheet": 2}
    page = Path(found["report"]).read_text("utf-8")
    assert "cannot vouch" in page and "ridge" not in page and "had not seen" not in page
    assert colpo("report", found["run_id"], *where) == found

    compared = colpo("compare", "--run", run_id, "--run", found["run_id"], *where)
    assert compared["patients"] == 16 and compared["metrics"][found["run_id"]] == found["metrics"]
    gain = found["metrics"]["auroc"]["value"] - compared["metrics"][run_id]["auroc"]["value"]
    assert compared["differences"][found["run_id"]]["auroc"]["value"] == pytest.approx(gain)
    reasons = {one["patient"]: one["reason"].partition(" vendor")[0] for one in compared["left_out"]}
    assert reasons == {"P0001": "declined by", "P0018": "not among the patients of"}

    turned = colpo("score", file, "clinic", "--target", "finding", "--positive", "normal", *where)
    assert "different questions" in colpo("compare", "--run", run_id, "--run", turned["run_id"], *where, fails=True)
    assert "at least twice" in colpo("compare", "--run", run_id, *where, fails=True)
    assert "either stored runs" in colpo("compare", "clinic", "--run", run_id, "--run", run_id, *where, fails=True)


IMAGES = pd.DataFrame(
    {
        "path": ["north/007/a.jpg", "north/007/b.jpg", "north/12/a.jpg", "south/12/c.jpg"],
        "patient": ["007", "007", "12", "12"],
        "site": ["north", "north", "north", "south"],
        "visit": None,
        "case_id": [0, 0, 1, 2],
    }
)
REJECTED = pd.DataFrame({"path": ["north/9/cut.jpg"], "patient": ["9"], "site": ["north"]})


def read(tmp_path, text, classes=("no", "yes")):
    (tmp_path / "answers.csv").write_text(text, encoding="utf-8")
    target = Target("t", classes, "yes" if len(classes) == 2 else None)
    found = read_predictions(Location.of(tmp_path / "answers.csv"), IMAGES, REJECTED, target).probabilities
    return [None if (one := found.get(path)) is None else round(one[-1], 2) for path in IMAGES.path]


@pytest.mark.parametrize(
    "text",
    [
        "patient,site,probability\n7,,0.25\n12.0,South,1\n9,north,0.5\n12,north,NA",
        "patient,site,no,yes\n007,north,75%,25%\n12,south,0,1",
        "file,p_yes\n/data/north/007/a.jpg,0.25\nb.jpg,0.25\nsouth\\12\\C.JPG,1\nnorth/9/cut.jpg,0.1",
        "path,patient,no\na.jpg,7,0.75\n./north/007/b.jpg,7,7.5e-1\nc.jpg,12,0",
    ],
)
def test_sheets_as_people_write_them(tmp_path, text):
    assert read(tmp_path, text) == [0.25, 0.25, None, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,probability\n007,1.2", 'row 2: "1.2" is not a probability'),
        ("patient,probability\n007,-0.1", 'row 2: "-0.1" is not a probability'),
        ("patient,probability\n007,high", 'row 2: "high" is not a probability'),
        ("patient,probability\n007,0.1\n8,0.2", 'row 3: the dataset has no patient "8"'),
        ("patient,probability\n007,0.1\n7,0.2", 'row 3: "7" already has an answer, in row 2'),
        ("patient,probability\n12,0.1", 'row 2: "12" fits several'),
        ("patient,site,probability\n12,east,0.1", 'has no site "east"'),
        ("path,probability\na.jpg,0.1", 'row 2: "a.jpg" fits'),
        ("path,patient,probability\nc.jpg,007,0.1", 'not a photo of patient "007"'),
        ("path,probability,fold\nnorth/007/a.jpg,0.1,1\nb.jpg,0.1,2", "row 3: the fold"),
        ("patient,no,yes\n007,0.5,0.7", "row 2: the probabilities add up to 1.2"),
        ("patient,score\n007,0.5", 'It needs "probability", for that of "yes"'),
        ("who,probability\n007,0.5", 'It needs "patient" or "path"'),
    ],
)
def test_a_wrong_row_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(tmp_path, text)


def test_three_classes_need_a_column_each(tmp_path):
    classes = ("CIN1", "CIN2", "CIN3")
    assert read(tmp_path, "patient,cin3,CIN1,prob_cin2\n7,0.5,0.2,0.3", classes)[:2] == [0.5, 0.5]
    with pytest.raises(UserError, match="a column for each"):
        read(tmp_path, "patient,probability\n7,0.5", classes)
