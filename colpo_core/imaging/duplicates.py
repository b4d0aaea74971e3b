"""Near copies of photos, found from their fingerprints: sorting proposes pairs and geometry decides."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from colpo_core.imaging.alignment import is_copy
from colpo_core.imaging.fingerprint import SIDE, SPOT, posed_positions
from colpo_core.progress import progress

T = TypeVar("T")
Pair = tuple[int, int]

_GRID = 4  # Spots are compared within the cells of a grid with this many columns and rows.
_SORTS = range(0, 32, 4)
_WINDOW = 6
_CROWD = 24  # A code with about this many look-alikes is common.
_VOTE_BITS = 11  # Codes that differ in no more bits look alike.
_LEAST_VOTES = 3
_BATCH = 200_000
_SMALL_GROUP = 6  # Groups of no more copies are listed with all their pairs.
_QUIET_BELOW = 500  # new photos; fewer need no progress bar


def near_copies(new: Sequence[bytes], known: Sequence[bytes] = ()) -> list[tuple[int, int]]:
    """Sorted pairs (i, j) with i < j, where i indexes `new` and j indexes `new` followed by `known`.

    Many copies of one photo come back as a connected group, not as every possible pair. New photos are never
    connected through a known one alone, and each new copy of a known photo is paired with a known one.
    """
    if not len(new):
        return []
    search = _Search([*new, *known], len(new))
    # A quick first round joins the bulk of each large group, whose countless pairs the full round then skips.
    search.join(_SORTS[::4], window=1)
    search.join(_SORTS, _WINDOW)
    search.check(sorted(_known_through_others(search.pairs, len(new))))
    return sorted(search.pairs)


class _Search:
    def __init__(self, photos: list[bytes], new: int) -> None:
        self.photos, self.new = photos, new
        self.pairs: set[Pair] = set()
        self._checked: set[Pair] = set()
        self._groups = [[photo] for photo in range(new)]  # photos of one group share one list
        self._cells = _spots_by_cell(photos)

    def join(self, sorts: Sequence[int], window: int) -> None:
        """Check the proposed pairs, likeliest first, but for those that would add nothing to a large group."""
        proposed, groups = self._propose(sorts, window), self._groups
        for i, j in self._shown([(i, j) for i, j in proposed if j < self.new], "Checking copies", "pair"):
            if groups[i] is not groups[j] and self._is_copy(i, j):
                self._merge(i, j)
        linked = {(groups[i][0], j) for i, j in self.pairs if j >= self.new}
        rest = [(i, j) for i, j in proposed if j >= self.new or self._is_small(i)]
        for i, j in self._shown(rest, "Checking copies", "pair"):
            if (self._is_small(i) or (groups[i][0], j) not in linked) and self._is_copy(i, j):
                linked.add((groups[i][0], j))

    def check(self, pairs: list[Pair]) -> None:
        for i, j in self._shown(pairs, "Checking copies", "pair"):
            self._is_copy(i, j)

    def _propose(self, sorts: Sequence[int], window: int) -> list[Pair]:
        """Pairs of photos in which several spots look alike and lie in the same part of the frame, by their votes."""
        count = len(self.photos)
        teams = np.full(count, -1, np.int32)  # photos of one team are not compared, and the known ones are one
        teams[: self.new] = [i if self._is_small(i) else self._groups[i][0] for i in range(self.new)]
        votes = []
        for codes, owners in self._shown(self._cells, "Looking for copies", "part"):
            first, second = _look_alikes(codes, teams[owners], sorts, window)
            votes.append(owners[first].astype(np.int64) * count + owners[second])
        pairs, tally = np.unique(np.concatenate(votes), return_counts=True)
        pairs, tally = pairs[tally >= _LEAST_VOTES], tally[tally >= _LEAST_VOTES]
        return [divmod(pair, count) for pair in pairs[np.argsort(-tally, kind="stable")].tolist()]

    def _is_copy(self, i: int, j: int) -> bool:
        if (i, j) not in self._checked:
            self._checked.add((i, j))
            if is_copy(self.photos[i], self.photos[j]):
                self.pairs.add((i, j))
        return (i, j) in self.pairs

    def _merge(self, i: int, j: int) -> None:
        smaller, larger = sorted((self._groups[i], self._groups[j]), key=len)
        larger += smaller
        for photo in smaller:
            self._groups[photo] = larger

    def _is_small(self, photo: int) -> bool:
        return len(self._groups[photo]) <= _SMALL_GROUP

    def _shown(self, items: Sequence[T], doing: str, unit: str) -> Iterator[T]:
        if self.new < _QUIET_BELOW or not items:
            yield from items
            return
        with progress(len(items), doing, unit) as bar:
            bar.leave = False
            for item in items:
                yield item
                bar.update()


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


def _spots_by_cell(photos: list[bytes]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each cell of the grid, the codes of the spots that are worth comparing, and their photos."""
    spots = np.frombuffer(b"".join(photos), SPOT)
    counts = np.array([len(photo) for photo in photos]) // SPOT.itemsize
    owners = np.repeat(np.arange(len(photos), dtype=np.int32), counts)
    cells = np.concatenate([_cells(spots[start : start + _BATCH]) for start in range(0, len(spots) + 1, _BATCH)])
    groups = [np.flatnonzero(cells == cell).astype(np.uint32) for cell in range(_GRID**2)]

    # A caption or a crosshair recurs in every photo of a device, and would propose all their pairs.
    # Where most of a photo recurs, though, it is the photo itself that has many copies.
    common = np.zeros(len(spots), bool)
    for group in groups:
        common[group] = _is_common(spots["code"][group])
    much_copied = np.bincount(owners[common], minlength=len(photos)) > counts / 2
    useful = ~common | much_copied[owners]
    members = (group[useful[group]] for group in groups)
    return [(spots["code"][kept], owners[kept]) for kept in members]


def _cells(spots: np.ndarray) -> np.ndarray:
    posed = posed_positions(spots)
    column, row = (((part / SIDE + 0.5) * _GRID).astype(np.uint8) for part in (posed.real, posed.imag))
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


def _look_alikes(
    codes: np.ndarray, teams: np.ndarray, sorts: Sequence[int], window: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of similar codes, of different teams, that some sorting brings within a window.

    The window is fixed, so the work grows with the number of codes and not with its square.
    """
    found = []
    for first_bit in sorts:
        order = _sort(codes, first_bit)
        ordered, ordered_teams = codes[order], teams[order]
        for gap in range(1, window + 1):
            places = _alike(ordered, gap)
            places = places[ordered_teams[places] != ordered_teams[places + gap]]
            one, other = order[places].astype(np.int64), order[places + gap]
            found.append(np.minimum(one, other) << 32 | np.maximum(one, other))
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, pairs & 0xFFFFFFFF
