"""What a reader must know before she trusts the headline: each as a claim and its grounds."""

import re
from collections.abc import Iterator

import numpy as np

from colpo_core.evaluation.reliability import brier_score, brier_score_of_shares
from colpo_core.report.findings import Findings
from colpo_core.report.wording import FEW, interval, listed, with_interval

Caution = tuple[str, str]
CANCER = re.compile(
    r"(?<!pre)(?<!pre-)(?<!no )(?<!non-)(cancer|carcinoma|invasive|\bscc\b)(?!.*in situ)", re.IGNORECASE
)
MANY = 0.1  # of the patients: so many declined or unranked ones change what the scores mean


def cautions(findings: Findings) -> list[Caution]:
    checks = (_origin, _ranking, _answers, _calibration, _patients, _cancers, _confounding)
    return [*findings.notices, *(caution for check in checks for caution in check(findings))]


def _origin(findings: Findings) -> Iterator[Caution]:
    if findings.synthetic:
        yield "Synthetic data.", "The images were generated. The scores say nothing about real patients."
    if findings.external:
        yield (
            "Predictions from elsewhere.",
            "colpo cannot vouch for how they were made, nor that these patients took no part in training or tuning.",
        )


def _ranking(findings: Findings) -> Iterator[Caution]:
    auroc, cases = findings.metrics["auroc"], findings.first_cases
    if np.isfinite(auroc.value) and not auroc.low > 0.5:
        yield "No better than chance.", "The interval of the AUROC does not lie above 0.5."
    if auroc.value == 1:
        yield "A perfect AUROC.", "Check that nothing but the cervix gives the label away, such as text on the photos."
    present = np.unique(cases.labels)
    unranked = int((~np.any([cases.ranking(number).kept for number in present], axis=0)).sum())
    if len(present) > 1 and unranked > MANY * len(cases):
        yield (
            "Folds with one class.",
            f"The AUROC leaves out {findings.counted(unranked)} of {len(cases):,}: their folds hold one class, and the "
            "scores of different folds' models cannot be ranked together. Use fewer and larger folds.",
        )


def _answers(findings: Findings) -> Iterator[Caution]:
    target, cases, asked = findings.target, findings.cases, findings.recipe.sensitivity
    never = [f"“{target.classes[number]}”" for number in np.setdiff1d(cases.labels, cases.predicted)]
    if never:
        yield "A class is never predicted.", f"No {findings.unit} was given the answer {listed(never, 'or')}."
    if target.positive is None:
        return
    sensitivity, specificity = findings.metrics["sensitivity"], findings.metrics["specificity"]
    remedy = "For screening, train with --set sensitivity=0.9."
    if findings.evaluated or findings.external or asked:
        remedy = "The threshold does not suit these patients."
    if sensitivity.value < 0.5:
        yield (
            f"Most “{target.positive}” {findings.unit}s are missed.",
            f"Sensitivity is {with_interval(sensitivity)}. {remedy}",
        )
    elif sensitivity.high < asked:
        yield (
            "Sensitivity is below what was asked.",
            f"It is {with_interval(sensitivity)}, and the threshold was set for {asked:g}. {remedy}",
        )
    if specificity.value < 0.5:
        yield (
            f"Most “{target.classes[findings.negative]}” {findings.unit}s are called “{target.positive}”.",
            f"Specificity is {specificity.value:.2f} (95% interval {interval(specificity, 2)}).",
        )


def _calibration(findings: Findings) -> Iterator[Caution]:
    cases = findings.cases
    own, constant = (
        brier_score(cases.labels, cases.probabilities),
        brier_score_of_shares(cases.labels, len(findings.target.classes)),
    )
    if 0 < round(constant, 3) < round(own, 3):
        yield (
            "The probabilities are worse than the prevalence alone.",
            f"Their Brier score is {own:.3f}, and giving everyone the share of each class scores {constant:.3f}. "
            "Do not read them as risks.",
        )


def _patients(findings: Findings) -> Iterator[Caution]:
    target, cases = findings.target, findings.first_cases
    sizes = np.bincount(cases.labels, minlength=len(target.classes))
    if sizes.min() < FEW:
        rarest = f"“{target.classes[sizes.argmin()]}” has {findings.counted(sizes.min(), f'scored {findings.unit}')}"
        yield "Few patients.", f"The class {rarest}, so a few more could change every score."
    if (declined := len(findings.declined_cases)) > MANY * (declined + len(cases)):
        yield (
            f"Many {findings.unit}s got no answer.",
            f"The model declined {findings.counted(declined)} of {declined + len(cases):,}, whom no score includes.",
        )
    if unverified := int(findings.unverified[findings.cases.repeat == 0].sum()):
        verified = findings.cases[~findings.unverified].statistic("auroc", target.positive_number).estimate
        yield (
            "Unverified negatives.",
            f"Of the {sizes[findings.negative]:,} that count as “{target.classes[findings.negative]}”, "
            f"{findings.counted(unverified)} had no reference test, such as a biopsy. "
            f"Without them the AUROC is {with_interval(verified)}.",
        )


def _cancers(findings: Findings) -> Iterator[Caution]:
    if findings.study.grade is None or findings.target.positive is None:
        return
    cases, grades = findings.first_cases, findings.study.grade
    names = [name for name in grades.cat.categories if CANCER.search(name)]
    cancers = grades.reindex(cases.cases).isin(names).to_numpy() & (cases.labels != findings.negative)
    missed = int((cases.predicted[cancers] == findings.negative).sum())
    if missed:
        yield (
            "Cancers are missed.",
            f"Of {findings.counted(cancers.sum())} with cancer, {findings.counted(missed)} got the answer "
            f"“{findings.target.classes[findings.negative]}”{findings.in_first_repeat}.",
        )
    if declined := int(findings.declined_grades.isin(names).sum()):
        yield "Cancers got no answer.", f"The model declined {findings.counted(declined)} with cancer."


def _confounding(findings: Findings) -> Iterator[Caution]:
    for name, subgroups in findings.subgroups.items():
        found = subgroups.aurocs
        if found["alone"].low > 0.5 and found["model_less_alone"].low <= 0:
            yield (
                f"The model is not shown to beat {name} alone.",
                f"Its AUROC differs from that column's by {with_interval(found['model_less_alone'], signed=True)}.",
            )
    if (sites := findings.site_check) and sites.confounded:
        yield (
            "The model may be recognising the site.",
            f"The features tell the sites apart (AUROC {sites.site_from_features:.2f}), and the site alone predicts "
            f"the label (AUROC {sites.label_from_site:.2f}). Judge by the scores within each site, and validate "
            "on a site that was left out.",
        )
