"""A trained model's readings of catalogued photos: from stored features where they suffice, else on actors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.photos import CRASHES, Photos
from colpo_core.imaging.augment import Augmentation
from colpo_core.models.cases import Answer, Cases, Readings
from colpo_core.models.classifier import Classifier
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.hardware import HALF_PRECISIONS
from colpo_core.pipeline.compute.placement import Shipped, limit_threads, resolve_precision
from colpo_core.pipeline.compute.pool import Row, run_on_actors
from colpo_core.pipeline.extraction.extract import fill
from colpo_core.pipeline.extraction.sets import prefer_stored, sets_of
from colpo_core.pipeline.learners.features import read_inputs
from colpo_core.pipeline.learners.learner import files_of
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, missing

_ROWS_AT_ONCE = 50_000
_MOST_SAMPLED = 2000  # photos whose features are kept, to tell their camera


@dataclass(frozen=True)
class Reader:
    read: Callable[[pd.DataFrame], Readings]  # of rows with `path` and `image_id`
    extracted: int  # photos that go through a network
    feature_sets: Sequence[FeatureSet] = ()


@dataclass(frozen=True)
class AnswersAndSample:
    answers: list[Answer]
    extracted: int
    sample: np.ndarray  # rows of readable photos in the model's views
    features: np.ndarray | None  # of that sample


def reader_for(model: Classifier, photos: Photos, images: pd.DataFrame) -> Reader:
    """Extract what the store lacks of these images, if the model reads stored features."""
    if not model.reads_store:
        return Reader(partial(_on_actors, model, photos), len(images))
    files, pooled = files_of(images), cast(PooledClassifier, model)
    sets = _feature_sets(pooled, photos, files)
    filled = fill(photos, files, [(one, keys_of(files["image_id"])) for one in sets])
    return Reader(partial(_from_store, pooled, photos, sets, filled.unusable), filled.extracted, sets)


def answer_catalogued(model: Classifier, photos: Photos, images: pd.DataFrame, cases: Cases) -> AnswersAndSample:
    """An answer for each row of `images`. Photos that are stated to be of another view are not even read."""
    wanted = np.array([model.takes(view) for view in cases.views], bool)
    reader, answers = reader_for(model, photos, images[wanted]), dict[int, Answer]()
    stride, sample, features = -(-len(images) // _MOST_SAMPLED), [np.zeros(0, int)], []
    for rows in _whole_cases(cases.numbers):
        readings = reader.read(images.iloc[rows[wanted[rows]]])
        read = iter(readings.failures)
        readings = replace(readings, failures=[next(read) if wanted[row] else "not read" for row in rows])
        answers |= zip(rows.tolist(), model.conclude(readings, cases[rows]), strict=True)
        if readings.features is not None:
            kept = [n for n, row in enumerate(rows[readings.readable]) if model.takes(answers[row].view)][::stride]
            sample.append(rows[readings.readable][kept])
            features.append(readings.features[kept])
    ordered = [answers[row] for row in range(len(images))]
    return AnswersAndSample(
        ordered, reader.extracted, np.concatenate(sample), np.concatenate(features) if features else None
    )


@dataclass(frozen=True)
class ShippedModel:
    """A model whose frozen networks reach workers through Ray."""

    model: Classifier
    weights: tuple[Shipped, ...]

    @classmethod
    def of(cls, model: Classifier) -> ShippedModel:
        return cls(replace(model), tuple(map(Shipped.of, model.weights)))

    def here(self) -> Classifier:
        return replace(self.model, weights=tuple(one.here() for one in self.weights))


def _whole_cases(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """The rows in parts of bounded size, none of which divides a case."""
    order = numbers.argsort(kind="stable")
    cuts = np.unique(numbers[order].searchsorted(numbers[order][_ROWS_AT_ONCE::_ROWS_AT_ONCE]))
    yield from np.split(order, cuts[cuts > 0])


def _feature_sets(model: PooledClassifier, photos: Photos, files: pa.Table) -> list[FeatureSet]:
    """The model's own, unless they lack vectors and the workers lack its half precision."""
    own = sets_of(model.weights, model.preprocessing, Augmentation(), model.precision)
    own = prefer_stored(photos.workspace, own, model.descriptor)
    lacking = (len(missing(feature_ledger(photos.workspace, one.id), keys_of(files["image_id"]))[0]) for one in own)
    if model.precision in HALF_PRECISIONS and any(lacking) and resolve_precision("auto") != model.precision:
        return [replace(one, precision="fp32") for one in own]
    return own


def _from_store(
    model: PooledClassifier, photos: Photos, sets: Sequence[FeatureSet], unusable: dict[str, str], images: pd.DataFrame
) -> Readings:
    inputs = read_inputs(photos.workspace, sets, model, images[["image_id"]].assign(variant=0), unusable)
    if inputs is None:
        return Readings([unusable[image_id] for image_id in images.image_id])
    return inputs.readings(images.image_id, np.arange(len(inputs.keys)), model.score_features(inputs.features))


class _ReadingWorker:
    def __init__(self, model: ShippedModel, photos: Photos, device: str, threads: int) -> None:
        photos.check_visible()
        self.model, self.photos, self.threads = model.here(), photos, threads

    def work(self, rows: list[Row], again: bool) -> Readings:
        limit_threads(self.threads)
        return self.model.read(partial(self.photos.read, {**row, "paths": [row["path"]]}) for row in rows)

    def probe(self, row: Row) -> None:
        self.work([row], True)


def _on_actors(model: Classifier, photos: Photos, images: pd.DataFrame) -> Readings:
    photos.check_visible()
    rows = files_of(images).append_column("number", pa.array(np.arange(len(images))))
    start, parts = partial(_ReadingWorker, ShippedModel.of(model), photos), dict[int, Readings]()
    for outcome in run_on_actors(start, rows, "Predicting", lambda where: (256, 4096) if where.gpus else (16, 256)):
        # A batch that was searched for a crashing photo need not be contiguous.
        each = (outcome.result or Readings([CRASHES])).each()
        parts |= zip((row["number"] for row in outcome.rows), each, strict=True)
    return Readings.joined([parts[number] for number in range(len(images))])
