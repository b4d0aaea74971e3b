"""Whether two fingerprints show one photo: one affine map must lay their spots on each other."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from colpo_core.imaging.fingerprint import SIDE, SPOT, posed_positions, positions

# Copies agree in about 80% of their spots, and chance gives under 10%.
_MATCH_BITS = 18
_LEAST_MATCHES = 8
_LEAST_SPOTS = 24
_TOLERANCE = 1.5  # Pixels of the fingerprint's square.
_LEAST_AGREEMENT = 0.5
_NEIGHBOURHOOD = 20
_LEAST_LOCAL_AGREEMENT = 0.2


class _Spots(NamedTuple):
    codes: np.ndarray
    points: np.ndarray  # rows of x and y, from the frame's centre
    posed: np.ndarray
    reach: float  # the squared distance of the outermost one


def is_copy(one: bytes, other: bytes) -> bool:
    """Whether one affine map lays the spots of the two photos on each other, all over their overlap."""
    first, second = _unpack(one), _unpack(other)
    matrix = _align(first, second)
    if matrix is None:
        return False
    moved = cv2.transform(first.points[None], matrix)[0]
    points = moved[moved[:, 0] ** 2 + moved[:, 1] ** 2 <= second.reach]
    if len(points) < _LEAST_SPOTS:
        return False
    agrees = _squared_distances(second.points, points).min(axis=0) <= _TOLERANCE**2
    misses = len(points) - np.count_nonzero(agrees)
    if misses > len(points) * (1 - _LEAST_AGREEMENT):
        return False
    # A shared overlay agrees perfectly in some places, while the tissue beside it does not agree at all.
    most_local_misses = _NEIGHBOURHOOD - round(_NEIGHBOURHOOD * _LEAST_LOCAL_AGREEMENT)
    if misses <= most_local_misses:
        return True
    distances = _squared_distances(points, points)
    radii = np.sort(distances)[:, _NEIGHBOURHOOD - 1]
    return bool((distances[:, agrees] <= radii[:, None]).sum(axis=1).min() >= _NEIGHBOURHOOD - most_local_misses)


@lru_cache(maxsize=4096)
def _unpack(fingerprint: bytes) -> _Spots:
    spots = np.frombuffer(fingerprint, SPOT)
    places = positions(spots)
    points = places.astype(np.complex64).view(np.float32).reshape(-1, 2)
    return _Spots(spots["code"].copy(), points, posed_positions(spots), np.abs(places).max(initial=0) ** 2)


def _align(first: _Spots, second: _Spots) -> np.ndarray | None:
    alike = np.flatnonzero(np.bitwise_count(first.codes[:, None] ^ second.codes) <= _MATCH_BITS)
    i, j = np.divmod(alike, len(second.codes))
    nearby = np.abs(first.posed[i] - second.posed[j]) < SIDE / 4
    if np.count_nonzero(nearby) < _LEAST_MATCHES:
        return None
    source, target = first.points[i[nearby]], second.points[j[nearby]]
    matrix, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=_TOLERANCE, maxIters=200)
    return matrix if matrix is not None and np.count_nonzero(inliers) >= _LEAST_MATCHES else None


def _squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (rows[:, :1] - columns[:, 0].copy()) ** 2 + (rows[:, 1:] - columns[:, 1].copy()) ** 2
