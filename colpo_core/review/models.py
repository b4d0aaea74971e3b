"""Registered models and their maps. Networks are imported only when a page first needs one."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from threading import RLock
from typing import TYPE_CHECKING

import numpy as np

from colpo_core.errors import UserError
from colpo_core.review.cases import Photo
from colpo_core.review.catalog import Catalog
from colpo_core.review.sources import Run
from colpo_core.store.runs import fold_file
from colpo_core.store.workspace import Workspace

if TYPE_CHECKING:
    from colpo_core.models.classifier import Classifier

MAP_SIDE = 384


class NoMaps(UserError):
    pass


class Models:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.turn = RLock()  # a network uses every core, so requests take turns
        self._opened: dict[str, Classifier] = {}
        self._downloads = ExitStack()

    def registered(self, uri: str) -> Classifier:
        from colpo_core.registry.loading import open_model

        with self.turn:
            if uri not in self._opened:
                self._opened[uri] = self._downloads.enter_context(open_model(self.workspace, uri)).classifier
            return self._opened[uri]

    def held_out_map(self, run: Run | None, catalog: Catalog, photo: Photo) -> np.ndarray:
        """The map of the model that gave this photo's answer, which never saw the patient."""
        from colpo_core.models.saving import decode_state

        if not run or not run.record.model:
            raise NoMaps(
                "These scores came without a model, so there are no maps. For maps, train one with "
                f"`colpo train {catalog.name} --target COLUMN` and review that run."
            )
        if not photo.held_out or photo.held_out["fold"] is None:
            raise NoMaps("The run did not score this photo, so it has no map. Choose one that has a score.")
        classifier = self.registered(run.record.model)
        if run.record.trained:
            state = fold_file(self.workspace, run.id, 0, photo.held_out["fold"]).read()
            classifier = replace(classifier, state=decode_state(state))
        with self.turn:
            return quick_map(classifier, catalog.files.read({"image_id": photo.image_id, "paths": [photo.path]}))

    def close(self) -> None:
        self._downloads.close()


def quick_map(classifier: Classifier, data: bytes) -> np.ndarray:
    """The model's default map over the whole photo. It is high where it speaks for the positive or gravest class."""
    from colpo_core.explanations.frame import Frame
    from colpo_core.explanations.methods import choose_methods
    from colpo_core.explanations.subject import Subject

    [method], target = choose_methods(classifier), classifier.target
    if method.sampled:
        raise NoMaps(
            "This model's maps take seconds to minutes each, so they are not made here. "
            "`colpo explain MODEL --dataset NAME` writes them as pictures."
        )
    frame = Frame.of(data, classifier, MAP_SIDE)
    explained = target.classes.index(target.positive or target.classes[-1])
    return frame.spanning(method.attribute(Subject(classifier, frame.prepared.pixels, explained)).map)
