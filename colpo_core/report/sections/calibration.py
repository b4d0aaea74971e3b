"""Whether the probabilities mean what they say."""

from colpo_core.evaluation.calibration_line import calibration_intercept, calibration_slope
from colpo_core.evaluation.reliability import brier_score, brier_score_of_shares, expected_calibration_error
from colpo_core.report.document import Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.figures import reliability
from colpo_core.report.findings import Findings

MOST_INTERCEPTS = 100


def calibration(findings: Findings) -> Section:
    curve = drawn(reliability(findings.first_cases, findings.target, findings.hides))
    note = f"Per {findings.unit}{findings.in_first_repeat}, with 95% intervals. The dotted line is ideal."
    return Section("Calibration", [Plot(curve, "reliability", "Reliability.", note), measures(findings)])


def measures(findings: Findings) -> Table:
    cases, target, positive = findings.cases, findings.target, findings.target.positive_number
    # Folds that are sites or datasets differ in prevalence, which would otherwise count toward the slope.
    by_fold = not findings.random_folds and int(cases.strata.max()) < MOST_INTERCEPTS
    rows: list[list[Cell]] = []
    for n in range(len(target.classes)) if positive is None else [positive]:
        known = cases.labels == n, cases.probabilities[:, n], cases.groups
        which = f", “{target.classes[n]}” against the rest" * (positive is None)
        rows.append([f"Slope{which}", calibration_slope(*known, cases.strata * by_fold)])
        rows.append([f"Intercept{which}", calibration_intercept(*known)])
    rows += [
        ["Brier score", brier_score(cases.labels, cases.probabilities)],
        ["Brier score of the class shares", brier_score_of_shares(cases.labels, len(target.classes))],
        ["Expected calibration error", expected_calibration_error(cases.labels, cases.probabilities, positive)],
    ]
    note = "The probabilities assume equally common classes. " * findings.recipe.balance
    note += (
        f"A slope of 1{', fitted within folds,' * by_fold} is ideal, and less means too sure. An intercept of 0 is "
        "ideal, and less means that the risks are too high. For the other measures, lower is better."
    )
    return Table(["Measure", f"Per {findings.unit}"], rows, "calibration", "Calibration.", note, style="inline narrow")
