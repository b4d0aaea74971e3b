"""A small study whose every answer is known, made without a network or Ray."""

import csv

import numpy as np
import pyarrow as pa
from PIL import Image, ImageFilter

import colpo_core
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.descriptors import Pooled
from colpo_core.store.features import keys_of, parts_of
from colpo_core.store.runs import RunRecord, write_run
from colpo_core.store.tables import COHORTS, PREDICTIONS
from tests.store.generated import WIDTHS, writer

MARKUP = "<img src=x onerror=alert(1)>"
TARGET = {"name": "finding", "classes": ["normal", "lesion"], "positive": "lesion"}
# Her finding, the held-out probability of a lesion, and the threshold of her fold. The order is that of the page.
PATIENTS = {
    "P1": ("lesion", 0.02, 0.2),  # missed, by 2.5 in log-odds
    "P2": ("normal", 0.9, 0.6),  # a false alarm, by 1.8
    "P3": ("normal", 0.5, 0.2),  # a false alarm, by 1.4
    "P4": ("lesion", 0.55, 0.6),  # missed, by 0.2, though lesion is the likelier class
    "P5": ("lesion", None, 0.2),  # declined
    "P6": ("lesion", 0.3, 0.2),
    "P7": ("normal", 0.05, 0.2),
    "P8": ("normal", 0.01, 0.6),
}
LARGE = (2400, 1800)


def write_photos(folder):
    """Each has an iodine and an acetic photo, in a folder that names her class.

    P1's acetic photo is large, stored on its side, and has her name in its EXIF. P5's is blurred. P7's is a smaller
    copy of P3's. Their `hpv` differs, as does that of P8's photos. P8 has a truncated file.
    """
    rows = [["path", "patient", "site", "view", "finding", "hpv", "remark", "lesion_mask"]]
    for number, (patient, (finding, *_)) in enumerate(PATIENTS.items(), start=1):
        (folder / finding / patient).mkdir(parents=True)
        for view, seed in [("iodine", 100 + number), ("acetic", 3 if patient == "P7" else number)]:
            made, path = synthetic_photo(seed, finding == "lesion"), f"{finding}/{patient}/{view}.jpg"
            photo, exif, mask = Image.fromarray(made.pixels), Image.Exif(), ""
            if (patient, view) == ("P1", "acetic"):
                photo, mask = photo.resize(LARGE).transpose(Image.Transpose.ROTATE_90), "mask.png"
                exif.update({0x0112: 6, 0x010E: "HER NAME"})
                Image.fromarray(made.lesion_mask).resize(LARGE).save(folder / mask)
            if (patient, view) == ("P5", "acetic"):
                photo = photo.filter(ImageFilter.GaussianBlur(8))
            (photo.resize((280, 210)) if seed == 3 and patient == "P7" else photo).save(folder / path, exif=exif)
            hpv = "positive" if number in (1, 3, 5) or (patient, view) == ("P8", "iodine") else "negative"
            site = "North" if number <= 3 else "South"
            rows.append([path, patient, site, view, finding, hpv, MARKUP * (patient == "P1"), mask])
    (folder / "normal/P8/cut.jpg").write_bytes((folder / "normal/P8/acetic.jpg").read_bytes()[:900])
    rows.append(["normal/P8/cut.jpg", "P8", "South", "acetic", "normal", "negative", "", ""])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


def acetic_photos(workspace):
    return colpo_core.sql("FROM images WHERE view = 'acetic' ORDER BY patient", workspace=workspace).to_pylist()


def add_scores(workspace, run_id="scores", by_case=True):
    """A run that has no model. Without `by_case`, it is stored as format 1 stored it."""
    rows = []
    for number, photo in enumerate(acetic_photos(workspace)):
        finding, chance, threshold = PATIENTS[photo["patient"]]
        row = photo | {"repeat": 0, "fold": int(threshold > 0.5), "case_id": number, "label": finding}
        row |= {"fold_group": 2 if photo["patient"] == "P7" else number, "threshold": threshold}
        if chance is None:
            rows.append(row | {"reason": "the photo is too blurred"})
            continue
        chances = [("normal", 1 - chance), ("lesion", chance)]
        row |= {"predicted": "lesion" if chance >= threshold else "normal", "probabilities": chances}
        rows.append(row | {"case_probabilities": chances if by_case else None})
    record = RunRecord("clinic", "", TARGET, {}, [], {}, "", trained=False)
    write_run(workspace, run_id, record, {table: table.of(rows) for table in (COHORTS, PREDICTIONS)})


def add_features(workspace):
    """The acetic photos lie on a circle, at these angles. P3 and P7, who share a photo, are nearly at one point."""
    angles = np.radians([0, 150, 60, 20, 240, 290, 62, 190])
    pooled = [np.cos(angles[:, None] + np.pi / 2 * np.arange(width)).astype(np.float32) for width in WIDTHS]
    keys = keys_of([photo["image_id"] for photo in acetic_photos(workspace)])
    keys = keys.append_column("has_cervix", pa.nulls(len(keys), pa.bool_()))
    blocks = [Pooled(block, block, None) for block in pooled]
    writer(workspace).commit(parts_of(keys, blocks, np.zeros((len(keys), 4), np.float32)), "job")
