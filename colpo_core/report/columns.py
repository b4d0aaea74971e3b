"""Label columns as ordered categories: their spellings, their numbers and their bands."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from colpo_core.datasets.severity import in_order
from colpo_core.datasets.words import results, usual_spellings, value_key

FREE_TEXT = 500  # a column with more different words is not worth tidying
BANDS = 3


def as_levels(values: pd.Series, declared: Sequence[str] = ()) -> pd.Series:
    """Stored text as ordered categories, each in one spelling. Blanks and the likes of "unknown" are NaN."""
    counts = values.value_counts()
    numbers = _parsed(counts.index).dropna()
    words = counts.drop(numbers.index)
    if len(words) > FREE_TEXT:
        return values.astype(pd.CategoricalDtype(counts.index, ordered=True))
    known = {value_key(name): name for name in declared}
    usual = usual_spellings(Counter(words[results(words.index)].to_dict()))
    spelling = {word: known.get(value_key(word), common) for word, common in usual.items()}
    first = numbers.drop_duplicates().sort_values()
    spelling |= numbers.map(pd.Series(first.index, first)).to_dict()
    present = set(spelling.values())
    order = [*(name for name in declared if name in present), *first.index, *in_order(present - set(first.index))]
    return values.map(spelling).astype(pd.CategoricalDtype(list(dict.fromkeys(order)), ordered=True))


def as_numbers(levels: pd.Series) -> pd.Series | None:
    """None unless every value is a number."""
    numbers = _parsed(levels.cat.categories)
    if numbers.isna().any():
        return None
    return pd.Series(np.append(numbers, np.nan)[levels.cat.codes], levels.index, name=levels.name)


def not_numbers(levels: pd.Series) -> list[str]:
    return levels.cat.categories[_parsed(levels.cat.categories).isna()].tolist()


def in_bands(numbers: pd.Series, cuts: Sequence[float] = ()) -> pd.Series:
    """Each band starts at a cut. Without cuts, they are the thirds of the values."""
    if not cuts:
        thirds = numbers.quantile(np.arange(1, BANDS) / BANDS, interpolation="higher")
        cuts = [cut for cut in thirds if cut > numbers.min()] or [numbers[numbers > numbers.min()].min()]
    cuts = sorted(set(cuts))
    shown = [f"{cut:.10g}" for cut in cuts]
    names = [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more"]
    return pd.cut(numbers, [-np.inf, *cuts, np.inf], right=False, labels=names).cat.remove_unused_categories()


def _parsed(texts: pd.Index) -> pd.Series:
    """A comma is a decimal mark, unless it may part thousands."""
    pointed = texts.astype(str).str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$|^(-?0),(\d{3})$", r"\1\3.\2\4", regex=True)
    numbers = pd.Series(pd.to_numeric(pointed, errors="coerce"), texts, float)
    return numbers.where(np.isfinite(numbers))
