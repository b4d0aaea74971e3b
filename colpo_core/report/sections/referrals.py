"""What referring by the model would do: thresholds, net benefit, grades, and declined and unverified cases."""

from dataclasses import replace

import numpy as np

from colpo_core.evaluation.decisions import Referrals, at_prevalence
from colpo_core.evaluation.intervals import share
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.scoring import scored
from colpo_core.report.document import EMPTY, Block, Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.findings import Findings
from colpo_core.report.groups import HIDDEN_CELL
from colpo_core.report.study_figures import decision_curve

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WOMEN = 1000
RATES = ("sensitivity", "specificity")


def referrals(findings: Findings) -> Section:
    blocks: list[Block] = [by_grade(findings), other_counts(findings)]
    if findings.target.positive is not None and len(np.unique(findings.cases.labels)) == 2:
        blocks = [_which_prevalence(findings), thresholds(findings), *net_benefit(findings), *blocks]
    return Section("Referrals and missed cases", blocks)


def _sample(findings: Findings) -> tuple[np.ndarray, np.ndarray, float]:
    """Who is positive, each probability of that, and the prevalence to report at."""
    number = 1 - findings.negative
    positive = findings.cases.labels == number
    return positive, findings.cases.probabilities[:, number], findings.study.prevalence or float(positive.mean())


def _which_prevalence(findings: Findings) -> str:
    positive, _, prevalence = _sample(findings)
    said = (
        f"To refer a woman is to answer “{findings.target.positive}”, which {positive.mean():.1%} of this cohort are."
    )
    if findings.study.prevalence:
        return (
            f"{said} The thresholds and the decision curve are for a prevalence of {100 * prevalence:.3g}%. They "
            "assume that sensitivity and specificity carry over, though screening finds milder cases."
        )
    return f"{said} A screening population has far fewer than an atlas or a clinic: set its share with --prevalence."


def thresholds(findings: Findings) -> Table:
    (positive, stated, prevalence), cases, number = _sample(findings), findings.cases, 1 - findings.negative
    rules = {"The model's own": cases.predicted == number} | {f"{cut:g}": stated >= cut for cut in THRESHOLDS}
    rows: list[list[Cell]] = []
    for name, referred in rules.items():
        found = Referrals.of(positive, referred, prevalence)
        rates = replace(cases, predicted=np.where(referred, number, 1 - number)).metrics(number, RATES).values()
        values = (f"{value:.3f}" if np.isfinite(value) else "n/a" for value in (found.ppv, found.npv))
        rows.append([name, *rates, *values, *(WOMEN * n for n in (found.referred, found.needless, found.missed))])
    header = ["Threshold", "Sensitivity", "Specificity", "PPV", "NPV", "Referred", "Referred needlessly", "Missed"]
    note = (
        f"Per {WOMEN:,} women, of whom {WOMEN * prevalence:.4g} are “{findings.target.positive}”. A threshold that is "
        "picked from this table will do less well on other patients."
    )
    return Table(header, rows, "thresholds", "Thresholds.", note, digits=1)


def net_benefit(findings: Findings) -> tuple[Plot, Table]:
    positive, stated, prevalence = _sample(findings)
    risks = np.arange(1, 81) / 100 * (1 if prevalence > 0.1 else 0.25)
    scales = {"Model's probability": stated}
    if findings.study.prevalence:
        assumed = 0.5 if findings.recipe.balance else float(positive.mean())
        scales["Probability moved to this prevalence"] = at_prevalence(stated, assumed, prevalence)
    benefits = {
        name: [Referrals.of(positive, values >= risk, prevalence).net_benefit(risk) for risk in risks]
        for name, values in scales.items()
    }
    fixed = {
        "Model's own threshold": findings.cases.predicted != findings.negative,
        "Refer all": np.ones_like(positive),
    }
    for name, referred in fixed.items():
        benefits[name] = list(map(Referrals.of(positive, referred, prevalence).net_benefit, risks))
    note = (
        "Cases found for each woman tested, less needless referrals at the odds of the risk. The model helps where it "
        "lies above referring all and referring nobody."
    )
    rows: list[list[Cell]] = [
        [f"{risks[n]:.3g}", *(float(values[n]) for values in benefits.values())] for n in (3, 7, 11, 19, 39, 59, 79)
    ]
    return (
        Plot(drawn(decision_curve(risks, benefits, prevalence)), "decision_curve", "Decision curve.", note),
        Table(["Risk", *benefits], rows, "net_benefit", "Net benefit.", "Referring nobody has 0.", digits=4),
    )


