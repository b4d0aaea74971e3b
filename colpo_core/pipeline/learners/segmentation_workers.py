"""A segmentation head's two passes over its photos. Patch features are too large to keep, so each pass makes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice

import numpy as np

from colpo_core.cohorts.masks import read_mask
from colpo_core.cohorts.photos import Photos
from colpo_core.explanations.scoring import baselines, localisation
from colpo_core.heads.patch_probe import moments
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Prepared, Preprocessing
from colpo_core.imaging.resize import resize
from colpo_core.models.classifier import State
from colpo_core.models.segmentation import patch_features, patch_logits, probability_map
from colpo_core.models.views import counts, recognise_views
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.feeder import feeder_for
from colpo_core.networks.hardware import Precision
from colpo_core.pipeline.compute.placement import Shipped, limit_threads
from colpo_core.pipeline.compute.pool import Row
from colpo_core.runs.outcome import Fold

SIDE = 112  # of the square on which maps and masks are compared
_IMAGES_AT_ONCE = 8


@dataclass(frozen=True)
class Job:
    sources: Mapping[str, Photos]
    weights: Shipped
    preprocessing: Preprocessing
    precision: Precision
    column: str  # of the masks
    views: tuple[str, ...]


@dataclass(frozen=True)
class Seen:
    """What is kept of an image between the passes."""

    mask: bytes  # a bit for each pixel
    area: float
    photo: Prepared  # without its pixels
    vector: np.ndarray


@dataclass
class Summed:
    sums: dict[Fold, np.ndarray] = field(default_factory=dict)
    seen: dict[int, Seen] = field(default_factory=dict)  # by the row's number
    unusable: dict[int, str] = field(default_factory=dict)  # the reason, by the row's number
    other_views: set[int] = field(default_factory=set)

    def add(self, fold: Fold, sums: np.ndarray) -> None:
        self.sums[fold] = self.sums[fold] + sums if fold in self.sums else sums


class _Pass:
    def __init__(self, job: Job, device: str, threads: int) -> None:
        for photos in job.sources.values():
            photos.check_visible()
        limit_threads(threads)
        self.job, self.backbone = job, Backbone(job.weights.here(), job.preprocessing.size, job.precision, device)
        self.feeder = feeder_for(device)

    def probe(self, row: Row) -> None:
        list(self.batches([row], {}))

    def mask(self, row: Row) -> np.ndarray:
        raise NotImplementedError

    def batches(self, rows: list[Row], unusable: dict[int, str]) -> Iterator[list[tuple[Row, Prepared, np.ndarray]]]:
        """A few photos with their masks at a time, all of the same folds."""
        for _, alike in groupby(self._read(rows, unusable), lambda read: read[0]["folds"]):
            while batch := list(islice(alike, _IMAGES_AT_ONCE)):
                yield batch

    def _read(self, rows: list[Row], unusable: dict[int, str]) -> Iterator[tuple[Row, Prepared, np.ndarray]]:
        sources = (partial(self.job.sources[row["dataset"]].read, row | {"paths": [row["path"]]}) for row in rows)
        prepared = self.feeder.in_batches(partial(self.feeder.prepare, preprocessing=self.job.preprocessing), sources)
        for row, photo in zip(rows, chain.from_iterable(prepared), strict=True):
            try:
                if isinstance(photo, str):
                    raise BadImage(photo)
                yield row, photo, self.mask(row)
            except BadImage as error:
                unusable[row["number"]] = str(error)


class Summer(_Pass):
    """Adds each image to the sums of the folds that hold it out."""

    def mask(self, row: Row) -> np.ndarray:
        described = self.job.sources[row["dataset"]].description
        return read_mask(described, self.job.column, row["path"], row["mask"], (SIDE, SIDE))

    def work(self, rows: list[Row], again: bool) -> Summed:
        found = Summed()
        for read in self.batches(rows, found.unusable):
            recognised = recognise_views({}, None, np.stack([photo.colour for _, photo, _ in read]))
            views = {row["number"]: row["view"] or view for (row, _, _), view in zip(read, recognised, strict=True)}
            found.other_views |= {number for number, view in views.items() if not counts(view, self.job.views)}
            if not (batch := [one for one in read if one[0]["number"] not in found.other_views]):
                continue
            patches, vectors = patch_features(self.backbone, np.stack([photo.pixels for _, photo, _ in batch]))
            count, side = patches.shape[:2]
            inside = np.stack([resize(mask.astype(np.float32), side, side).ravel() for _, _, mask in batch])
            weights = np.array([row["weight"] for row, _, _ in batch])
            sums = moments(patches.reshape(count, side * side, -1), inside, weights)
            for fold in enumerate(batch[0][0]["folds"]):
                found.add(fold, sums)
            for (row, photo, mask), vector in zip(batch, vectors, strict=True):
                found.seen[row["number"]] = Seen(
                    np.packbits(mask).tobytes(), float(mask.mean()), replace(photo, pixels=np.empty(0)), vector
                )
        return found


class Scorer(_Pass):
    """Scores each image with the probes that never saw its patient."""

    def __init__(self, job: Job, states: Mapping[Fold, State], device: str, threads: int) -> None:
        super().__init__(job, device, threads)
        self.states, self.centre = states, baselines((SIDE, SIDE), seed=0)["centre"]

    def mask(self, row: Row) -> np.ndarray:
        return np.unpackbits(np.frombuffer(row["mask"], np.uint8)).reshape(SIDE, SIDE) > 0

    def work(self, rows: list[Row], again: bool) -> list[Row]:
        found = []
        for batch in self.batches(rows, {}):
            patches, _ = patch_features(self.backbone, np.stack([photo.pixels for _, photo, _ in batch]))
            for fold in self.states.keys() & enumerate(batch[0][0]["folds"]):
                state = self.states[fold]
                for (row, _, mask), logits in zip(batch, patch_logits(state, patches), strict=True):
                    found.append({"number": row["number"], "repeat": fold[0], **self._scores(state, logits, mask)})
        return found

    def _scores(self, state: State, logits: np.ndarray, mask: np.ndarray) -> dict[str, float | None]:
        values = probability_map(logits, SIDE)
        region = values >= state["threshold"]
        if not mask.any():
            return {"false_alarms": float(region.any())}
        disc = self.centre >= np.quantile(self.centre, 1 - state["usual_area"])
        return {**_overlap("", values, region, mask), **_overlap("centre_", self.centre, disc, mask)}


def _overlap(prefix: str, values: np.ndarray, region: np.ndarray, mask: np.ndarray) -> dict[str, float | None]:
    located = localisation(values, mask)
    return {
        f"{prefix}dice": float(2 * (region & mask).sum() / (region.sum() + mask.sum())),
        f"{prefix}pixel_auroc": located.pixel_auroc,
        f"{prefix}peak_inside": float(located.peak_inside),
    }
