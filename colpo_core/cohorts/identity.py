"""The one rule for who is the same woman. Folds, `reserve`, `evaluate`, `explain`, `adapt` and `delete` ask it.

Two rows are one woman if a chain of these joins them:

- They have the same photo, or near copies of one.
- They have the same identifier within a dataset: at one site, or at any if it was ingested with --shared-ids.
- They have the same identifier in two datasets that share identifiers. The dataset at hand says whether they do, and
  where it is silent, the other one. Where both are, datasets of different folders do not, and for those of one
  folder the user is asked.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from colpo_core.datasets.patients import unpadded
from colpo_core.datasets.words import name_key, quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import link
from colpo_core.store.catalog import Description, descriptions, find_dataset
from colpo_core.store.tables import IMAGES, NEAR_COPIES
from colpo_core.store.workspace import Workspace

WHO = ["dataset", "site", "patient", "image_id"]  # a row with no dataset is a photo alone


def same_women(
    workspace: Workspace,
    rows: pd.DataFrame,
    copies: pd.DataFrame | None = None,
    asked: np.ndarray | None = None,
    in_doubt_same: bool = False,
) -> np.ndarray:
    """Number the rows, with one number for each woman. The dataset at hand comes last.

    `copies` are further pairs of `image_id` and `other_image_id`. `asked` marks the rows that the caller cares about
    being matched with; a doubt that does not touch them stops nothing.
    """
    known, rows = descriptions(workspace), rows[WHO].reset_index(drop=True)
    photos = pd.concat([*_near_copies(workspace, list(known)), *([] if copies is None else [copies])])
    pairs = [_by_photo(rows, photos), *_within_datasets(rows, known)]
    doubtful = {}
    for other, own in combinations(rows.dataset.dropna().unique(), 2):
        said = [shares_identifiers(known.get(name)) for name in (own, other)]
        shared = next((answer for answer in said if answer is not None), None)
        if shared:
            pairs.append(_across(rows, other, own, by_site=False))
        elif shared is None and other in known and known[other].root == known[own].root:
            doubtful[other, own] = _across(rows, other, own, by_site=True)

    def numbered(pairs: list[np.ndarray]) -> np.ndarray:
        joined = np.concatenate(pairs)
        return link(max(len(rows), joined.max(initial=0) + 1), joined)[: len(rows)]

    if in_doubt_same:
        return numbered([*pairs, *doubtful.values()])
    women = numbered(pairs)
    for (other, own), maybe in doubtful.items():
        wider = numbered([*pairs, maybe])
        differs = wider != women if asked is None else np.isin(wider, wider[asked]) != np.isin(women, women[asked])
        if differs.any():
            twice = rows.patient.iloc[maybe[women[maybe[:, 0]] != women[maybe[:, 1]], 0]].unique()
            raise UserError(
                f"The datasets {other} and {own} come from one folder, and both have the patients {quoted(twice, 5)}. "
                f"Say whether those are the same women: ingest {own} again with --shared-ids or --no-shared-ids."
            )
    return women


def among_known(
    workspace: Workspace, known: pd.DataFrame, images: pd.DataFrame, copies: pd.DataFrame | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Number the women of `known` and of `images` alike, through all that their datasets now hold of them."""
    names = [name for name in known.dataset.dropna().unique() if name not in set(images.dataset.unique())]
    at_hand = known.dataset.isin(images.dataset.unique()).to_numpy()
    # Rows of the datasets at hand go last, since their word on shared identifiers comes first.
    parts = [known[~at_hand], *catalogued(workspace, names), known[at_hand], images]
    sizes = [len(part) for part in parts]
    asked = np.repeat([True, *[False] * (len(parts) - 3), True, False], sizes)
    women = same_women(workspace, pd.concat(part.reindex(columns=WHO) for part in parts), copies, asked)
    numbers = np.empty(len(known), int)
    numbers[np.argsort(at_hand, kind="stable")] = women[asked]
    return numbers, women[len(women) - len(images) :]


def is_known(
    workspace: Workspace, known: pd.DataFrame, images: pd.DataFrame, copies: pd.DataFrame | None = None
) -> pd.Series:
    """Which of `images` belong to a woman of `known`."""
    if known.empty or images.empty:
        return pd.Series(False, images.index)
    numbers, women = among_known(workspace, known, images, copies)
    return pd.Series(np.isin(women, numbers), images.index)


def shares_identifiers(description: Description | None) -> bool | None:
    """What the user said at ingest, or None."""
    return description.options.get("shared_ids") if description else None


def catalogued(workspace: Workspace, names: Sequence[str]) -> list[pd.DataFrame]:
    """The rows of those of these datasets that still exist."""
    found = (find_dataset(workspace, name, [IMAGES]) for name in names)
    return [one[IMAGES].select(WHO[1:]).to_pandas().assign(dataset=one.name) for one in found if one]


def _near_copies(workspace: Workspace, names: Sequence[str]) -> list[pd.DataFrame]:
    found = (find_dataset(workspace, name, [NEAR_COPIES]) for name in names)
    return [NEAR_COPIES.of([]).to_pandas(), *(one[NEAR_COPIES].to_pandas() for one in found if one)]


def _by_photo(rows: pd.DataFrame, copies: pd.DataFrame) -> np.ndarray:
    """Pairs in a graph whose first nodes are the rows, and whose others are the photos."""
    photos = len(rows) + pd.factorize(pd.concat([rows.image_id, copies.image_id, copies.other_image_id]))[0]
    return np.r_[np.c_[np.arange(len(rows)), photos[: len(rows)]], photos[len(rows) :].reshape(2, -1).T]


def _within_datasets(rows: pd.DataFrame, known: dict[str, Description]) -> Iterator[np.ndarray]:
    for name, own in rows.groupby("dataset"):
        yield _equal(own[["patient"] if shares_identifiers(known.get(str(name))) else ["site", "patient"]])


def _across(rows: pd.DataFrame, one: str, other: str, by_site: bool) -> np.ndarray:
    """Two sheets may differ in letter case and leading zeros."""
    both = rows[rows.dataset.isin([one, other])]
    keys = both.patient.map({name: unpadded(name_key(name)) for name in both.patient.dropna().unique()}).to_frame()
    keys = keys.assign(site=both.site if by_site else "")
    return _equal(keys[both.dataset.groupby([keys.patient, keys.site], dropna=False).transform("nunique") == 2])


def _equal(keys: pd.DataFrame) -> np.ndarray:
    """Each row that names a patient, paired with the first that has the same keys."""
    keys = keys[keys.patient.notna()]
    first = keys.index.to_series().groupby([keys[name] for name in keys], dropna=False).transform("first")
    return np.c_[keys.index, first].astype(int)
