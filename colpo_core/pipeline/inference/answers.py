"""A frozen model's answers for catalogued images: from stored features where it has them, else on actors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.photos import CRASHES, Photos
from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.decode import BadImage
from colpo_core.models.classifier import Answer, Classifier
from colpo_core.models.clinical import Values, encode_or_reason
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.hardware import HALF_PRECISIONS
from colpo_core.pipeline.compute.placement import limit_threads, resolve_precision
from colpo_core.pipeline.extraction.extract import fill
from colpo_core.pipeline.extraction.sets import prefer_stored, sets_of
from colpo_core.pipeline.learners.pooled import read_inputs
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, missing

_ROWS_AT_ONCE = 50_000


def answers_for(
    classifier: Classifier, photos: Photos, images: pa.Table, values: Sequence[Values] = ()
) -> tuple[list[Answer], int]:
    """An answer for each row of `images` (`path`, `image_id`), and how many photos went through a network.

    `values` has each row's clinical columns, if the model takes any.
    """
    values = values if classifier.clinical else [{}] * len(images)
    if not isinstance(classifier, PooledClassifier):
        return _on_actors(classifier, photos, images, values), len(images)
    sets = _feature_sets(classifier, photos, images)
    filled = fill(photos, images, [(one, keys_of(images["image_id"])) for one in sets])
    image_ids, answers = images["image_id"].to_pylist(), []
    for start in range(0, len(images), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        answers += _from_store(classifier, photos, sets, image_ids[part], values[part], filled.unusable)
    return answers, filled.extracted


def _feature_sets(classifier: PooledClassifier, photos: Photos, images: pa.Table) -> list[FeatureSet]:
    """The model's own, unless they lack vectors and the workers lack its half precision."""
    own = sets_of(classifier.weights, classifier.preprocessing, Augmentation(), classifier.precision)
    own = prefer_stored(photos.workspace, own, classifier.descriptor)
    lacking = (len(missing(feature_ledger(photos.workspace, one.id), keys_of(images["image_id"]))[0]) for one in own)
    if classifier.precision in HALF_PRECISIONS and any(lacking) and resolve_precision("auto") != classifier.precision:
        return [replace(one, precision="fp32") for one in own]
    return own


def _from_store(
    classifier: PooledClassifier,
    photos: Photos,
    sets: Sequence[FeatureSet],
    image_ids: list[str],
    values: Sequence[Values],
    unusable: dict[str, str],
) -> list[Answer]:
    rows = [
        unusable.get(one) or encode_or_reason(classifier.clinical, own)
        for one, own in zip(image_ids, values, strict=True)
    ]
    good = [number for number, row in enumerate(rows) if not isinstance(row, str)]
    answers = iter(list[Answer]())
    if good:
        keys = pd.DataFrame({"image_id": [image_ids[number] for number in good], "variant": 0})
        inputs = read_inputs(photos, sets, classifier.descriptor, keys, {})
        encoded = np.stack([rows[number] for number in good])
        answers = iter(classifier.conclude(classifier.head(inputs.values), inputs.looks, encoded))
    return [Answer(None, None, row) if isinstance(row, str) else next(answers) for row in rows]


class _Predictor:
    def __init__(
        self, classifier: Classifier, photos: Photos, values: Sequence[Values], device: str, threads: int
    ) -> None:
        photos.check_visible()
        limit_threads(threads)
        self.classifier, self.photos, self.values = classifier, photos, values

    def work(self, rows: list[dict[str, Any]], again: bool) -> list[Answer]:
        contents, unread = [], {}
        for number, row in enumerate(rows):
            try:
                contents.append(self.photos.read({**row, "paths": [row["path"]]}))
            except BadImage as error:
                contents.append(b"")
                unread[number] = Answer(None, None, str(error))
        answers = self.classifier.predict(contents, (self.values[row["number"]] for row in rows))
        return [unread.get(number, answer) for number, answer in enumerate(answers)]

    def probe(self, row: dict[str, Any]) -> None:
        self.work([row], True)


def _on_actors(classifier: Classifier, photos: Photos, images: pa.Table, values: Sequence[Values]) -> list[Answer]:
    from colpo_core.pipeline.compute.pool import run_on_actors

    rows = images.select(["path", "image_id"]).append_column("number", pa.array(np.arange(len(images))))
    answers = [Answer(None, None, CRASHES)] * len(rows)
    for outcome in run_on_actors(
        partial(_Predictor, classifier, photos, values), rows, "Predicting", lambda _: (16, 256)
    ):
        for row, answer in zip(outcome.rows, outcome.result or (), strict=False):
            answers[row["number"]] = answer
    return answers
