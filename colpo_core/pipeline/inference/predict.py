"""Classifying image files with a registered model, in this process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat

from colpo_core.datasets.tree import Tree, list_folder
from colpo_core.datasets.words import column_name, few
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.models.classifier import Answer, Classifier
from colpo_core.models.clinical import Values
from colpo_core.models.saving import load_classifier
from colpo_core.progress import progress, say
from colpo_core.registry.packaging import DATA
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import Found, locate
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace

Images = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str | None
    probabilities: dict[str, float] | None
    reason: str | None  # why there is no label


def predict(
    model: str, images: Images, *, fuse: bool = False, clinical: Values | None = None, workspace: WorkspaceLike = None
) -> list[Prediction]:
    """Classify files, and the images in folders. A declined image gets a `reason` in place of a label.

    With `fuse`, the images of a folder are one patient's, and each folder gets one answer.
    `clinical` has the patient's values, for a model that was trained with clinical columns.
    """
    files = image_files(images)
    folder_of = {path: path.rpartition("/")[0] or "." for path in files}
    if clinical and len(places := sorted(set(folder_of.values()))) > 1:
        raise UserError(
            f"The clinical values are one patient's, but the images are in several folders: {few(places, 3)}. "
            "Give one folder at a time, or ingest them with a sheet and use `colpo predict-dataset`."
        )
    with open_model(open_workspace(workspace), model) as (classifier, _), progress(len(files), "Predicting") as bar:
        values, answers = _checked(classifier, clinical or {}), {}
        contents = (file.read() for file in files.values())
        for path, answer in zip(files, classifier.predict(contents, repeat(values)), strict=True):
            answers[path] = answer
            bar.update()
    if classifier.threshold is not None:
        say(f"The label is {classifier.target.positive} from a probability of {classifier.threshold:.3f}.")
    if fuse:
        folders: dict[str, list[Answer]] = {}
        for path, answer in answers.items():
            folders.setdefault(folder_of[path], []).append(answer)
            if answer.reason:
                say(f"Left out {path!r}: {answer.reason}.")
        answers = {folder: classifier.fuse(hers) for folder, hers in folders.items()}
    return [Prediction(path, **vars(answer)) for path, answer in answers.items()]


def _checked(classifier: Classifier, clinical: Values) -> Values:
    values, needed = (
        {column_name(name): value for name, value in clinical.items()},
        [c.name for c in classifier.clinical],
    )
    if values.keys() != set(needed):
        wanted = " ".join(f"--clinical {name}=VALUE" for name in needed)
        raise UserError(
            f"This model needs {wanted}; a value may be `unknown`."
            if needed
            else "This model takes no clinical values. Leave --clinical out."
        )
    return values


@contextmanager
def open_model(workspace: Workspace, model: str) -> Iterator[tuple[Classifier, Found]]:
    with locate(Tracking(workspace), model) as found:
        if not (found.folder / DATA).is_dir():
            raise UserError(f"{found.folder} holds no model of colpo's. Name one that `colpo models` lists.")
        yield load_classifier(found.folder / DATA), found


def image_files(images: Images) -> dict[str, Location]:
    """Each file, by its path as the user would write it."""
    files = {}
    for given in map(str, [images] if isinstance(images, str | os.PathLike) else images):
        place = Location.of(given)
        if place.is_file():
            files[given] = place
            continue
        inside = [file.path for file in Tree(place, list_folder(place)).images()]
        if not inside:
            problem = "holds no JPEG, PNG, TIFF, BMP or WebP file" if place.is_folder() else "does not exist"
            raise UserError(f"{given} {problem}. Give image files, or folders of them.")
        files |= {f"{given.rstrip('/')}/{path}": place / path for path in inside}
    return files
