"""Numbers and lists in words."""

import math
from collections.abc import Iterable

import numpy as np

from colpo_core.evaluation.intervals import Estimate

FEW = 10  # patients of a class, below which its scores say little
DISCLAIMER = "Made by colpo, which is research software and not a medical device."
_NAMES = {"auroc": "AUROC", "f1": "F1"}
_MOST_LISTED = 6


def metric_name(name: str) -> str:
    return _NAMES.get(name, name.replace("_", " ").capitalize())


def number(value: float, digits: int = 3, signed: bool = False) -> str:
    return f"{value:{'+' * signed}z.{digits}f}" if math.isfinite(value) else "n/a"


def interval(estimate: Estimate, digits: int = 3, signed: bool = False) -> str:
    """Empty where there is none."""
    ends = (estimate.low, estimate.high)
    return (
        " to ".join(number(end, digits, signed) for end in ends) if np.isfinite([estimate.value, *ends]).all() else ""
    )


def with_interval(estimate: Estimate, signed: bool = False) -> str:
    """For a sentence."""
    ends = interval(estimate, 2, signed)
    return number(estimate.value, 2, signed) + (f" (95% interval {ends})" if ends else "")


def listed(things: Iterable[object], last: str = "and") -> str:
    words = [str(thing) for thing in things]
    if len(words) > _MOST_LISTED + 1:
        words[_MOST_LISTED:] = [f"{len(words) - _MOST_LISTED} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def cell_text(cell: str | float | Estimate, digits: int = 3, signed: bool = False) -> str:
    """A table's cell, without its interval."""
    if isinstance(cell, Estimate):
        return number(cell.value, 3, signed)
    return cell if isinstance(cell, str) else number(cell, digits) if isinstance(cell, float) else f"{cell:,}"


def printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
