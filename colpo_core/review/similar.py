"""The cases of other patients that look most like one, by their stored features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from colpo_core.errors import UserError
from colpo_core.networks.descriptors import Descriptor
from colpo_core.review.library import Library, kept
from colpo_core.review.sources import Source
from colpo_core.store.features import feature_ledger, keys_of, read_keys, read_matrix
from colpo_core.store.ledger import Ledger

SHOWN = 6
COMPONENTS = 256  # that are kept of a descriptor: 25,000 cases then take 26 MB
_SAMPLE, _STRETCH = 2000, 100  # photos from which the scales and the components are learned
_PHOTOS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Index:
    vectors: np.ndarray  # of unit length, for each row of the source; zero for a case that has no features
    versions: tuple[int, ...] | None  # of the feature sets, if some photos had no features then


class Similar:
    def __init__(self, library: Library) -> None:
        self.library, self._index = library, kept(self._build, 2)

    def to(self, source: Source, row: int) -> list[tuple[int, float]]:
        """Rows of the source with their cosine similarity, one for each other woman, most alike first."""
        vectors, groups = self.index(source).vectors, source.women
        if not vectors[row].any():
            raise _no_features(source)
        similarity = vectors @ vectors[row]
        others = np.flatnonzero((groups != groups[row]) & (similarity != 0))
        others = others[np.argsort(-similarity[others])]
        nearest = others[~pd.Index(groups[others]).duplicated()][:SHOWN]
        return [(int(other), float(similarity[other])) for other in nearest]

    def index(self, source: Source) -> Index:
        """An index that lacks photos is built again once more features have been committed."""
        first = self._index(source, None)
        if first.versions is None or (now := self._versions()) == first.versions:
            return first
        return self._index(source, now)

    def _versions(self) -> tuple[int, ...]:
        return tuple(self.library.now(one).version for one in Ledger.all(self.library.workspace, "feature_set"))

    def _build(self, source: Source, _: object) -> Index:
        versions, wanted = self._versions(), _compared_photos(source)
        ledgers, descriptor, stored = self._feature_sets(source, wanted.image_id)
        # In the order of the files, so that each is read once.
        photos = wanted.assign(place=stored.get_indexer(wanted.image_id)).query("place >= 0").sort_values("place")
        if photos.empty:
            return Index(np.zeros((len(source.cases), 1), np.float32), versions)
        # Stretches from all over the store: a sample of single photos would read every file once more.
        sample = photos.image_id[np.arange(len(photos)) // _STRETCH % max(1, len(photos) // _SAMPLE) == 0]
        mean, projection = _components(_descriptors(ledgers, descriptor, sample))
        vectors = np.zeros((len(source.cases), projection.shape[1]), np.float32)
        for part in _chunks(photos):
            rows, member = np.unique(part.row, return_inverse=True)
            adding = csr_array((np.ones(len(part), np.float32), (member, np.arange(len(part)))))
            sums = adding @ _descriptors(ledgers, descriptor, part.image_id)
            vectors[rows] += sums @ projection - np.bincount(member)[:, None] * (mean @ projection)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return Index(vectors, None if len(photos) == len(wanted) else versions)

    def _feature_sets(self, source: Source, image_ids: pd.Series) -> tuple[list[Ledger], Descriptor, pd.Index]:
        """The run's, or else the one that has most of the photos; and the images that they all hold."""
        workspace, record = self.library.workspace, source.run.record if source.run else None
        if record and record.feature_sets and "descriptor" in record.recipe:
            ledgers = [feature_ledger(workspace, name) for name in record.feature_sets]
            first, *others = map(_stored, ledgers)
            for other in others:
                first = first[first.isin(other)]
            if image_ids.isin(first).any():
                return ledgers, record.recipe["descriptor"], first
        found = [([ledger], _stored(ledger)) for ledger in Ledger.all(workspace, "feature_set")]
        ledgers, stored = max(found, key=lambda one: image_ids.isin(one[1]).sum(), default=([], pd.Index([])))
        return ledgers, "cbf", stored


def _compared_photos(source: Source) -> pd.DataFrame:
    """The `image_id` and the source's `row` of the photos that stand for their case.

    Those are the ones that the run answered, or else the acetic ones, or else all: an iodine photo is more like any
    other iodine photo than like the same cervix under acetic acid.
    """
    parts = []
    for name, rows in source.rows_by_dataset.items():
        catalog, row_of = source.catalogs[name], np.full(len(source.catalogs[name].cases), -1)
        row_of[source.cases.case_id.to_numpy()[rows]] = rows
        photos = catalog.images[["image_id"]].assign(row=row_of[catalog.case_ids], rank=catalog.images.view == "acetic")
        if run := source.run:
            used = run.row_of[name]
            answered = run.rows["predicted" if "predicted" in run.rows.column_names else "path"].is_valid()
            photos = photos.assign(rank=answered.to_numpy()[used])[used >= 0]
        parts.append(photos)
    photos = pd.concat(parts)
    return photos[photos["rank"] == photos.groupby("row")["rank"].transform("max")]


def _stored(ledger: Ledger) -> pd.Index:
    keys = ledger.consistently(lambda now: read_keys(ledger, now.shards)).to_pandas()
    return pd.Index(keys.image_id[keys.variant == 0]).drop_duplicates()


def _descriptors(ledgers: Sequence[Ledger], descriptor: Descriptor, image_ids: pd.Series) -> np.ndarray:
    keys = keys_of(pa.array(image_ids, pa.string()))
    matrices = [read_matrix(ledger, keys, descriptor)[0] for ledger in ledgers]
    return np.hstack(matrices) if len(matrices) > 1 else matrices[0]


def _components(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the matrix that standardises each feature and keeps the principal components."""
    from sklearn.utils.extmath import randomized_svd

    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    scale = 1 / (spread + 0.05 * spread.mean() + 1e-12)  # a channel that hardly ever fires is not blown up
    axes = randomized_svd((sample - mean) * scale, min(COMPONENTS, *sample.shape), n_iter=2, random_state=0)[2]
    return mean, (axes * scale).T


def _chunks(photos: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (photos.iloc[start : start + _PHOTOS_AT_ONCE] for start in range(0, len(photos), _PHOTOS_AT_ONCE))


def _no_features(source: Source) -> UserError:
    commands = " and ".join(f"`colpo extract {name}`" for name in source.catalogs)
    return UserError(f"This case has no stored features to compare. Run {commands}, and open it again.")
