import pytest

from colpo_core.datasets.personal import is_personal
from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError

PERSONAL = (
    "Name; Surname; Patient's name; PatientName; First name; last_name; Name of patient; Husband name; Prénom; Nom; "
    "Nachname; Apellidos; Nombre del paciente; DOB; D.O.B.; Date of birth; Date of birth (dd/mm/yyyy); BirthDate; "
    "Date de naissance; Geburtsdatum; Fecha de nacimiento; Address; Home address line 2; Dirección; Postcode; "
    "ZIP code; Phone; Phone no.; Mobile number; Contact number; Tel; Téléphone; E-mail"
)
HARMLESS = (
    "file name; Site name; class_name; Age; births; Number of births; Birth control; Year of birth; Phone model; "
    "Nombre de grossesses; cell type; cell; HPV; Date; Visit no; number; patient; Histology"
)


@pytest.mark.parametrize(("titles", "personal"), [(PERSONAL, True), (HARMLESS, False)])
def test_personal_columns_are_known_by_their_titles(titles, personal):
    assert [title for title in titles.split("; ") if is_personal(column_name(title)) != personal] == []


def test_personal_columns_are_left_out_unless_named(source):
    source.touch("1.jpg")
    source.write("s.csv", "path,patient,Surname,Date of birth,high\n1.jpg,7,Test,1990-01-01,yes\n")
    assert source.rows() == {"1.jpg": ("7", {"high": "yes"})}
    assert source.read().personal_columns == ["surname", "date_of_birth"]
    assert source.rows(keep_columns=["Date of birth"])["1.jpg"][1] == {"date_of_birth": "1990-01-01", "high": "yes"}
    assert source.rows(patient_column="surname")["1.jpg"][0] == "Test"
    with pytest.raises(UserError, match='no column "dob"'):
        source.read(keep_columns=["dob"])
