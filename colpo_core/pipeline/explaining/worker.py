"""A worker that explains catalogued images, stores their maps and scores them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from colpo_core.cohorts.masks import read_mask
from colpo_core.cohorts.photos import Photos
from colpo_core.explanations import scoring
from colpo_core.explanations.frame import Frame, file_name
from colpo_core.explanations.maps import stretched, window
from colpo_core.explanations.methods import METHODS, Method
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.imaging.decode import BadImage, decode
from colpo_core.pipeline.compute.placement import limit_threads
from colpo_core.pipeline.compute.pool import Row
from colpo_core.pipeline.learners.readings import ShippedModel
from colpo_core.runs.folds import fold_model
from colpo_core.store.runs import run_folder

LONGEST_SIDE = 384  # of stored maps: finer than any model's input, and a hundredth of a camera's size
RANDOMISE_SAMPLED_EVERY = 4  # the check doubles a method's cost, which is seconds for SHAP and LIME


@dataclass(frozen=True)
class Job:
    photos: Photos
    run_id: str
    model: ShippedModel  # the registered one
    asked: int | None  # the class to explain, if not the predicted one


@dataclass(frozen=True)
class Done:
    """One image's rows of `explanations`, without the columns that say whose it is."""

    rows: list[Row]
    unusable: str | None = None  # why the photo has no rows
    unscored: str | None = None  # why its mask could not be used


class Explainer:
    """A row has `image_id`, `paths`, `fold`, `lesion_mask`, and the `methods` that it lacks."""

    def __init__(self, job: Job, device: str, threads: int) -> None:
        job.photos.check_visible()
        limit_threads(threads)
        self.job = job
        self.model_of = lru_cache(maxsize=2)(partial(fold_model, job.photos.workspace, job.run_id, job.model.here()))

    def work(self, rows: list[Row], again: bool) -> list[Done]:
        return [self._explain(row) for row in rows]

    def probe(self, row: Row) -> None:
        with suppress(BadImage):
            decode(self.job.photos.read(row))

    def _explain(self, row: Row) -> Done:
        classifier, photos = self.model_of(row["fold"]), self.job.photos
        try:
            data = photos.read(row)
            frame = Frame.of(data, classifier, LONGEST_SIDE)
        except BadImage as error:
            return Done([], unusable=str(error))
        (answer,) = classifier.predict([data])
        subject = Subject.of(
            classifier, frame.prepared.pixels, answer, self.job.asked, seed=int(row["image_id"][:8], 16)
        )
        found = {name: METHODS[name].attribute(subject) for name in row["methods"]}

        rows: dict[str, Row] = {}
        for name, attribution in found.items():
            rows |= self._store(row["image_id"], frame, subject, METHODS[name], attribution)
        unscored = None
        try:
            if (
                row["lesion_mask"]
                and (
                    lesion := read_mask(
                        photos.description, "lesion_mask", row["paths"][0], row["lesion_mask"], frame.size
                    )
                ).any()
            ):
                rows = {name: rows.get(name, {}) | one for name, one in _scores(frame, subject, found, lesion).items()}
        except BadImage as error:
            unscored = str(error)
        common = {"explained": classifier.target.classes[subject.explained], "predicted": answer.label}
        return Done([{"method": name, **common, **one} for name, one in rows.items()], unscored=unscored)

    def _store(
        self, image_id: str, frame: Frame, subject: Subject, method: Method, made: Attribution
    ) -> dict[str, Row]:
        workspace, paths = self.job.photos.workspace, {}
        folder = run_folder(workspace, self.job.run_id) / f"explanations/{self.job.photos.dataset}"
        for ending, content in frame.files(method, subject, made).items():
            file = folder / file_name(image_id, method.name, subject.explained, ending)
            file.write(content)
            paths[ending] = file.uri.removeprefix(f"{workspace.root}/")  # a workspace can move
        rows = {method.name: {"map": paths["map.npy"], "overlay": paths["overlay.jpg"], "shares": made.shares}}
        for part in made.parts:
            rows[f"{method.name}/{part}"] = {"map": paths[f"{part}_map.npy"], "overlay": paths[f"{part}_overlay.jpg"]}
        return rows


def _scores(frame: Frame, subject: Subject, found: dict[str, Attribution], lesion: np.ndarray) -> dict[str, Row]:
    """For every map, and for the random and the centre map."""
    squares = _with_parts(found)
    # What the crop kept from the model ranks last, below evidence against the class.
    wholes = {name: frame.spanning(values - values.min()) for name, values in squares.items()}
    for name, whole in scoring.baselines(frame.size, subject.seed).items():
        seen = whole[window(frame.prepared.box, frame.size)]
        wholes[name], squares[name] = whole, stretched(seen, (subject.size, subject.size))

    scrambled = replace(subject, classifier=scoring.randomised(subject.classifier, subject.seed))
    checked = [name for name in found if not METHODS[name].sampled or subject.seed % RANDOMISE_SAMPLED_EVERY == 0]
    others = _with_parts({name: METHODS[name].attribute(scrambled) for name in checked})

    scores: dict[str, dict[str, Any]] = {}
    for name, curve in zip(squares, scoring.deletion_curves(subject, list(squares.values())), strict=True):
        scores[name] = asdict(scoring.localisation(wholes[name], lesion, subject.seed)) | {
            "deletion": scoring.area_under(curve),
            "deletion_curve": curve.tolist(),
            "randomised": scoring.similarity(squares[name], others[name]) if name in others else None,
        }
    return scores


def _with_parts(found: dict[str, Attribution]) -> dict[str, np.ndarray]:
    parts = {f"{name}/{part}": values for name, one in found.items() for part, values in one.parts.items()}
    return {name: one.map for name, one in found.items()} | parts
