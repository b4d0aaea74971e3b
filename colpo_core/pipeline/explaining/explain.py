"""Explaining image files with a registered model, in this process."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from colpo_core.cohorts.files import Images, image_files, read_image
from colpo_core.datasets.words import quoted, value_key
from colpo_core.errors import UserError
from colpo_core.explanations.frame import Frame, file_name
from colpo_core.explanations.methods import Method, choose_methods
from colpo_core.explanations.subject import Subject
from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage
from colpo_core.models.classifier import Classifier
from colpo_core.progress import progress
from colpo_core.registry.loading import open_model
from colpo_core.store.workspace import WorkspaceLike, open_workspace

_LONGEST_STEM = 80  # bytes; a file's whole name has at most 255


@dataclass(frozen=True)
class Explanation:
    path: str
    method: str
    overlay: str | None = None
    map: str | None = None
    explained: str | None = None  # the class that the map speaks for
    label: str | None = None  # what `predict` answers
    reason: str | None = None  # why there is no map, or why the model would decline the image
    shares: dict[str, float] | None = None  # of the score, by block
    files: dict[str, str] = field(default_factory=dict)  # further maps, masks and outlines


def explain(
    model: str,
    images: Images,
    *,
    method: str | Sequence[str] | None = None,
    for_class: str | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    workspace: WorkspaceLike = None,
) -> list[Explanation]:
    """Write a map and an overlay for each image and method. A bad image gets a `reason` in their place.

    The predicted class is explained, unless `for_class` names another.
    """
    if not 0 <= seed < 2**32:
        raise UserError(f"The seed is {seed}. Give a number from 0 to {2**32 - 1}.")
    files, opened = image_files(images), open_workspace(workspace)
    with open_model(opened, model) as loaded:
        classifier = loaded.classifier
        methods, asked = choose_methods(classifier, method), class_number(classifier, for_class)
        folder = Location.of(out) if out else opened.root / f"explanations/{loaded.run_id}"
        if not out:
            opened.create()
        if folder.is_file():
            raise UserError(f"{folder} is a file. Give --out a folder.")
        explanations: list[Explanation] = []
        with progress(len(files), "Explaining") as bar:
            for path, file in files.items():
                explanations += _explain_file(classifier, methods, path, file, asked, seed, folder)
                bar.update()
    return explanations


def class_number(classifier: Classifier, name: str | None) -> int | None:
    """The number of the class to explain. None stands for the predicted class."""
    target, name = classifier.target, classifier.shown_class if name is None else name
    keys = [value_key(one) for one in target.classes]
    if name is not None and value_key(name) not in keys:
        raise UserError(f'The model has no class "{name}". Choose from {quoted(target.classes)}.')
    return None if name is None else keys.index(value_key(name))


def _explain_file(
    classifier: Classifier,
    methods: list[Method],
    path: str,
    file: Location,
    asked: int | None,
    seed: int,
    folder: Location,
) -> Iterator[Explanation]:
    try:
        data = read_image(file)
        frame = Frame.of(data, classifier)
    except (BadImage, OSError) as error:
        yield from (Explanation(path, method.name, reason=str(error)) for method in methods)
        return
    (answer,), image_id = classifier.predict([data]), hashlib.sha256(data).hexdigest()
    subject = Subject.of(classifier, frame.prepared.pixels, answer, asked, seed)
    stem = os.fsencode(PurePosixPath(file.name).stem)[:_LONGEST_STEM].decode(errors="ignore")
    for method in methods:
        attribution, written = method.attribute(subject), {}
        for ending, content in frame.files(method, subject, attribution).items():
            place = folder / f"{stem}-{file_name(image_id, method.name, subject.explained, ending)}"
            place.write(content)
            written[ending.rpartition(".")[0]] = str(place)
        main = written.pop("overlay"), written.pop("map"), classifier.target.classes[subject.explained]
        yield Explanation(path, method.name, *main, answer.label, answer.reason, attribution.shares, written)
