"""Which loose files form a case."""

import numpy as np

from colpo_core.cohorts.files import described_files
from colpo_core.datasets.rows import Options
from colpo_core.imaging.synthetic import write_synthetic
from tests.photos import dicom


def cases(images):
    return [file.case for file in described_files(images, Options())]


def test_namesakes_in_two_sheets_are_two_cases(tmp_path):
    sheets = [write_synthetic(tmp_path / name, 2, images_each=1) for name in ("north", "south")]
    assert cases(sheets[0]) == ["P0001", "P0002"]
    assert len(set(cases(sheets))) == 4


def test_a_missing_file_stays_with_its_patient(tmp_path):
    sheet = write_synthetic(tmp_path, 2)
    for name in ("P0001_2", "P0002_1", "P0002_2"):
        (tmp_path / f"images/{name}.jpg").unlink()
    assert sorted(cases(sheet)) == ["P0001", "P0001", "P0002", "P0002"]


def test_the_dicom_files_of_one_folder_are_grouped_by_their_headers(tmp_path):
    for name, patient in {"a.dcm": "4", "b.dcm": "5", "IM000001": "5"}.items():
        (tmp_path / name).write_bytes(dicom(np.zeros((64, 64, 3), np.uint8), PatientID=patient))
    found = {file.location.name: file.case for file in described_files(tmp_path, Options())}
    assert found["a.dcm"] != found["b.dcm"] == found["IM000001"]
