"""The page that compares several runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from colpo_core.evaluation.scoring import Estimate
from colpo_core.report.cautions import cautions
from colpo_core.report.drawing import GREY, INK, colours, drawn, legend, short, styled
from colpo_core.report.findings import Findings
from colpo_core.report.methods import describe_threshold, describe_validation
from colpo_core.report.model_description import describe_model
from colpo_core.report.rendering import write_csv, write_page
from colpo_core.report.tables import Table
from colpo_core.report.wording import interval, listed, metric_name, number

COMPARED = ("precision", "f1", "specificity", "sensitivity", "accuracy", "auroc")  # the first paper's order
Scores = Mapping[str, Estimate]


def write_comparison(runs: Sequence[Findings], differences: Mapping[str, Scores], folder: Path) -> None:
    """Write `report.html`, `figures/` and `comparison.csv` into `folder`.

    `differences` are each later recipe's metrics less the first's, by its name.
    """
    names, first = _names(runs), runs[0]
    levels = {"patient": [run.metrics for run in runs], "image": [run.image_metrics for run in runs]}
    baselines = {"patient": first.baseline, "image": first.image_baseline}
    gains = [differences[run.recipe.name] for run in runs[1:]]
    best = int(np.argmax(np.nan_to_num([run.metrics["auroc"].value for run in runs])))
    header = ["Recipe", *map(metric_name, COMPARED)]

    def rows(names: Sequence[str], scores: Sequence[Mapping[str, Estimate | float]]) -> list[list]:
        return [[name, *(one[metric] for metric in COMPARED)] for name, one in zip(names, scores, strict=True)]

    exported = [
        [level, name, metric, estimate.value, estimate.low, estimate.high]
        for level, scores in levels.items()
        for name, one in zip(names, scores, strict=True)
        for metric, estimate in one.items()
    ]
    write_csv(folder / "comparison.csv", [["level", "recipe", "metric", "value", "low", "high"], *exported])
    with styled():
        figures = {f"per_{level}": drawn(_bars(names, scores)) for level, scores in levels.items()}
        figures["differences"] = drawn(_differences(names, gains))
    write_page(
        "comparison.html",
        folder,
        figures,
        findings=first,
        names=names,
        headline=_headline(names, best, runs[best].metrics["auroc"], gains),
        cautions=_cautions(names, runs),
        scores={
            level: Table(header, rows([*names, "Majority class"], [*scores, baselines[level]]))
            for level, scores in levels.items()
        },
        gains=Table(header, rows(names[1:], gains)),
        scored=Table(
            ["Recipe", f"Scored {first.unit}s", "Scored images", "Declined images"],
            [
                [name, len(run.first_cases), int((run.photos.repeat == 0).sum()), sum(run.declined.values())]
                for name, run in zip(names, runs, strict=True)
            ],
        ),
        validation=describe_validation(first, threshold=False),
        models=[f"{describe_model(run.recipe, run.target)} {describe_threshold(run)}" for run in runs],
    )


def _names(runs: Sequence[Findings]) -> list[str]:
    """Two recipes may differ in a file alone, which is not shown."""
    names = [run.recipe_name for run in runs]
    return [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, start=1)]


def _headline(names: Sequence[str], best: int, auroc: Estimate, gains: Sequence[Scores]) -> str:
    opening = (
        f"Of {len(names)} recipes on the same folds, {names[best]} has the highest AUROC: {number(auroc.value, 2)} "
        f"(95% interval {interval(auroc, 2)}), where chance gives 0.50."
    )
    if best == 0:
        close = [name for name, gain in zip(names[1:], gains, strict=True) if not gain["auroc"].high < 0]
        if close:
            return f"{opening} It is not shown to be better than {listed(close, 'or')}."
        return f"{opening} The paired intervals put it ahead of each of the others."
    gain = gains[best - 1]["auroc"]
    return (
        f"{opening} The paired difference from {names[0]} is {number(gain.value, 2, True)} ({interval(gain, 2, True)})"
        f"{'' if gain.low > 0 else ', so it is not shown to be the better of the two'}."
    )


def _cautions(names: Sequence[str], runs: Sequence[Findings]) -> list[tuple[str, str]]:
    """Each caution once, with the recipes that it concerns unless it concerns all."""
    concerned: dict[tuple[str, str], list[str]] = {}
    for name, run in zip(names, runs, strict=True):
        for caution in cautions(run):
            concerned.setdefault(caution, []).append(name)
    return [
        (claim if len(who) == len(runs) else f"{claim.removesuffix('.')}: {listed(who)}.", grounds)
        for (claim, grounds), who in concerned.items()
    ]


def _bars(names: Sequence[str], scores: Sequence[Scores]) -> Figure:
    figure = Figure((9.6, 3.3))
    axes, width, bars = figure.subplots(), 0.8 / len(names), []
    for n, (one, colour) in enumerate(zip(scores, colours(len(names)), strict=True)):
        values, lows, highs = _columns([one[metric] for metric in COMPARED])
        places = np.arange(len(COMPARED)) - 0.4 + width * (n + 0.5)
        bars.append(axes.bar(places, values, width * 0.9, color=colour, alpha=0.85))
        axes.vlines(places, lows, highs, color=INK, lw=1)
    axes.set_xticks(range(len(COMPARED)), map(metric_name, COMPARED))
    axes.set(ylim=(0, 1.02), axisbelow=True)
    axes.grid(axis="y", color=GREY, alpha=0.25, lw=0.6)
    legend(figure, bars, [short(name, 36) for name in names], loc="outside upper center", ncols=4, most=len(names))
    return figure


def _differences(names: Sequence[str], gains: Sequence[Scores]) -> Figure:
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
