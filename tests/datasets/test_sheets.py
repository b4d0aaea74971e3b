import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from colpo_core.errors import UserError

CLEAN = "path,patient,cin\na/1.jpg,007,CIN2\na/2.jpg,007,CIN2\nb/é 1.JPG,012,CIN1\nb/2.jpg,104,\n"
TABLE = [line.split(",") for line in CLEAN.splitlines()]
EXPECTED = {
    "a/1.jpg": ("007", {"cin": "CIN2"}),
    "a/2.jpg": ("007", {"cin": "CIN2"}),
    "b/2.jpg": ("104", {}),
    "b/é 1.JPG": ("012", {"cin": "CIN1"}),
}
VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title rows": "Patient\nColposcopy, 2024, all sites, final\n\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n,,\n \n"),
    "letter case": CLEAN.replace("path,patient,cin", "Path,PATIENT,Cin").replace("a/1.jpg", "A/1.JPG"),
    "other titles": CLEAN.replace("path,patient", "File name,Patient ID"),
    "stray spaces": CLEAN.replace(",", "\u00a0 , "),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in TABLE),
    "Windows paths": CLEAN.replace("a/", ".\\a\\").replace("b/", "D:\\Study\\b\\"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "spellings": CLEAN.replace("CIN2", "cin 2 ", 1),
    "protected zeros": CLEAN.replace("007", '="007"').replace("012", "'012"),
    "float identifiers": CLEAN.replace("104", "104.0"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "short last row": CLEAN.removesuffix(",\n"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "joined exports": CLEAN + CLEAN,
}


@pytest.fixture(autouse=True)
def photos(source):
    source.touch(*EXPECTED)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(source, variant):
    source.write("sheet.csv", VARIANTS[variant])
    assert source.rows("sheet.csv") == source.rows() == EXPECTED


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.permutations(TABLE[1:]), st.permutations(range(3)), st.sampled_from(",;\t|"), st.text(" ", max_size=2))
def test_the_order_of_rows_and_columns_does_not_matter(source, rows, columns, separator, pad):
    lines = [separator.join(pad + row[at] + pad for at in columns) for row in [TABLE[0], *rows]]
    source.write("sheet.csv", "\n".join(lines))
    assert source.rows("sheet.csv") == EXPECTED


def test_a_workbook_reads_as_it_is_shown(source):
    def edit(sheet):
        sheet.merge_cells("A1:C1")
        sheet.merge_cells("B4:B5")
        sheet["B4"].number_format = sheet["B6"].number_format = "000"
        sheet["XFD1048576"].number_format = "0.0"
        sheet.parent.create_sheet("Legend", 0).append(["patient"])

    rows = [[path, int(patient), cin or None] for path, patient, cin in TABLE[1:]]
    source.workbook("sheet.XLSX", [["Study"], [], TABLE[0], *rows], edit)
    assert source.rows("sheet.XLSX") == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "title", "values"),
    [
        ("cp1252", "résultat", ("lésion", "bénin")),
        ("cp1252", "befund", ("auffällig", "unauffällig")),
        ("cp1252", "diagnóstico", ("lesión", "pequeña")),
        ("cp1250", "wynik", ("prawidłowy", "zmiana złośliwa")),
        ("cp1251", "результат", ("норма", "поражение")),
    ],
)
def test_excel_on_windows_keeps_its_accents(source, encoding, title, values):
    source.write(
        "s.csv", f"path;patient;{title}\r\na/1.jpg;1;{values[0]}\r\na/2.jpg;2;{values[1]}\r\n".encode(encoding)
    )
    assert [labels for _, labels in source.rows("s.csv").values()] == [{title: value} for value in values]


@pytest.mark.parametrize("name", ["sheet.xls", "sheet.ods"])
def test_other_workbooks_read_like_a_clean_sheet(source, name):
    rows = [*TABLE[1:4], ["b/2.jpg", 104, None]]
    if name.endswith("ods"):
        pd.DataFrame(rows, columns=TABLE[0]).to_excel(source.root / name, index=False, startrow=2, engine="odf")
    else:
        sheet = (book := xlwt.Workbook()).add_sheet("Study")
        for row, values in enumerate([TABLE[0], *rows], 2):
            for column, value in enumerate(values[:2] if row == 4 else values):
                sheet.write(row, column, value)
        sheet.merge(3, 4, 2, 2)
        book.save(source.root / name)
    assert source.rows(name) == source.rows() == EXPECTED


def test_rows_merged_in_an_ods_file_are_not_taken_for_blanks(source):
    frame = pd.DataFrame(TABLE[1:], columns=TABLE[0]).set_index(["patient", "path"])
    frame.to_excel(source.root / "sheet.ods", engine="odf")
    with pytest.raises(UserError, match="merged across rows"):
        source.read("sheet.ods")


