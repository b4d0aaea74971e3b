"""Classifying image files with a registered model, in this process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from colpo_core.datasets.tree import Tree, list_folder
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.models.classifier import Classifier
from colpo_core.models.saving import load_classifier
from colpo_core.progress import progress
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


def predict(model: str, images: Images, *, workspace: WorkspaceLike = None) -> list[Prediction]:
    """Classify files, and the images in folders. A bad image gets a `reason` in place of a label."""
    files = image_files(images)
    with (
        open_model(open_workspace(workspace), model) as (classifier, _),
        progress(len(files), "Predicting") as bar,
    ):
        predictions = []
        for path, answer in zip(files, classifier.predict(file.read() for file in files.values()), strict=True):
            predictions.append(Prediction(path, answer.label, answer.probabilities, answer.reason))
            bar.update()
    return predictions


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
