from collections import Counter
from pathlib import Path

import pytest

from colpo_core.datasets.rows import Options
from colpo_core.datasets.source import read_source
from colpo_core.errors import UserError
from colpo_core.files import Location

ANNOCERV = Path(__file__).parents[3] / "shared/data/annocerv"


@pytest.fixture
def annocerv(source):
    names = [
        "1/C1Aceto (1).jpg",
        "1/C1Aceto (1).png",
        "1/C1Iod (1).jpg",
        "2/C2Green (1).JPG",
        "3/C3Aceto (1).jpg",
    ]
    source.touch("README.md", "figure.png", *(f"dataset/Case {name}" for name in names))
    source.write("dataset/swede_scores.csv", "\ufeff4\r\n5.0\r\n7\r\n")
    return source


@pytest.mark.parametrize(("folder", "prefix"), [("", "dataset/"), ("dataset", "")])
def test_annocerv(annocerv, folder, prefix):
    listing = annocerv.read(folder)
    assert [(p.patient, p.view, *p.labels.values()) for p in listing.photos] == [
        ("1", "acetic", "4", "0-4", "no"),
        ("1", "iodine", "4", "0-4", "no"),
        ("2", "green", "5", "5-6", "yes"),
        ("3", "acetic", "7", "7-10", "yes"),
    ]
    assert [p.lesion_mask for p in listing.photos] == [f"{prefix}Case 1/C1Aceto (1).png", None, None, None]
    assert listing.targets["swede5plus"]["grade"] == listing.targets["swede_class"]["grade"] == "swede"
    assert listing.masks_are_outlines and not listing.left_out


@pytest.mark.parametrize("scores", ["score\n4\n5\n7\n", "\n4\n5\n7\n", "4\n55\n7\n"])
def test_annocerv_scores_are_never_shifted(annocerv, scores):
    annocerv.write("dataset/swede_scores.csv", scores)
    with pytest.raises(UserError, match=r"swede_scores\.csv, row [12]"):
        annocerv.read()


def test_a_sheet_adds_labels_to_a_known_layout(annocerv):
    annocerv.write("cases.csv", "patient,hpv\n2,yes\n")
    photos = annocerv.read(labels="cases.csv").photos
    assert [(p.labels["swede"], p.labels.get("hpv")) for p in photos[1:3]] == [("4", None), ("5", "yes")]


@pytest.mark.skipif(not ANNOCERV.is_dir(), reason="AnnoCerv is not here")
def test_the_real_annocerv():
    photos = read_source(Location.of(ANNOCERV), Options()).photos
    classes = {photo.patient: photo.labels["swede_class"] for photo in photos}
    assert (len(photos), Counter(classes.values())) == (297, {"0-4": 63, "5-6": 21, "7-10": 16})


