"""How well the model tells the classes apart: in all, and by class, dataset, site, view and fold."""

from collections.abc import Mapping, Sequence

import numpy as np

from colpo_core.datasets.words import counted
from colpo_core.evaluation.agreement import agreement
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.scoring import Level, answered, in_common, scored, with_mean_of_case
from colpo_core.report.document import EMPTY, Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.figures import confusion, roc
from colpo_core.report.findings import Findings
from colpo_core.report.groups import HIDDEN_CELL, NOT_RECORDED
from colpo_core.report.kept import Kept
from colpo_core.report.wording import metric_name, number

MOST_SUBSETS = 30
SUBSET_METRICS = ("auroc", "balanced_accuracy", "accuracy", "sensitivity", "specificity")
CLASS_METRICS = ("auroc", "sensitivity", "specificity", "precision", "npv", "f1")
ABSENT = "A metric is n/a where a class that it needs is absent."


def performance(findings: Findings, kept: Kept) -> Section:
    target, unit = findings.target, findings.unit
    curves = f"Per {unit}{'' if target.positive else ', each class against the rest'}"
    curves += ", within folds and averaged over them" * findings.several_models
    counts = f"Counts of {unit}s{findings.in_first_repeat}, shaded by their share of the true class."
    return Section(
        "Performance",
        [
            Plot(drawn(roc(findings.cases, target)), "roc", "ROC curve.", f"{curves}. The dotted line is chance."),
            Plot(
                drawn(confusion(findings.first_cases, target, findings.cell)), "confusion", "Confusion matrix.", counts
            ),
            overall(findings),
            adaptation(findings, kept.adaptation),
            clinical(findings),
            by_class(findings, "patient"),
            by_column(findings, "dataset"),
            by_column(findings, "site"),
            _site_check(findings),
        ],
    )


def stability(findings: Findings) -> Section:
    return Section("Stability", [by_fold(findings), by_repeat(findings), by_view(findings), consistency(findings)])


def overall(findings: Findings) -> Table:
    target, unit = findings.target, findings.unit
    columns: list[Mapping[str, Cell]] = [findings.metrics, findings.baseline]
    header = ["Metric", f"Per {unit}", "Majority class"]
    note = "With 95% intervals, beside always naming the commonest class. "
    note += (
        f"The positive class is “{target.positive}”."
        if target.positive
        else "Each is the mean over classes, but for accuracy."
    )
    if findings.answers_photos:
        columns += [findings.image_metrics, findings.image_baseline]
        header += ["Per image", "Majority class of images"]
        note += " Per image is what the same threshold gives for one photo alone."
    rows = [[metric_name(name), *(column[name] for column in columns)] for name in findings.metrics]
    return Table(header, rows, "metrics", "Held-out metrics.", note, style="inline baselines")


def by_class(findings: Findings, level: Level) -> Table:
    found = findings.cases if level == "patient" else findings.photos
    rows: list[list[Cell]] = []
    for n, name in enumerate(findings.target.classes):
        hidden = findings.hides(int((findings.first_cases.labels == n).sum()))
        count = int((found.labels[found.repeat == 0] == n).sum())
        rows.append([name, HIDDEN_CELL if hidden else count, *(found.of_class(m, n).estimate for m in CLASS_METRICS)])
    header = ["Class", f"{findings.unit.capitalize()}s" if level == "patient" else "Images"]
    header += ["AUROC", "Sensitivity", "Specificity", "PPV", "NPV", "F1"]
    note = f"Each against the rest, per {findings.unit}. Predictive values hold at this cohort's prevalence."
    return Table(header, rows, "by_class", "By class.", note)


def clinical(findings: Findings) -> Table:
    """What the images add to the clinical columns."""
    if not findings.clinical_cases:
        return EMPTY
    note = (
        f"Inputs: {', '.join(findings.recipe.clinical)}. They were cross-validated without the images on the same "
        f"{findings.unit}s, and the differences are paired."
    )
    header = ["Metric", "Clinical columns alone", "With the images", "What the images add"]
    rows = _side_by_side(findings, findings.clinical_cases, findings.cases)
    return Table(header, rows, "clinical", "Clinical columns.", note, signed=[3], style="inline")


def adaptation(findings: Findings, rows: Sequence[Sequence[Cell]] = ()) -> Table:
    """`rows` are those of an earlier report."""
    note = f"On the {findings.unit}s that both models answered, with paired differences."
    if findings.before is not None:
        before, after = in_common(scored(findings.before, findings.target), findings.cases)
        rows, unanswered = _side_by_side(findings, before, after), findings.cases.case_count - after.case_count
        note += f" The parent declined {findings.counted(unanswered)} that this one answers." * bool(unanswered)
    else:
        note += " It stands as first reported, with any patient who was deleted since."
    header = ["Metric", "Before", "After", "Change"]
    return Table(header, rows, "adaptation", "Before and after adapting.", note, signed=[3], style="inline")


def _side_by_side(findings: Findings, first: Scored, second: Scored) -> list[list[Cell]]:
    positive = findings.target.positive_number
    columns = first.metrics(positive), second.metrics(positive), second.less(first, positive)
    return [[metric_name(name), *(column[name] for column in columns)] for name in columns[0]]


