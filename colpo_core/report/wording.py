"""The result in words, for the report and the model card alike."""

import math
from collections.abc import Iterable

import numpy as np

from colpo_core.evaluation.scoring import Estimate
from colpo_core.report.findings import Findings

FEW = 10  # patients of a class, below which its scores say little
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


def headline(findings: Findings) -> str:
    target, auroc, accuracy = findings.target, findings.metrics["auroc"], findings.metrics["accuracy"]
    who = findings.counted(len(findings.first_cases))
    right = f"{accuracy.value:.0%}, where always naming the commonest class gives {findings.baseline['accuracy']:.0%}"
    if math.isnan(auroc.value):
        return (
            f"On {who} that it had not seen, the model's accuracy is {right}. "
            "There is no AUROC, since not every class is among them"
            f"{' in any one fold' * findings.several_models}."
        )
    task = f"{len(target.classes)} classes apart"
    if target.positive is not None:
        task = f"“{target.positive}” from “{next(name for name in target.classes if name != target.positive)}”"
    return (
        f"On {who} that it had not seen, the model tells {task} with an AUROC of {auroc.value:.2f} "
        f"(95% interval {interval(auroc, 2)}), where chance gives 0.50. Its accuracy is {right}."
    )
