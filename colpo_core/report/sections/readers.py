"""The model beside clinicians' readings and other tests."""

from collections.abc import Iterator

import numpy as np

from colpo_core.evaluation.intervals import UNKNOWN
from colpo_core.evaluation.readers import Reader
from colpo_core.report.document import EMPTY, Block, Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.findings import Findings
from colpo_core.report.groups import SMALLEST_SHOWN
from colpo_core.report.study_figures import reader_roc
from colpo_core.report.wording import metric_name, number, with_interval

MOST_CUTS = 12
SHOWN = ("auroc", "sensitivity", "specificity", "precision", "balanced_accuracy")


def readers(findings: Findings) -> Section:
    blocks = [
        block for n, name in enumerate(findings.study.readers, 1) for block in _blocks(findings, name, f"reader_{n}")
    ]
    return Section("Readers", blocks)


def reader_sentence(findings: Findings, name: str) -> str:
    """The comparison in words, for the first screen."""
    reader = findings.readers[name]
    if not len(reader.model):
        few = f"No scored {findings.unit}" if not findings.anonymous else f"In some class, fewer than {SMALLEST_SHOWN}"
        return f"{few} had a reading of {name}, so it is not compared."
    opening, own = f"On {findings.counted(reader.model.case_count)}, {name} has", reader.metrics
    matched, gain = reader.at_same_specificity
    if np.isfinite(matched.value):
        said = (
            f"{opening} a sensitivity of {number(own['sensitivity'].value, 2)} and a specificity of "
            f"{number(own['specificity'].value, 2)}. At that specificity the model's sensitivity is "
            f"{with_interval(matched)}"
        )
    else:
        metric, words = ("auroc", "an AUROC") if np.isfinite(own["auroc"].value) else ("accuracy", "an accuracy")
        gain = reader.differences[metric]
        said = (
            f"{opening} {words} of {number(own[metric].value, 2)}. The model's differs by {with_interval(gain, True)}"
        )
    verdict = (
        "the model is ahead"
        if gain.low > 0
        else f"{name} is ahead"
        if gain.high < 0
        else "neither is shown to be better"
    )
    return f"{said}: {verdict}."


def _blocks(findings: Findings, name: str, file: str) -> Iterator[Block]:
    reader, reading = findings.readers[name], findings.study.readers[name]
    unread = findings.cases.case_count - reader.model.case_count
    rest = f" Left out here, with no reading: {findings.counted(unread)}." * bool(unread and len(reader.model))
    yield f"{reader_sentence(findings, name)} {reading.rule}{rest}"
    if not len(reader.model):
        return
    note = "On the same patients. Points are the answers as given, with 95% intervals."
    yield Plot(drawn(reader_roc(name, reader, reading.scores is not None)), file, f"The model and {name}.", note)
    yield _beside(name, reader, file)
    yield _cuts(findings, name, file) if reading.scores is not None else EMPTY


def _beside(name: str, reader: Reader, file: str) -> Table:
    positive = reader.positive
    lines = [
        ("Model", reader.model.metrics(positive)),
        (name, reader.metrics),
        (f"Model less {name}", reader.differences),
    ]
    note = "On the same patients, with 95% intervals. Differences are paired."
    if positive is not None and reader.decides:
        for words, both in (("Either is positive", False), ("Both are positive", True)):
            lines.append((words, reader.together(both).metrics(positive, SHOWN[1:])))
        matched, gain = reader.at_same_specificity
        specificity = reader.metrics["specificity"]
        lines.append((f"Model at the specificity of {name}", {"sensitivity": matched, "specificity": specificity}))
        lines.append((f"Model at that specificity, less {name}", {"sensitivity": gain}))
        note += " The AUROC of a yes or no is the mean of its sensitivity and specificity, so judge by the last rows."
    rows: list[list[Cell]] = [[words, *(found.get(metric, "") for metric in SHOWN)] for words, found in lines]
    rows = [["" if cell is UNKNOWN and not reader.decides else cell for cell in row] for row in rows]
    return Table(["Who", *map(metric_name, SHOWN)], rows, file, f"The model and {name}.", note)


def _cuts(findings: Findings, name: str, file: str) -> Table:
    reader, names = findings.readers[name], findings.study.readers[name].names
    scores, counts = np.unique(reader.own.probabilities[reader.own.repeat == 0, 0], return_counts=True)
    cuts = scores[1:]
    if len(cuts) > MOST_CUTS:
        cuts = np.unique(np.quantile(scores.repeat(counts), np.arange(1, 10) / 10, method="higher"))
    if findings.anonymous:
        cuts = np.intersect1d(cuts, scores[counts >= SMALLEST_SHOWN])
    rows: list[list[Cell]] = []
    for cut in cuts:
        one = reader.cut_at(cut)
        rates = one.own.metrics(one.positive, ("sensitivity", "specificity")).values()
        rows.append([names[cut], *rates, *one.at_same_specificity])
    header = ["Positive from", "Sensitivity", "Specificity", "Model's sensitivity at that specificity", "Difference"]
    return Table(header, rows, f"{file}_cuts", f"Each cut-off of {name}.", "With 95% intervals.", signed=[4])
