from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydicom import uid

import colpo_core
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.ingestion.rows import columns
from colpo_core.store.catalog import read_dataset, revise_dataset
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import open_workspace
from tests.photos import BORN, DICOM_KINDS, NAME, RED_FOR_GREEN, dicom, encode


def pixels(seed):
    return synthetic_photo(seed, lesion=True).pixels


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def catalog(workspace, *names):
    return columns(read_dataset(open_workspace(workspace), "clinic"), IMAGES, *names)


def test_a_dicom_export_needs_no_sheet_and_leaves_no_name(tmp_path):
    files = {
        "S1/IM000001": dicom(pixels(0), "jpeg", PatientID="007"),
        "S2/1.2.840.5": dicom(pixels(1), PatientID="007", StudyDate="20260701"),
        "S3/a.dcm": dicom(pixels(2), "rle", PatientID="12"),
        "S3/clip.dcm": dicom(pixels(2), PatientID="12", NumberOfFrames=2),
        "S3/cut.dcm": dicom(pixels(3), PatientID="12")[:5000],
        "DICOMDIR": dicom(pixels(0), PatientID="", SOPClassUID=uid.MediaStorageDirectoryStorage),
        "logo.png": encode(pixels(4), "PNG"),
        "S3/.IMG_7.HEIC.icloud": b"bplist00",
    }
    folder, workspace = write(tmp_path / "clinic", files), tmp_path / "workspace"
    result = colpo_core.ingest(folder, workspace=workspace)
    assert catalog(workspace, "patient", "visit") == [
        ("007", "2026-01-01"),
        ("007", "2026-07-01"),
        ("12", "2026-01-01"),
    ]
    reasons = {"DICOMDIR": "DICOMDIR", "S3/IMG_7.HEIC": "placeholder", "S3/clip.dcm": "clip", "S3/cut.dcm": "truncated"}
    reasons["logo.png"] = "no DICOM patient"
    assert result.rejections.keys() == reasons.keys()
    assert all(words in result.rejections[path] for path, words in reasons.items())

    (folder / "cases.csv").write_text("patient,visit,cin\n7,2026-01-01,CIN1\n7,2026-07-01,CIN3\n12,2026-01-01,CIN1\n")
    result = colpo_core.ingest(folder, labels=folder / "cases.csv", workspace=workspace)
    assert {value: count["images"] for value, count in result.classes["cin"].items()} == {"CIN1": 2, "CIN3": 1}
    for file in filter(lambda path: path.is_file(), workspace.rglob("*")):
        text = str(pq.read_table(file).to_pylist()) if file.suffix == ".parquet" else file.read_text()
        assert NAME[:9] not in text and BORN not in text


@pytest.mark.slow
def test_one_photo_gives_one_vector_in_every_format(tmp_path, small_recipe):
    photo = pixels(0)
    files = {f"{kind}.dcm": dicom(photo, kind) for kind in DICOM_KINDS}
    files |= {
        "0.png": encode(photo, "PNG"),
        "heic.jpg": encode(photo, "HEIF", quality=90),
        "jpeg.HEIC": encode(photo, quality=95),
    }
    colpo_core.ingest(write(tmp_path / "clinic", files), each_image_a_patient=True, workspace=tmp_path / "w")
    colpo_core.extract("clinic", recipe=small_recipe, workspace=tmp_path / "w")
    rows = colpo_core.sql(
        "SELECT list_cosine_similarity(a.gap, b.gap) AS c FROM features a JOIN features b USING (block)",
        workspace=tmp_path / "w",
    )
    assert len(rows) == 5 * len(files) ** 2 and min(rows["c"].to_pylist()) > 0.99


def test_vectors_from_before_profiles_were_applied_are_dropped_once(tmp_path, small_recipe):
    files = {"plain.jpg": encode(pixels(0)), "profile.jpg": encode(pixels(1), icc_profile=RED_FOR_GREEN)}
    folder, space = write(tmp_path / "clinic", files), {"workspace": tmp_path / "workspace"}

    def as_released(dataset):
        images = dataset[IMAGES]
        images = images.set_column(images.column_names.index("recoloured"), "recoloured", pa.nulls(2, pa.bool_()))
        return replace(dataset, tables={**dataset.tables, IMAGES.name: images})

    def extracted_after_ingest(name="clinic"):
        colpo_core.ingest(folder, name=name, each_image_a_patient=True, **space)
        return colpo_core.extract(name, recipe=small_recipe, **space).extracted

    assert extracted_after_ingest() == 2
    revise_dataset(open_workspace(space["workspace"]), "clinic", as_released)
    assert [extracted_after_ingest(name) for name in ("clinic", "clinic", "other")] == [1, 0, 0]
    assert catalog(space["workspace"], "path", "recoloured") == [("plain.jpg", False), ("profile.jpg", True)]
