"""Registered models and their maps. Networks are imported only when a page first needs one."""

from __future__ import annotations

import io
import shlex
from contextlib import ExitStack
from threading import RLock
from typing import TYPE_CHECKING

import numpy as np

from colpo_core.errors import UserError
from colpo_core.review.cases import Photo
from colpo_core.review.catalog import Catalog
from colpo_core.review.sources import Run
from colpo_core.store.erasure import among
from colpo_core.store.runs import run_ledger
from colpo_core.store.tables import EXPLANATIONS
from colpo_core.store.workspace import Workspace

if TYPE_CHECKING:
    from colpo_core.models.classifier import Classifier
    from colpo_core.registry.loading import Loaded

MAP_SIDE = 384


class Models:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.turn = RLock()  # a network uses every core, so requests take turns
        self._opened: dict[str, Loaded] = {}
        self._downloads = ExitStack()

    def registered(self, uri: str) -> Classifier:
        return self._open(uri).classifier

    def held_out_map(self, run: Run | None, catalog: Catalog, photo: Photo) -> np.ndarray:
        """The map of the model that gave this photo's answer, which never saw the patient."""
        from colpo_core.runs.folds import fold_model

        if not run or not run.record.model:
            raise UserError(
                "These scores came without a model, so there are no maps. For maps, train one with "
                f"`colpo train {catalog.name} --target COLUMN` and review that run."
            )
        if not photo.held_out or photo.held_out["fold"] is None:
            raise UserError("The run did not score this photo, so it has no map. Choose one that has a score.")
        registered, fold = self.registered(run.record.model), photo.held_out["fold"] if run.record.trained else None
        with self.turn:
            if not has_quick_maps(registered):
                return self._stored_map(run, catalog, photo)
            data = catalog.files.read({"image_id": photo.image_id, "paths": [photo.path]})
            return quick_map(fold_model(self.workspace, run.id, registered, fold), data)

    def close(self) -> None:
        self._downloads.close()

    def _open(self, uri: str) -> Loaded:
        from colpo_core.registry.loading import open_model

        with self.turn:
            if uri not in self._opened:
                self._opened[uri] = self._downloads.enter_context(open_model(self.workspace, uri))
            return self._opened[uri]

    def _stored_map(self, run: Run, catalog: Catalog, photo: Photo) -> np.ndarray:
        """The one that `colpo explain --dataset` made. It is kept with the run that trained the model."""
        trained_in, name = self._open(run.record.model).run_id, run.target.classes[run.target.finding]
        ledger, wanted = run_ledger(self.workspace, trained_in), {"dataset": catalog.name, "explained": name}
        rows = ledger.consistently(lambda now: ledger.rows(now, EXPLANATIONS))
        for row in rows.filter(among("image_id", [photo.image_id])).to_pylist():
            if wanted.items() <= row.items() and row["map"] and "/" not in row["method"]:
                return np.load(io.BytesIO((self.workspace.root / row["map"]).read()))
        command = shlex.join(["colpo", "explain", run.record.model, "--dataset", catalog.name, "--class", name])
        raise UserError(
            f"This model's maps take seconds to minutes each. Make them with `{command}`, and they show here."
        )


def has_quick_maps(classifier: Classifier) -> bool:
    """False where only methods that run the model hundreds of times can explain it."""
    from colpo_core.explanations.methods import choose_methods

    return not choose_methods(classifier)[0].sampled


def quick_map(classifier: Classifier, data: bytes) -> np.ndarray:
    """The model's default map over the whole photo. It is high where it speaks for the positive or gravest class."""
    from colpo_core.explanations.frame import Frame
    from colpo_core.explanations.methods import choose_methods
    from colpo_core.explanations.subject import Subject

    [method], frame = choose_methods(classifier), Frame.of(data, classifier, MAP_SIDE)
    return frame.spanning(method.attribute(Subject(classifier, frame.prepared.pixels, classifier.target.finding)).map)
