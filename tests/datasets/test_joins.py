import pytest

from colpo_core.errors import UserError


def test_unjoined_photos_and_rows_are_listed(source):
    source.touch("a/1.jpg", "a/2.jpg", "a/film.mp4", "a/._1.jpg", "a/Thumbs.db", "README.md")
    source.write("labels.csv", "path,patient\na/1.jpg,1\na/3.jpg,2\n")
    listing = source.read()
    assert [photo.path for photo in listing.photos] == ["a/1.jpg"]
    assert (listing.photos_without_row, listing.rows_without_photo) == (["a/2.jpg"], ["row 3: a/3.jpg"])
    assert listing.left_out.keys() == {"a/2.jpg", "a/3.jpg", "a/film.mp4"}
    assert source.read("labels.csv").left_out.keys() == {"a/3.jpg"}


def test_masks_are_annotations_and_not_images(source):
    source.touch("1.jpg", "2.jpg", "drawn/1.png", "drawn/3.png")
    source.write("s.csv", "path,patient,Lesion mask\n1.jpg,1,drawn\\1.png\n2.jpg,2,drawn/2.png\n3.jpg,3,drawn/3.png")
    listing = source.read()
    assert [(photo.path, photo.lesion_mask) for photo in listing.photos] == [
        ("1.jpg", "drawn/1.png"),
        ("2.jpg", None),
    ]
    assert listing.left_out.keys() == {"drawn/2.png", "3.jpg"}


def test_a_file_outside_the_root_has_an_absolute_path(source):
    source.touch("photos/1.jpg", "photos/2.jpg", "sheets/2.jpg")
    source.write("sheets/s.csv", f"path,patient\n../photos/1.jpg,1\n{source.root}/photos/2.jpg,2\n")
    assert list(source.rows("sheets/s.csv")) == [f"{source.root}/photos/1.jpg", f"{source.root}/photos/2.jpg"]
    assert list(source.rows("photos", labels="sheets/s.csv")) == ["1.jpg", "2.jpg"]


def test_a_bare_name_is_found_unless_it_is_ambiguous(source):
    source.touch("p1/1.jpg", "p2/1.jpg", "p2/IMG_7.jpg")
    source.write("s.csv", "file,patient\n1.jpg,P1\n1.jpg,P2\nimg_7,P2\n")
    assert {path: row[0] for path, row in source.rows().items()} == {
        "p1/1.jpg": "P1",
        "p2/1.jpg": "P2",
        "p2/IMG_7.jpg": "P2",
    }
    source.write("s.csv", "file,patient\n1.jpg,Q\n")
    with pytest.raises(UserError, match=r"row 2: .* may be any of"):
        source.read()


def test_of_two_sheets_the_user_names_one(source):
    source.touch("1.jpg")
    source.write("a.csv", "path,patient\n1.jpg,1\n")
    source.write("b.csv", "path,patient\n1.jpg,2\n")
    with pytest.raises(UserError, match="several sheets"):
        source.read()
    assert source.rows(labels="b.csv") == {"1.jpg": ("2", {})}


@pytest.mark.parametrize(
    "paths",
    [
        ("007/1.jpg", "007/2.jpg", "012/1.jpg"),
        ("2024/007/a/1.jpg", "2024/007/b/1.jpg", "2024/012/a/1.jpg"),
        ("007_1.jpg", "007_2.jpg", "012.jpg"),
    ],
)
@pytest.mark.parametrize("written", [("007", "012"), ("7", "12")])
def test_a_row_per_patient_joins_by_name(source, paths, written):
    source.touch(*paths)
    source.write("s.csv", "patient,site,cin\n{},North,CIN2\n{},South,CIN1\n".format(*written))
    assert list(source.rows(labels="s.csv").values()) == [
        ("007", {"cin": "CIN2"}),
        ("007", {"cin": "CIN2"}),
        ("012", {"cin": "CIN1"}),
    ]
    assert len(source.read(labels="s.csv").near_matches) == (0 if "007" in written else 2)


@pytest.mark.parametrize(
    "paths",
    [
        ("Case 1/1.jpg", "Case 1/2.jpg", "Case 2/1.jpg"),
        ("Case 1/1/a.jpg", "Case 2/2/a.jpg", "Case 3/1/a.jpg"),
        ("IMG_0001.jpg", "IMG_0002.jpg"),
        ("1/1/a.jpg", "1/2/a.jpg", "2/1/a.jpg"),
    ],
)
def test_numbered_photos_and_visits_are_not_taken_for_patients(source, paths):
    source.touch(*paths)
    source.write("s.csv", "patient,cin\n1,CIN1\n2,CIN2\n")
    with pytest.raises(UserError, match="--patient-pattern"):
        source.read(labels="s.csv")