def by_grade(findings: Findings) -> Table:
    if (groups := findings.grades) is None:
        return EMPTY
    target, rows = findings.target, []
    declined = findings.declined_grades.value_counts()
    for level, name in enumerate(groups.names):
        own, count = groups[level], groups.cells[level][-1]
        hits = own.predicted == (own.labels if target.positive is None else target.positive_number)
        wrong = int((own.predicted != own.labels)[own.repeat == 0].sum())
        found: list[Cell] = [share(hits, own.groups).estimate, findings.cell(wrong)]
        classes = ", ".join(target.classes[n] for n in np.unique(own.labels))
        hidden = findings.hides(groups.counts[level, -1])
        rows.append(
            [name, classes, count, *([HIDDEN_CELL] * 2 if hidden else found), findings.cell(declined.get(name, 0))]
        )
    if not findings.anonymous:
        rows += [[name, "", 0, np.nan, 0, int(n)] for name, n in declined.items() if n and name not in groups.names]
    answer = "Right answers" if target.positive is None else f"Called “{target.positive}”"
    header = ["Grade", "Class", f"{findings.unit.capitalize()}s", answer, "Wrong", "Declined"]
    note = f"By {findings.study.grade.name}, with 95% intervals."  # type: ignore[union-attr]
    note += " For a positive grade, the share is the sensitivity." * (target.positive is not None)
    return Table(header, rows, "by_grade", "By grade.", note, text=(0, 1), style="inline")


def other_counts(findings: Findings) -> Table:
    """The scores again, with declined cases referred and without unverified negatives."""
    analyses = {"As above": findings.cases}
    if len(findings.declined_cases) and findings.target.positive is not None:
        analyses[f"Declined {findings.unit}s are referred"] = _with_declined_referred(findings)
    if findings.unverified.any():
        analyses["Without unverified negatives"] = findings.cases[~findings.unverified]
    names = ("auroc", *RATES, "precision", "npv")
    rows: list[list[Cell]] = [
        [
            name,
            findings.cell(int((one.repeat == 0).sum())),
            *one.metrics(findings.target.positive_number, names).values(),
        ]
        for name, one in analyses.items()
    ]
    note = "At this cohort's prevalence."
    if len(findings.declined_cases) and findings.target.positive is not None:
        note += (
            " A woman who gets no answer has to be seen by someone, so she counts as positive, with the highest score."
        )
    if findings.unverified.any():
        note += (
            " Negatives with no reference test may hide disease. Those who had one looked suspicious, so the "
            "specificity among them is lower than a clinic would see."
        )
    header = ["Analysis", f"{findings.unit.capitalize()}s", "AUROC", "Sensitivity", "Specificity", "PPV", "NPV"]
    return Table(header, rows if len(rows) > 1 else [], "sensitivity_analyses", "Other ways to count.", note)


def _with_declined_referred(findings: Findings) -> Scored:
    rows, certain = findings.predictions, np.eye(2)[1 - findings.negative]
    answered = rows.case_probabilities.notna().groupby([rows["repeat"], rows.case_id]).transform("any")
    filled = [own if known else certain for own, known in zip(rows.case_probabilities, answered, strict=True)]
    return scored(rows.assign(case_probabilities=filled), findings.target)
