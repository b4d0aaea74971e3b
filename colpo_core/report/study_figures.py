"""The figures of a study report: the flow diagram, the decision curve, the readers and the forest plot."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.readers import Reader
from colpo_core.report.drawing import GREY, INK, OKABE_ITO, legend, short
from colpo_core.report.figures import DASHES, draw_roc, unit_square
from colpo_core.report.groups import Groups
from colpo_core.report.wording import metric_name, printable

_LINE, _PAD, _GAP = 0.17, 0.09, 0.2  # inches


def flow_diagram(stages: Sequence[tuple[Sequence[str], Sequence[str]]]) -> Figure:
    """Each stage is its lines, and the exclusions that follow it."""
    boxes: list[tuple[bool, list[str]]] = []
    for lines, exclusions in stages:
        boxes.append((True, list(lines)))
        if wrapped := [
            part for one in exclusions for part in textwrap.wrap(printable(one), 62, subsequent_indent="\xa0" * 3)
        ]:
            boxes.append((False, wrapped))
    heights = [len(lines) * _LINE + 2 * _PAD for _, lines in boxes]
    tops = np.cumsum([0.02, *(height + _GAP for height in heights)])
    figure = Figure((6.4, tops[-1] - _GAP + 0.02))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 6.4), ylim=(tops[-1] - _GAP + 0.02, 0))
    axes.axis("off")
    arrow, bottom = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}, None
    for (stage, lines), top, height in zip(boxes, tops, heights, strict=False):
        left, width = (0.02, 2.9) if stage else (2.0, 4.38)
        axes.bar(left, height, width, top, align="edge", fc="#f1f5f9" if stage else "white", ec=GREY, lw=0.8)
        for n, line in enumerate(lines):
            place = (left + width / 2 if stage else left + _PAD, top + _PAD + (n + 0.55) * _LINE)
            weight = "bold" if stage and not n else "normal"
            axes.text(*place, line, ha="center" if stage else "left", va="center", weight=weight)
        if not stage:
            axes.annotate("", (left, top + height / 2), (1.47, top + height / 2), arrowprops=arrow)
            continue
        if bottom is not None:
            axes.annotate("", (1.47, top), (1.47, bottom), arrowprops=arrow)
        bottom = top + height
    return figure


def decision_curve(risks: np.ndarray, benefits: Mapping[str, Sequence[float]], prevalence: float) -> Figure:
    """The last of `benefits` is that of referring everyone."""
    figure = Figure((6.4, 3.1))
    axes, palette = figure.subplots(), [*OKABE_ITO[: len(benefits) - 1], GREY]
    lines = [
        axes.plot(risks, values, color=colour, ls=DASHES[n % 4], lw=1.5)[0]
        for n, (values, colour) in enumerate(zip(benefits.values(), palette, strict=True))
    ]
    lines.append(axes.axhline(0, color=INK, lw=0.8))
    axes.set(xlabel="Risk from which a referral is worth it", ylabel="Net benefit", xlim=(0, risks[-1]))
    axes.set_ylim(-0.2 * prevalence, 1.08 * prevalence)
    legend(figure, lines, [*benefits, "Refer nobody"], loc="outside upper center", ncols=3, fontsize=8)
    return figure


def reader_roc(name: str, reader: Reader, scale: bool) -> Figure | None:
    """The model's curve and point, and the reader's point or, where she gave a `scale`, her curve."""
    if reader.positive is None or not (ranking := reader.model.ranking(reader.positive)):
        return None
    figure, axes = unit_square("1 - specificity", "Sensitivity")
    marks = [draw_roc(axes, ranking, color=OKABE_ITO[0])]
    if scale:
        marks.append(draw_roc(axes, reader.own.ranking(reader.positive), color=OKABE_ITO[1], ls="--"))
    for one, colour, shape in [(reader.model, OKABE_ITO[0], "o"), (reader.own, OKABE_ITO[1], "s")][
        : 1 + reader.decides
    ]:
        up, across = one.metrics(reader.positive, ("sensitivity", "specificity")).values()
        axes.vlines(1 - across.value, up.low, up.high, color=colour, lw=0.8)
        axes.hlines(up.value, 1 - across.high, 1 - across.low, color=colour, lw=0.8)
        point = axes.plot(1 - across.value, up.value, shape, color=colour, ms=6, mec="white")
        if one is reader.own and not scale:
            marks += point
    legend(axes, marks, ["Model", short(name)], loc="lower right", fontsize=8)
    return figure


def forest(subgroups: Mapping[str, Groups], overall: Mapping[str, Estimate], metrics: Sequence[str]) -> Figure:
    names: list[str] = ["All"]
    headings, points = [], [(0, overall, False)]
    for column, groups in subgroups.items():
        headings.append(len(names))
        names.append(short(column, 30))
        for level, name in enumerate(groups.names):
            points.append((len(names), groups.metrics[level], groups.is_small(level)))
            count = groups.cells[level][-1]
            names.append(f"{short(name)} ({count:,})" if isinstance(count, int) else short(name))
    figure = Figure((9.6, 0.7 + 0.23 * len(names)))
    panels = figure.subplots(1, len(metrics), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        axes.axvline(np.nan_to_num(overall[metric].value, nan=-1), color=GREY, lw=0.8, ls=":")
        for place, scores, small in points:
            one, colour = scores[metric], OKABE_ITO[0] if place else INK
            axes.hlines(place, one.low, one.high, color=colour, lw=1.1)
            axes.plot(one.value, place, "o" if place else "D", color=colour, mfc="white" if small else colour, ms=5)
        axes.set(xlabel=metric_name(metric), xlim=(-0.03, 1.03))
        axes.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    labels = panels[0].get_yticklabels()
    for place in headings:
        labels[place].set_fontweight("bold")
    return figure