def test_the_iarc_colposcopy_bank(source):
    types = {
        "After acetic acid ": "acetic",
        "After acetic acid with green filter": "green",
        "After acetic acid with higher magnification": "acetic",
        "After Lugol\u2019s iodine": "iodine",
        "After normal saline": "saline",
        "After normal saline with green filter ": "green",
        "Speculum examination": "other",
        "Visualization of the SCJ": "other",
        "Vulva after acetic acid": "other",
    }
    listed = [[1, f"A{n}.jpg", n, text] for n, text in enumerate(types)]
    listed += [[case, "B.jpg", 1, "After acetic acid"] for case in range(2, 8)]
    source.touch(*(f"{'case' if case == 2 else 'Case'} {case:03}/{file}" for case, file, *_ in listed[:-1]))
    source.touch("Case 001/unlisted.jpg")
    source.workbook("Cases - Images.xlsx", [["Case Number", "File", "Sort", "Type"], *listed])
    header = ["Case Number", "HPV", "Size", "Size", "Transformation zone", "SwedeFinal"]
    cases = [
        [None, "Findings", None, "Swede score"],
        [*header, "\nProvisional diagnosis", "Histopathology"],
        [1, "Negative", 1, 2, "Type 1", 0, "Type 1 transformation zone; normal with ectropion", "Not done"],
        [2, "Positive ", 1, 2, "Type 2", "8", "Type 2; HSIL", "HSIL-CIN3; LSIL-CIN1 in the anterior lip"],
        [3, "Unknown", 1, 2, None, 99, "Suspicion of invasive cancer", "HSIL-CIN3 with squamous cell cancer"],
        [4, None, 1, 2, None, "99", "Low-grade lesion", "LSIL-HPV changes"],
        [5, None, 1, 2, None, None, "Inadequate", "Adenocarcinoma in situ"],
        [6, None, 1, 2, None, None, None, "LSIL-CIN1"],
    ]
    for name in ("Cases Meta data.xlsx", "Cases Meta data (1).xlsx"):
        source.workbook(name, cases, lambda sheet: (sheet.merge_cells("B1:C1"), sheet.merge_cells("D1:F1")))
    listing = source.read()
    assert [photo.view for photo in listing.photos if photo.patient == "1"] == list(types.values())
    labels = {photo.patient: photo.labels for photo in listing.photos}
    targets = ["hpv", "tz_type", "swede", "abnormal", "histology", "cin2plus", "cin", "no_biopsy"]
    assert [[found.get(target) for target in targets] for _, found in sorted(labels.items())] == [
        ["Negative", "Type 1", "0", "no", "normal", "no", None, "yes"],
        ["Positive", "Type 2", "8", "yes", "CIN3", "yes", "CIN3", "no"],
        ["Unknown", None, None, "yes", "cancer", "yes", None, "no"],
        [None, None, None, "yes", "CIN1", "no", None, "no"],
        [None, None, None, None, "cancer", "yes", None, "no"],
        [None, None, None, None, "CIN1", "no", "CIN1", "no"],
    ]
    assert {name: value for name, value in labels["6"].items() if name not in targets} == {
        "findings_size": "1",
        "swede_score_size": "2",
        "histopathology": "LSIL-CIN1",
    }
    assert listing.targets["cin2plus"].items() >= {"grade": "histology", "unverified": "no_biopsy"}.items()
    assert listing.left_out.keys() == {"Case 001/unlisted.jpg", "Case 007/B.jpg"}
    assert (listing.layout, listing.targets["hpv"]["positive"]) == ("iarc-colposcopy", "Positive")


def test_the_iarc_via_bank(source):
    source.touch("Case 001/A0.jpg", "Case 001/A1.jpg", "Case 002/B1.jpg", "~$Cases - Images.xlsx")
    before, after = "Before application of acetic acid", "After application of acetic acid"
    listed = [[1, "A0.jpg", before], [1, "A1.jpg", after], [2, "B1.jpg", after]]
    source.workbook("Cases - Images.xlsx", [["CaseNumber", "File", "Type"], *listed])
    with pytest.raises(UserError, match="sheet of cases"):
        source.read()
    cases = [
        [1, "Negative", "Not done"],
        [2, "Positive", "Anterior lip: LSIL-CIN1; posterior lip: HSIL-CIN 2"],
    ]
    source.workbook("any name.xlsx", [["CaseNumber", "VIA", "Histology findings"], *cases])
    listing = source.read()
    assert [(photo.view, *map(photo.labels.get, ("via", "cin2plus", "cin"))) for photo in listing.photos] == [
        ("saline", "Negative", "no", None),
        ("acetic", "Negative", "no", None),
        ("acetic", "Positive", "yes", "CIN2"),
    ]
    assert (listing.layout, set(listing.targets)) == ("iarc-via", {"via", "histology", "cin", "cin2plus", "no_biopsy"})
    source.workbook("corrected.xlsx", [["CaseNumber", "VIA", "Histology findings"], cases[0]])
    with pytest.raises(UserError, match="Keep exactly one"):
        source.read()


