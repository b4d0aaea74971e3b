"""The way from a dataset's files to the scored patients, with every exclusion."""

import re
from dataclasses import dataclass

import pandas as pd

from colpo_core.evaluation.scoring import answered
from colpo_core.report.findings import Findings

MOST_REASONS = 8


@dataclass(frozen=True)
class Step:
    words: str
    images: int
    cases: int | None  # of an exclusion, those that it takes out whole. None where the run did not record them
    excluded: bool = False


def flow(findings: Findings) -> list[Step]:
    """Each stage, followed by the exclusions that lead to the next. Counts are of the first repeat."""
    images, held_out, lost = findings.images, findings.first_repeat, findings.left_out_cases
    cases = images.case_id.nunique()
    before = [
        Step(f"Left out: {_worded(reason, findings)}", int(count), None if lost is None else lost.get(reason, 0), True)
        for reason, count in findings.left_out.items()
    ]
    everyone = None if lost is None and before else cases + sum(step.cases or 0 for step in before)
    after = [Step("Used for training only", len(images) - len(held_out), cases - held_out.case_id.nunique(), True)]
    # A case with no answer counts under the reason of its first declined image.
    reasons = reasons_declined(held_out, findings)
    case_ids = held_out.case_id[reasons.index]
    whole = reasons[case_ids.isin(findings.declined_cases.case_id) & ~case_ids.duplicated()].value_counts()
    after += [Step(f"Declined: {why}", n, int(whole.get(why, 0)), True) for why, n in reasons.value_counts().items()]
    after.append(Step("No answer from the images together", 0, len(findings.declined_cases) - int(whole.sum()), True))
    return [
        Step("Files and sheet rows", len(images) + sum(step.images for step in before), everyone),
        *before,
        Step("In the study", len(images), cases),
        *(step for step in after if step.images or step.cases),
        Step("Scored", len(answered(held_out)), len(findings.first_cases)),
    ]


def reasons_declined(predictions: pd.DataFrame, findings: Findings) -> pd.Series:
    """Of the rows with no answer. Rare reasons are joined, since they can quote a patient's value."""
    reasons = predictions.reason[predictions.predicted.isna()].fillna("no reason given")
    counts = predictions.case_id[reasons.index].groupby(reasons).nunique().sort_values(ascending=False, kind="stable")
    named = [reason for reason, count in counts.head(MOST_REASONS).items() if not findings.hides(count)]
    return reasons.where(reasons.isin(named), "other reasons")


def _worded(reason: str, findings: Findings) -> str:
    return re.sub(r' \(".*', "", reason) if findings.anonymous else reason
