"""The figures of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from colpo_core.evaluation.intervals import Estimate
from colpo_core.report.drawing import GREY, INK, colours, legend, short
from colpo_core.report.wording import metric_name

COMPARED = ("precision", "f1", "specificity", "sensitivity", "accuracy", "auroc")  # the first paper's order
Scores = Mapping[str, Estimate]


def bars(names: Sequence[str], scores: Sequence[Scores]) -> Figure:
    figure = Figure((9.6, 3.3))
    axes, width, drawn = figure.subplots(), 0.8 / len(names), []
    for n, (one, colour) in enumerate(zip(scores, colours(len(names)), strict=True)):
        values, lows, highs = _columns([one[metric] for metric in COMPARED])
        places = np.arange(len(COMPARED)) - 0.4 + width * (n + 0.5)
        drawn.append(axes.bar(places, values, width * 0.9, color=colour, alpha=0.85))
        axes.vlines(places, lows, highs, color=INK, lw=1)
    axes.set_xticks(range(len(COMPARED)), map(metric_name, COMPARED))
    axes.set(ylim=(0, 1.02), axisbelow=True)
    axes.grid(axis="y", color=GREY, alpha=0.25, lw=0.6)
    legend(figure, drawn, [short(name, 36) for name in names], loc="outside upper center", ncols=4, most=len(names))
    return figure


def differences(names: Sequence[str], gains: Sequence[Scores]) -> Figure:
    figure = Figure((9.6, 0.9 + 0.3 * len(gains)))
    panels, places = figure.subplots(1, 3, sharey=True), np.arange(len(gains))
    for axes, metric in zip(panels, ("auroc", "sensitivity", "specificity"), strict=True):
        values, lows, highs = _columns([gain[metric] for gain in gains])
        axes.axvline(0, color=GREY, lw=0.8, ls=":")
        axes.hlines(places, lows, highs, color=INK, lw=1)
        axes.scatter(values, places, 36, colours(len(names))[1:], zorder=3)
        axes.set(xlabel=f"Difference in {metric_name(metric) if metric == 'auroc' else metric}")
        axes.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(places, [short(name, 36) for name in names[1:]])
    panels[0].set_ylim(len(gains) - 0.5, -0.5)
    return figure


def _columns(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([(one.value, one.low, one.high) for one in estimates]).T
