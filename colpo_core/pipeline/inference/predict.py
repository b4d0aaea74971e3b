"""Classifying image files with a registered model, in this process."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from colpo_core.cohorts.files import ImageFile, Images, described_files, read_image
from colpo_core.datasets.rows import Options
from colpo_core.datasets.words import column_name, few
from colpo_core.errors import UserError
from colpo_core.models.cases import Cases
from colpo_core.models.classifier import Classifier, Photo
from colpo_core.models.clinical import Values
from colpo_core.progress import progress, say
from colpo_core.registry.loading import open_model
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Prediction:
    path: str  # of the photo; with `fuse`, the case's name or folder
    label: str | None
    probabilities: dict[str, float] | None
    reason: str | None  # why there is no label
    view: str | None
    case_label: str | None
    case_probabilities: dict[str, float] | None
    case_reason: str | None
    threshold: float | None
    case: str | None


def predict(
    model: str,
    images: Images,
    *,
    fuse: bool = False,
    clinical: Values | None = None,
    labels: str | os.PathLike[str] | None = None,
    patient_pattern: str | None = None,
    workspace: WorkspaceLike = None,
    **columns: str | None,
) -> list[Prediction]:
    """Classify files, the images in folders, or those of a sheet. A declined image gets a `reason` for a label.

    A sheet in `labels` or a `patient_pattern` gives cases and views as at ingest, and `columns` are ingest's
    `worksheet` and `..._column` options. With `fuse` each case gets one answer, and a folder is the case of photos that
    have no other. `clinical` has one patient's values, for a model that was trained with clinical columns.
    """
    options = Options(labels=None if labels is None else os.fspath(labels), patient_pattern=patient_pattern, **columns)  # type: ignore[arg-type]
    files = described_files(images, options)
    owners = [file.case or file.path.rpartition("/")[0] or "." for file in files]
    if clinical and len(set(owners)) > 1:
        raise UserError(
            f"The clinical values are one patient's, but the images are of several folders or cases: "
            f"{few(sorted(set(owners)), 3)}. Give one at a time, or put the values in a sheet."
        )
    names = [owner if fuse else file.case for file, owner in zip(files, owners, strict=True)]
    with open_model(open_workspace(workspace), model) as loaded:
        classifier = loaded.classifier
        values = _clinical_values(classifier, files, clinical or {})
        answers = classifier.predict(
            _contents(files), Cases.asked(len(files), names, (file.view for file in files), values)
        )
    if classifier.threshold is not None:
        say(f"The label is {classifier.target.positive} from a probability of {classifier.threshold:.3f}.")
    rows = [
        Prediction(file.path, **vars(one), case=name) for file, one, name in zip(files, answers, names, strict=True)
    ]
    return _by_case(rows) if fuse else rows


def _contents(files: Sequence[ImageFile]) -> Iterator[Photo]:
    with progress(len(files), "Predicting") as bar:
        for file in files:
            yield UserError(file.fault) if file.fault else partial(read_image, file.location)
            bar.update()


def _by_case(rows: Sequence[Prediction]) -> list[Prediction]:
    cases = {}
    for row in rows:
        if row.reason:
            say(f"Left out {row.path!r}: {row.reason}.")
        answer = row.case_label, row.case_probabilities, row.case_reason
        cases[row.case] = Prediction(str(row.case), *answer, None, *answer, row.threshold, row.case)
    return list(cases.values())


def _clinical_values(classifier: Classifier, files: Sequence[ImageFile], clinical: Values) -> pd.DataFrame:
    """A row for each file: the values that were given, and else those of the sheet."""
    given, needed = (
        {column_name(name): value for name, value in clinical.items()},
        [c.name for c in classifier.clinical],
    )
    in_sheet = {name for file in files for name in file.labels}
    if not given.keys() <= set(needed) <= given.keys() | in_sheet:
        wanted = " ".join(f"--clinical {name}=VALUE" for name in needed)
        raise UserError(
            f"This model needs {wanted}, or a sheet with such columns; a value may be `unknown`."
            if needed
            else "This model takes no clinical values. Leave --clinical out."
        )
    return pd.DataFrame([file.labels | given for file in files], columns=needed)
