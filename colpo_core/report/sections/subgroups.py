"""The scores in each subgroup."""

from collections.abc import Iterator

from colpo_core.report.document import Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.findings import Findings
from colpo_core.report.groups import HIDDEN_CELL
from colpo_core.report.study_figures import forest
from colpo_core.report.wording import FEW, metric_name, with_interval

SHOWN = ("auroc", "sensitivity", "specificity")


def subgroups(findings: Findings) -> Section:
    if not findings.subgroups:
        return Section("Subgroups", [])
    groups = {name: one.groups for name, one in findings.subgroups.items()}
    note = f"With 95% intervals and numbers of {findings.unit}s. A hollow point has fewer than {FEW} in some class."
    plot = Plot(drawn(forest(groups, findings.metrics, SHOWN)), "subgroups", "Subgroups.", note)
    tables = [table for n, name in enumerate(groups, 1) for table in _tables(findings, name, f"subgroup_{n}")]
    return Section("Subgroups", [plot, _beyond_the_column(findings), *tables])


def subgroup_sentence(findings: Findings, name: str) -> str:
    found = findings.subgroups[name].aurocs
    return (
        f"By itself, {name} has an AUROC of {with_interval(found['alone'])}, and among {findings.unit}s alike in "
        f"{name} the model has {with_interval(found['within'])}."
    )


def _beyond_the_column(findings: Findings) -> Table:
    header = ["Column", "Column alone", "Model less column alone", "Model within its levels", "That less the overall"]
    note = (
        "AUROCs with 95% intervals, and paired differences. The column alone is cross-validated without the images. "
        "Within its levels, patients are ranked only against those of the same level, so what is lost there is what "
        "the model owes to telling the levels apart."
    )
    rows: list[list[Cell]] = [[name, *one.aurocs.values()] for name, one in findings.subgroups.items()]
    return Table(header, rows, "subgroups", "What the model knows beyond each column.", note, signed=[2, 4])


def _tables(findings: Findings, name: str, file: str) -> Iterator[Table]:
    found = findings.subgroups[name]
    groups, scores, differences = found.groups, list[list[Cell]](), list[list[Cell]]()
    for level, value in enumerate(groups.names):
        marked, hidden = value + " †" * groups.is_small(level), groups.is_hidden(level)
        metrics = [HIDDEN_CELL if hidden else groups.metrics[level][metric] for metric in SHOWN]
        scores.append([marked, *groups.cells[level], *metrics])
        if level != found.reference and not hidden:
            differences.append([marked, *(found.difference(level)[metric] for metric in SHOWN)])
    names = list(map(metric_name, SHOWN))
    note = f"Numbers of {findings.unit}s by class, and metrics with 95% intervals."
    note += f" † Small: fewer than {FEW} in some class." * any(map(groups.is_small, range(len(groups.names))))
    yield Table([name, *findings.target.classes, "All", *names], scores, file, f"By {name}.", note)
    title = f"Differences by {name}."
    note = f"Each less “{groups.names[found.reference]}”, with 95% intervals that are not corrected for their number."
    yield Table([name, *names], differences, f"{file}_differences", title, note, signed=[1, 2, 3], style="inline")