def test_photos_that_are_only_classified_need_no_patients(source):
    source.touch("a/1_iodine.jpg", "b/2_acetic.jpg")
    photos = source.read(patient_pattern="**/*_{view}", needs_patients=False).photos
    assert [(photo.patient, photo.view, photo.labels) for photo in photos] == [
        (None, "iodine", {}),
        (None, "acetic", {}),
    ]
    source.write("views.csv", "path,view\na/1_iodine.jpg,green\n")
    assert [photo.view for photo in source.read("views.csv", needs_patients=False).photos] == ["green"]


@pytest.mark.parametrize("folder", ["", "colposcopic"])
def test_malhari(source, folder):
    source.touch("colposcopic/CIN1/P (3)/1.jpg", "colposcopic/CIN2/P (3)/1.jpg", "pap/CIN1/P (3)/1.jpg")
    assert list(source.rows(folder).values()) == [
        ("CIN1/P (3)", {"cin": "CIN1"}),
        ("CIN2/P (3)", {"cin": "CIN2"}),
    ]
    assert {patient for patient, _ in source.rows(folder, shared_ids=True).values()} == {"P (3)"}


def test_a_folder_that_only_resembles_malhari_keeps_every_class(source):
    source.touch("colposcopic/CIN1/p1/1.jpg", "colposcopic/Normal/p2/1.jpg")
    assert list(source.rows().values()) == [("p1", {"label": "CIN1"}), ("p2", {"label": "Normal"})]


def test_class_folders_with_patient_folders(source):
    source.touch("train/normal/p1/a.jpg", "test/normal/p1/b.jpg", "train/lesion/p2/a.jpg", "train/lesion/x.jpg")
    source.touch("train/lesion/p2/a_mask.png")
    assert source.rows() == {
        "test/normal/p1/b.jpg": ("p1", {"label": "normal"}),
        "train/lesion/p2/a.jpg": ("p2", {"label": "lesion"}),
        "train/normal/p1/a.jpg": ("p1", {"label": "normal"}),
    }
    assert source.read().left_out.keys() == {"train/lesion/x.jpg"}


def test_class_folders_need_to_be_told_of_their_patients(source):
    source.touch("train/Type_1/10_a.jpg", "train/Type_2/11_a.jpg", "test/12_a.jpg")
    assert source.rows(each_image_a_patient=True) == {
        "test/12_a.jpg": ("test/12_a.jpg", {}),
        "train/Type_1/10_a.jpg": ("train/Type_1/10_a.jpg", {"label": "Type_1"}),
        "train/Type_2/11_a.jpg": ("train/Type_2/11_a.jpg", {"label": "Type_2"}),
    }
    assert source.rows(patient_pattern="**/{patient}_a")["train/Type_2/11_a.jpg"] == (
        "11",
        {"label": "Type_2"},
    )


@pytest.mark.parametrize(
    "paths",
    [
        ("1.jpg", "2.jpg"),
        ("Type_1/10.jpg", "Type_2/11.jpg"),
        ("train/Type_1/10.jpg", "test/Type_2/11.jpg"),
        ("old/Type_1/10.jpg", "new/Type_2/11.jpg"),
        ("007/1.jpg", "008/1.jpg"),
        ("P1/a1/1.jpg", "P2/a2/1.jpg"),
        ("smith/visit1/1.jpg", "jones/2024-03-01/1.jpg"),
        ("acetic/007/1.jpg", "iodine/007/1.jpg"),
        ("2023/007/1.jpg", "2024/007/1.jpg"),
        ("normal/images/1.jpg", "lesion/images/1.jpg"),
    ],
)
def test_patients_are_never_guessed(source, paths):
    source.touch(*paths)
    with pytest.raises(UserError, match=r"(?s)--patient-column.*--patient-pattern.*--each-image-a-patient"):
        source.read()
