"""The result in two sentences, for the report and the model card alike."""

import math

from colpo_core.report.findings import Findings
from colpo_core.report.wording import interval


def headline(findings: Findings) -> str:
    target, auroc, accuracy = findings.target, findings.metrics["auroc"], findings.metrics["accuracy"]
    who = findings.counted(len(findings.first_cases)) + " that it had not seen" * (not findings.external)
    right = f"{accuracy.value:.0%}, where always naming the commonest class gives {findings.baseline['accuracy']:.0%}"
    if math.isnan(auroc.value):
        return (
            f"On {who}, the model's accuracy is {right}. "
            "There is no AUROC, since not every class is among them"
            f"{' in any one fold' * findings.several_models}."
        )
    task = f"{len(target.classes)} classes apart"
    if target.positive is not None:
        task = f"“{target.positive}” from “{next(name for name in target.classes if name != target.positive)}”"
    return (
        f"On {who}, the model tells {task} with an AUROC of {auroc.value:.2f} "
        f"(95% interval {interval(auroc, 2)}), where chance gives 0.50. Its accuracy is {right}."
    )