def test_a_redcap_export_gives_her_values_to_her_photos(source):
    source.write(
        "redcap.csv",
        "study_no,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,redcap_data_access_group,"
        "age,cin,file,biopsy\n"
        "1,enrolment,,,north,41,,,\n1,month_0,,,,,CIN2,,\n1,month_0,photos,1,,,,a/1.jpg,\n1,month_6,photos,1,,,,a/2.jpg,\n"
        "2,month_0,photos,1,,,,b/2.jpg,\n2,month_0,biopsies,1,,,,,CIN1\n2,month_0,biopsies,2,,,,,CIN3\n3,enrolment,,,,35,,,\n",
    )
    listing = source.read("redcap.csv")
    assert [(p.patient, p.visit, p.site, p.labels) for p in listing.photos] == [
        ("1", "month_0", "north", {"age": "41", "cin": "CIN2"}),
        ("1", "month_6", "north", {"age": "41"}),
        ("2", "month_0", None, {}),
    ]
    assert (listing.left_out, listing.rows_without_photo) == ({}, ["row 9: no path"])
    assert "disagree: biopsy (1)" in listing.notes[0]


def test_a_redcap_export_with_labels_for_titles_and_its_columns_moved(source):
    source.write("redcap.csv", "High,Repeat Instrument,Repeat Instance,Record ID,File\nyes,,,1,\n,Photos,1,1,a/1.jpg\n")
    assert source.rows("redcap.csv") == {"a/1.jpg": ("1", {"high": "yes"})}


def test_of_two_worksheets_the_user_names_one(source):
    source.workbook("sheet.xlsx", TABLE, lambda sheet: sheet.parent.create_sheet("Old").append(TABLE[0]))
    with pytest.raises(UserError, match="--worksheet"):
        source.read("sheet.xlsx")
    assert source.rows("sheet.xlsx", worksheet="sheet") == EXPECTED


def test_a_formula_with_no_saved_result_is_not_taken_for_a_blank(source):
    source.workbook("sheet.xlsx", [*TABLE[:2], ["a/2.jpg", "007", "=C2"]])
    with pytest.raises(UserError, match="row 3: a formula"):
        source.read("sheet.xlsx")


def test_parquet_values_become_text(source):
    columns = {"path": ["a/1.jpg", "a/2.jpg"], "patient": [7.0, 8.0], "swede": [3.0, float("nan")]}
    pq.write_table(pa.table(columns | {"visit": [datetime.datetime(2024, 3, 1)] * 2}), source.root / "s.parquet")
    assert source.rows("s.parquet") == {"a/1.jpg": ("7", {"swede": "3"}), "a/2.jpg": ("8", {})}
    assert source.read("s.parquet").photos[0].visit == "2024-03-01"


def test_all_problems_are_reported_at_once_with_their_rows(source):
    source.write(
        "sheet.csv",
        "Title\n\npath,patient,view,cin\na/1.jpg,007,acetic,CIN2\na/1.jpg,007,acetic,CIN3\na/2.jpg,,,\n"
        "b/2.jpg,1.23E+11,,\nb/3.jpg,9,Essig,\nb/4.jpg,9,,CIN1, focal\nb/5.jpg,9,CIN2\nb/6.jpg,unknown,,\n",
    )
    with pytest.raises(UserError) as caught:
        source.read("sheet.csv")
    for expected in (
        'row 5: the image "a/1.jpg" has two values for "cin": "CIN2" (row 4) and "CIN3"',
        "row 6: the patient is blank",
        "row 7: a spreadsheet has rounded",
        'row 8: "Essig" is not a view',
        'row 9: "focal" stands beyond',
        "row 10: it has 3 of 4 cells",
        "row 11: the patient is blank or unknown",
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.csv", b"path,patient\n" + bytes(range(256)), "zero bytes"),
        ("s.csv", "", "is empty"),
        ("s.csv", "path,patient\n", "no rows"),
        ("s.csv", CLEAN.replace("CIN1", '"CIN1'), "row 4: a quotation mark"),
        ("s.csv", CLEAN.replace("cin", "cin,CIN"), 'called "cin"'),
        ("s.csv", CLEAN.replace("patient", "who"), "--patient-column"),
        ("s.csv", CLEAN.replace("path", "where"), "--path-column"),
        ("s.csv", CLEAN.replace("path,patient,cin", "file,patient,image"), "Choose with --path-column"),
        ("s.csv", "path,patient,hpv\na/1.jpg,1,-\na/1.jpg,1,+\n", "two values"),
        ("s.csv", "path,patient,site\na/1.jpg,1,North\na/2.jpg,1,\n", "row 3: .* none here"),
        ("s.xlsx", CLEAN, "no XLSX file"),
        ("s.parquet", CLEAN, "not a whole Parquet"),
        ("s.xls", "", "Save it as XLSX"),
    ],
)
def test_what_cannot_be_read_says_why(source, name, content, message):
    source.write(name, content)
    with pytest.raises(UserError, match=message):
        source.read(name)


def test_options_map_columns_and_switch_them_off(source):
    source.write("s.csv", "Bild,Frau Nr,site,Stage,Final Result\na/1.jpg,7,anterior lip,After Lugol's,1.0\n")
    options = {
        "path_column": "bild",
        "patient_column": "Frau nr",
        "view_column": "STAGE",
        "site_column": "none",
    }
    (photo,) = source.read("s.csv", **options).photos
    assert (photo.patient, photo.view, photo.site) == ("7", "iodine", None)
    assert photo.labels == {"site": "anterior lip", "final_result": "1"}
    with pytest.raises(UserError, match='no column "woman"'):
        source.read("s.csv", **options | {"patient_column": "woman"})