def test_identifiers_that_nearly_match_are_shown_and_not_joined(source):
    source.touch("P-01/1.jpg", "P-02/1.jpg", "p-03/1.jpg")
    source.write("s.csv", "patient,cin\nP-01,CIN1\nP2,CIN2\nP-03,CIN2\n")
    listing = source.read(labels="s.csv")
    assert (listing.photos_without_row, listing.rows_without_photo) == (["P-02/1.jpg"], ["row 3: patient P2"])
    assert listing.near_matches == ['"P-02" in the paths and "P2" in the sheet are not joined']


def test_007_and_7_in_one_sheet_are_two_patients_and_are_shown(source):
    source.touch("1.jpg", "2.jpg")
    source.write("s.csv", "path,patient\n1.jpg,007\n2.jpg,7\n")
    assert source.read().near_matches == ['"007", "7" count as different patients']


@pytest.mark.parametrize(
    ("folders", "visits"),
    [(("Visit 1", "visit2"), ("1", "2")), (("20240301", "20250110"), ("2024-03-01", "2025/1/10"))],
)
def test_a_grade_may_differ_between_visits(source, folders, visits):
    source.touch(*(f"007/{folder}/1.jpg" for folder in folders))
    source.write("s.csv", "patient,visit,cin\n007,{},CIN1\n007,{},CIN3\n".format(*visits))
    photos = source.read(labels="s.csv").photos
    assert [(photo.visit, photo.labels["cin"]) for photo in photos] == [
        (folders[0], "CIN1"),
        (folders[1], "CIN3"),
    ]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("patient,cin\n007,CIN2\n007,CIN3\n", 'row 3: patient "007" has two values for "cin"'),
        ("patient,visit,cin\n007,1,CIN2\n007,2,CIN3\n", "row 3: .* another visit in row 2"),
        ("patient,site,cin\n007,A,CIN2\n007,B,CIN3\n", "row 3: .* another site in row 2"),
        ("patient,visit,cin\n007,1,CIN2\n", 'row 2: the visit "1" may be "007/fall" or "007/spring"'),
    ],
)
def test_a_photo_never_gets_a_label_that_may_be_another_rows(source, sheet, message):
    source.touch("007/spring/1.jpg", "007/fall/1.jpg")
    source.write("s.csv", sheet)
    with pytest.raises(UserError, match=message):
        source.read(labels="s.csv")


def test_a_result_replaces_pending_in_a_repeated_row(source):
    source.touch("007/1.jpg")
    source.write("s.csv", "patient,cin\n007,pending\n007,CIN2\n007,\n")
    assert source.rows(labels="s.csv") == {"007/1.jpg": ("007", {"cin": "CIN2"})}


def test_one_number_at_two_sites_gets_each_sites_row(source):
    source.touch("North/1/a.jpg", "South/1/a.jpg", "South/2/a.jpg", "North/2/a.jpg")
    source.write("s.csv", "site,patient,cin\nnorth,1,CIN1\nsouth,1,CIN3\nsouth,2,CIN2\n")
    listing = source.read(labels="s.csv")
    assert [(p.site, p.labels["cin"]) for p in listing.photos] == [
        ("North", "CIN1"),
        ("South", "CIN3"),
        ("South", "CIN2"),
    ]
    assert listing.photos_without_row == ["North/2/a.jpg"]
    assert "more than one site: 1 (1)" in listing.notes[0]


@pytest.mark.parametrize("pattern", ["*/Case {patient}/", "**/case {patient}", r"Case (\d+)", r"(?P<patient>\d+)/"])
def test_a_pattern_names_the_patient(source, pattern):
    source.touch("x/Case 10/a.jpg", "x/Case 2/a.jpg", "x/loose.jpg")
    source.write("s.csv", "patient,cin\n10,CIN1\n")
    listing = source.read(labels="s.csv", patient_pattern=pattern)
    assert [(photo.patient, photo.labels) for photo in listing.photos] == [("10", {"cin": "CIN1"}), ("2", {})]
    assert listing.left_out.keys() == {"x/loose.jpg"}


def test_a_pattern_can_name_more(source):
    source.touch("North/CIN1/007_v2_lugol.jpg")
    (photo,) = source.read(patient_pattern="{site}/{cin}/{patient}_{visit}_{view}").photos
    assert (photo.site, photo.patient, photo.visit, photo.view) == ("North", "007", "v2", "iodine")
    assert photo.labels == {"cin": "CIN1"}


@pytest.mark.parametrize(
    ("pattern", "message"), [("(", "not valid"), ("{site}/", "does not mark"), ("P(\\d)", "fits no path")]
)
def test_a_wrong_pattern_says_why(source, pattern, message):
    source.touch("a/1.jpg")
    with pytest.raises(UserError, match=message):
        source.read(patient_pattern=pattern)
