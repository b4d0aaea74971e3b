"""Near copies of photos, found from their fingerprints: sorting proposes pairs and geometry decides."""

from collections import defaultdict, deque
from collections.abc import Sequence

import cv2
import numpy as np

from colpo_core.imaging.fingerprint import SIDE, SPOT, posed_positions, positions

# Proposing pairs.
_GRID = 4  # Spots are compared within the cells of a grid with this many columns and rows.
_SORTS = range(0, 32, 4)
_WINDOW = 6
_CROWD = 24  # A code with about this many look-alikes is common.
_VOTE_BITS = 11  # Codes that differ in no more bits look alike.
_LEAST_VOTES = 3
_BATCH = 200_000

# Deciding. Copies agree in about 80% of their spots, and chance gives under 10%.
_MATCH_BITS = 18
_LEAST_MATCHES = 8
_LEAST_SPOTS = 24
_TOLERANCE = 1.5  # Pixels of the fingerprint's square.
_LEAST_AGREEMENT = 0.5
_NEIGHBOURHOOD = 20
_LEAST_LOCAL_AGREEMENT = 0.2


def near_copies(new: Sequence[bytes], known: Sequence[bytes] = ()) -> list[tuple[int, int]]:
    """Sorted pairs (i, j) with i < j, where i indexes `new` and j indexes `new` followed by `known`.

    Many copies of one photo come back as a connected group, not as every possible pair. Even so, each
    new copy of a known photo is paired with a known one.
    """
    if not len(new):
        return []
    photos = [*new, *known]
    pairs = {(i, j) for i, j in _candidates(photos, len(new)) if _is_copy(photos[i], photos[j])}
    pairs |= {(i, j) for i, j in _known_through_others(pairs, len(new)) if _is_copy(photos[i], photos[j])}
    return sorted(pairs)


def _known_through_others(pairs: set[tuple[int, int]], new: int) -> set[tuple[int, int]]:
    """For each new photo that reaches a known one only through other new photos, that pair."""
    linked = defaultdict(list)
    for i, j in sorted(pairs):
        linked[i].append(j)
        linked[j].append(i)
    nearest_known = {photo: photo for photo in linked if photo >= new}
    queue = deque(nearest_known)
    while queue:
        photo = queue.popleft()
        for other in linked[photo]:
            if other not in nearest_known:
                nearest_known[other] = nearest_known[photo]
                queue.append(other)
    return {(i, j) for i, j in nearest_known.items() if i < new} - pairs


def _candidates(photos: list[bytes], new: int) -> list[tuple[int, int]]:
    """Pairs of photos in which several spots look alike and lie in the same part of the frame."""
    spots = np.frombuffer(b"".join(photos), SPOT)
    if not len(spots):
        return []
    counts = np.array([len(photo) for photo in photos]) // SPOT.itemsize
    owners = np.repeat(np.arange(len(photos), dtype=np.int32), counts)
    cells = np.concatenate([_cells(spots[start : start + _BATCH]) for start in range(0, len(spots), _BATCH)])
    groups = [np.flatnonzero(cells == cell).astype(np.uint32) for cell in range(_GRID**2)]

    # A caption or a crosshair recurs in every photo of a device, and would propose all their pairs.
    # Where most of a photo recurs, though, it is the photo itself that has many copies.
    common = np.zeros(len(spots), bool)
    for group in groups:
        common[group] = _is_common(spots["code"][group])
    much_copied = np.bincount(owners[common], minlength=len(photos)) > counts / 2
    useful = ~common | much_copied[owners]

    votes = []
    for group in groups:
        members = group[useful[group]]
        first, second = _look_alikes(spots["code"][members], owners[members], new)
        votes.append(first * len(photos) + second)
    pairs, tally = np.unique(np.concatenate(votes), return_counts=True)
    return [divmod(pair, len(photos)) for pair in pairs[tally >= _LEAST_VOTES].tolist()]


def _cells(spots: np.ndarray) -> np.ndarray:
    column, row = ((_xy(posed_positions(spots)) / SIDE + 0.5) * _GRID).astype(np.uint8).T
    return row * _GRID + column


def _sort(codes: np.ndarray, first_bit: int) -> np.ndarray:
    """The order of the codes by their 32 steadiest bits, read round from `first_bit`."""
    steady = codes & 0xFFFFFFFF
    keys = (steady << 32 | steady) >> first_bit << 32
    return np.sort(keys | np.arange(len(codes), dtype=np.uint64)).astype(np.uint32)


def _alike(codes: np.ndarray, gap: int) -> np.ndarray:
    """The places whose code is nearly the one `gap` further on."""
    return np.flatnonzero(np.bitwise_count(codes[:-gap] ^ codes[gap:]) <= _VOTE_BITS)


def _is_common(codes: np.ndarray) -> np.ndarray:
    common = np.zeros(len(codes), bool)
    for first_bit in _SORTS:
        order = _sort(codes, first_bit)
        places = _alike(codes[order], _CROWD)
        common[order[places]] = common[order[places + _CROWD]] = True
    return common


def _look_alikes(codes: np.ndarray, owners: np.ndarray, new: int) -> tuple[np.ndarray, np.ndarray]:
    """The two owners of each pair of similar codes that some sorting brings within a window.

    The window is fixed, so the work grows with the number of codes and not with its square.
    """
    found = []
    for first_bit in _SORTS:
        order = _sort(codes, first_bit)
        ordered = codes[order]
        for gap in range(1, _WINDOW + 1):
            places = _alike(ordered, gap)
            one, other = order[places].astype(np.int64), order[places + gap]
            found.append(np.minimum(one, other) << 32 | np.maximum(one, other))
    pairs = np.unique(np.concatenate(found))
    first, second = owners[pairs >> 32].astype(np.int64), owners[pairs & 0xFFFFFFFF]
    wanted = (first < new) & (first != second)
    return first[wanted], second[wanted]


def _is_copy(one: bytes, other: bytes) -> bool:
    """Whether one affine map lays the spots of the two photos on each other, all over their overlap."""
    first, second = np.frombuffer(one, SPOT), np.frombuffer(other, SPOT)
    matrix = _align(first, second)
    if matrix is None:
        return False
    here, there = (_xy(positions(first)) @ matrix[:, :2].T + matrix[:, 2]) @ (1, 1j), positions(second)
    close = np.abs(here[:, None] - there) <= _TOLERANCE
    overlap = np.abs(here) <= np.abs(there).max()
    points, agrees = here[overlap], close.any(axis=1)[overlap]
    if len(points) < _LEAST_SPOTS:
        return False
    # A shared overlay agrees perfectly in some places, while the tissue beside it does not agree at all.
    neighbours = np.argsort(np.abs(points[:, None] - points))[:, :_NEIGHBOURHOOD]
    return agrees.mean() >= _LEAST_AGREEMENT and agrees[neighbours].mean(axis=1).min() >= _LEAST_LOCAL_AGREEMENT


def _align(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    i, j = np.nonzero(np.bitwise_count(first["code"][:, None] ^ second["code"]) <= _MATCH_BITS)
    nearby = np.abs(posed_positions(first[i]) - posed_positions(second[j])) < SIDE / 4
    if nearby.sum() < _LEAST_MATCHES:
        return None
    source, target = _xy(positions(first[i[nearby]])), _xy(positions(second[j[nearby]]))
    matrix, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=_TOLERANCE, maxIters=200)
    return matrix if matrix is not None and inliers.sum() >= _LEAST_MATCHES else None


def _xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=1)
