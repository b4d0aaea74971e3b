"""The result in words, for the report and the model card alike."""

import math
from collections.abc import Iterable

import numpy as np

from colpo_core.datasets.words import counted
from colpo_core.evaluation.scoring import Estimate
from colpo_core.report.findings import Findings

FEW = 10  # patients of a class, below which a bootstrap interval is too narrow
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


def listed(things: Iterable[object], last: str = "and") -> str:
    words = [str(thing) for thing in things]
    if len(words) > _MOST_LISTED + 1:
        words[_MOST_LISTED:] = [f"{len(words) - _MOST_LISTED} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def headline(findings: Findings) -> str:
    target, auroc, accuracy = findings.target, findings.metrics["auroc"], findings.metrics["accuracy"]
    who = counted(len(findings.scored[0].labels), findings.unit)
    right = f"{accuracy.value:.0%}, where always naming the commonest class gives {findings.baseline['accuracy']:.0%}"
    if math.isnan(auroc.value):
        return (
            f"On {who} that it had not seen, the model's accuracy is {right}. "
            "There is no AUROC, since not every class is among them."
        )
    task = f"{len(target.classes)} classes apart"
    if target.positive is not None:
        task = f"“{target.positive}” from “{next(name for name in target.classes if name != target.positive)}”"
    return (
        f"On {who} that it had not seen, the model tells {task} with an AUROC of {auroc.value:.2f} "
        f"(95% interval {interval(auroc, 2)}), where chance gives 0.50. Its accuracy is {right}."
    )


def cautions(findings: Findings) -> list[tuple[str, str]]:
    """What a reader must know before she trusts the headline: each as a claim and its grounds."""
    found = list(findings.notices)
    if findings.synthetic:
        found.append(("Synthetic data.", "The images were generated. The scores say nothing about real patients."))
    auroc, labels = findings.metrics["auroc"], findings.scored[0].labels
    if math.isfinite(auroc.value) and not auroc.low > 0.5:
        found.append(("No better than chance.", "The interval of the AUROC does not lie above 0.5."))
    sizes = np.bincount(labels, minlength=len(findings.target.classes))
    if sizes.min() < FEW:
        rarest = f"“{findings.target.classes[sizes.argmin()]}” has {counted(sizes.min(), f'scored {findings.unit}')}"
        found.append(("Few patients.", f"The class {rarest}, so the intervals understate the uncertainty."))
    elif auroc.low == 1:
        found.append(("A perfect AUROC.", "Resampling cannot vary it, so its interval understates the uncertainty."))
    if (sites := findings.site_check) and sites.confounded:
        grounds = (
            f"The features tell the sites apart (AUROC {sites.site_from_features:.2f}), and the site alone predicts "
            f"the label (AUROC {sites.label_from_site:.2f}). Judge by the scores within each site, and validate "
            "on a site that was left out."
        )
        found.append(("The model may be recognising the site.", grounds))
    return found