def by_column(findings: Findings, column: str) -> Table:
    """By site or dataset, the largest first."""
    groups = findings.groups(findings.images.groupby("case_id")[column].first())
    largest = np.argsort(-groups.counts[:, -1], kind="stable")[:MOST_SUBSETS]
    note = f"Per {findings.unit}, with 95% intervals. {ABSENT}"
    if len(groups.names) > len(largest):
        note += f" These are the largest {len(largest)} of {counted(len(groups.names), column)}."
    return _subsets(findings, column, {groups.names[n]: groups[n] for n in largest} if len(largest) > 1 else {}, note)


def by_view(findings: Findings) -> Table:
    rows = answered(findings.predictions)
    views = rows.view.astype(object).fillna(NOT_RECORDED)
    names = views.value_counts().index if views.nunique() > 1 and findings.answers_photos else ()
    parts = {name: scored(with_mean_of_case(rows[views == name]), findings.target) for name in names}
    return _subsets(findings, "view", parts, f"Each {findings.unit} is scored on the mean of her images of one view.")


def by_repeat(findings: Findings) -> Table:
    parts = {str(one.repeat[0]): one for one in findings.cases.each_repeat()}
    return _subsets(findings, "repeat", parts if len(parts) > 1 else {}, "Each repeat has a seed of its own.")


def by_fold(findings: Findings) -> Table:
    """The folds of the first repeat, with what was chosen inside each."""
    cases = findings.first_cases
    folds = findings.first_repeat.groupby("case_id").fold.first().reindex(cases.cases).to_numpy(int)
    numbers = np.unique(folds)[:MOST_SUBSETS] if findings.several_models else ()
    note = f"Per {findings.unit}{findings.in_first_repeat}. {ABSENT}"
    note += f" These are the first {MOST_SUBSETS}." * (len(np.unique(folds)) > MOST_SUBSETS)
    table = _subsets(findings, "fold", {str(fold): cases[folds == fold] for fold in numbers}, note)
    choices = {str(one.fold): _settings(one.choices) for one in findings.folds if one.repeat == 0}
    if not any(choices.values()):
        return table
    rows = [[*row, choices.get(str(row[0]), "")] for row in table.rows]
    return Table([*table.header, "Chosen in training"], rows, table.name, table.title, note, (0, len(table.header)))


def _subsets(findings: Findings, kind: str, parts: Mapping[str, Scored], note: str) -> Table:
    rows: list[list[Cell]] = []
    for name, part in parts.items():
        scores: Sequence[Cell] = list(part.metrics(findings.target.positive_number, SUBSET_METRICS).values())
        sizes = np.bincount(part.labels[np.unique(part.cases, return_index=True)[1]])
        hidden = any(map(findings.hides, sizes))
        rows.append([name, findings.cell(part.case_count), *([HIDDEN_CELL] * len(scores) if hidden else scores)])
    header = [kind.capitalize(), f"{findings.unit.capitalize()}s", *map(metric_name, SUBSET_METRICS)]
    return Table(header, rows, f"by_{kind}", f"By {kind}.", note)


def consistency(findings: Findings) -> Table:
    target, unit = findings.target, findings.unit
    each = (agreement(one.cases, one.predicted, len(target.classes)) for one in findings.photos.each_repeat())
    if not findings.answers_photos or not (found := [one for one in each if one]):
        return EMPTY
    note = "A kappa of 1 is full agreement between their answers, and 0 is chance."
    if target.positive is None:
        note += " Its weights follow the order of the classes."
        note += " These classes are not grades, so go by the share of pairs." * (not target.ordered)
    rows: list[list[Cell]] = [
        [f"{unit.capitalize()}s with several images", findings.cell(found[0].patients)],
        ["Pairs of images with the same answer", f"{np.mean([one.same for one in found]):.1%}"],
        ["Quadratic weighted kappa", float(np.mean([one.kappa for one in found]))],
    ]
    return Table(["Agreement", "Value"], rows, "agreement", f"Images of one {unit}.", note, style="narrow")


def _site_check(findings: Findings) -> str:
    if not (sites := findings.site_check):
        return ""
    test = "p < 0.001" if sites.p_value < 0.001 else f"p = {number(sites.p_value)}"
    said = f"The site alone predicts the label with an AUROC of {number(sites.label_from_site, 2)} "
    said += f"(chi-squared test, {test})."
    if sites.site_from_features >= 0:
        return (
            f"{said} A linear probe on the features tells the sites apart with an AUROC of "
            f"{number(sites.site_from_features, 2)}. Both are held out by patient."
        )
    unknown = (
        " Whether the features tell the sites apart was not measured. If they do, trust the scores within each site."
    )
    return said + unknown * sites.site_predicts_label


def _settings(choices: Mapping[str, object]) -> str:
    return "; ".join(
        f"{name.replace('_', ' ')}: {f'{value:.3g}' if isinstance(value, float) else value}"
        for name, value in choices.items()
    )
