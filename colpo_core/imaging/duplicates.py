"""Near copies of photos, found from their fingerprints: an index proposes pairs and geometry decides."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from colpo_core.imaging.fingerprint import SIDE, SPOT, positions, turned_positions

_TABLES = 2
_KEY_BITS = 28
_CROWDED = 24
_LEAST_VOTES = 2
_BATCH = 2_000

_MOST_DIFFERENT_BITS = 16
_LEAST_MATCHES = 8
_TOLERANCE = 1.5
_LEAST_AGREEMENT = 0.5


def near_copies(new: Sequence[bytes], known: Sequence[bytes] = ()) -> list[tuple[int, int]]:
    """Sorted pairs (i, j) with i < j, where i indexes `new` and j indexes `new` followed by `known`."""
    if not len(new):
        return []
    photos = [np.frombuffer(each, SPOT) for each in (*new, *known)]
    return [(i, j) for i, j in _candidates(photos, len(new)) if _is_copy(photos[i], photos[j])]


def _candidates(photos: list[np.ndarray], new: int) -> list[tuple[int, int]]:
    """Pairs that share several keys."""
    votes = [np.zeros(0, np.int64)]
    for table in range(_TABLES):
        for first, second in _sharing_a_key(_index(photos, table)):
            wanted = (first < new) & (first != second)
            votes.append(first[wanted] * len(photos) + second[wanted])
    pairs, counts = np.unique(np.concatenate(votes), return_counts=True)
    return [divmod(pair, len(photos)) for pair in pairs[counts >= _LEAST_VOTES].tolist()]


def _index(photos: list[np.ndarray], table: int) -> np.ndarray:
    entries = []
    for start in range(0, len(photos), _BATCH):
        batch = photos[start : start + _BATCH]
        spots = np.frombuffer(b"".join(each.tobytes() for each in batch), SPOT)
        owners = np.repeat(np.arange(start, start + len(batch)), [len(each) for each in batch])
        cells = ((turned_positions(spots) / SIDE + 0.5) * 3).astype(np.int64) @ (1, 3)
        bits = (spots["code"] >> (table * 14)).astype(np.int64) & (2**_KEY_BITS - 1)
        entries.append((cells << _KEY_BITS | bits) << 31 | owners)
    index = np.concatenate(entries)
    index.sort()
    return index


def _sharing_a_key(index: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    keys, owners = index >> 31, index & (2**31 - 1)
    at = np.arange(len(keys))
    for gap in range(1, _CROWDED):
        at = at[at + gap < len(keys)]
        at = at[keys[at] == keys[at + gap]]
        yield owners[at], owners[at + gap]


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    return agreement(first, second) >= _LEAST_AGREEMENT


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    different = np.bitwise_count(first["code"][:, None] ^ second["code"])
    i, j = np.nonzero(different <= _MOST_DIFFERENT_BITS)
    close = np.abs(turned_positions(first)[i] - turned_positions(second)[j]).max(axis=1) < SIDE / 5
    i, j = i[close], j[close]
    if len(i) < _LEAST_MATCHES:
        return 0.0
    source, target = positions(first), positions(second)
    matrix, inliers = cv2.estimateAffine2D(
        source[i], target[j], ransacReprojThreshold=_TOLERANCE, maxIters=200
    )
    if matrix is None or inliers.sum() < _LEAST_MATCHES:
        return 0.0
    moved = source @ matrix[:, :2].T + matrix[:, 2]
    near = np.linalg.norm(moved[:, None] - target, axis=2) <= _TOLERANCE
    return float(near.any(axis=1).sum() / min(len(first), len(second)))
