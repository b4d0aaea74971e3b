"""The figures of one run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from colpo_core.evaluation.intervals import exact_interval
from colpo_core.evaluation.ranking import Ranking
from colpo_core.evaluation.reliability import Bins, reliability_bins
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.target import Target
from colpo_core.report.drawing import GREY, INK, MOST_NAMED, OKABE_ITO, colours, legend, short
from colpo_core.report.findings import Embeddings, FoldSummary
from colpo_core.report.wording import cell_text

SQUARE = (3.2, 3.1)
WIDE = (9.6, 3.1)
MARKERS = "o^sDvP"
DASHES = ("-", "--", "-.", ":")
MOST_CURVES = 10


def roc(scored: Scored, target: Target) -> Figure | None:
    """Each class against the rest, averaged over folds. Of two classes, one's curve mirrors the other's."""
    shown = range(len(target.classes)) if target.positive_number is None else [target.positive_number]
    shown = [n for n in shown if scored.ranking(n)]
    if not shown:
        return None
    figure, axes = unit_square("1 - specificity", "Sensitivity")
    palette = colours(len(target.classes)) if len(shown) > 1 else OKABE_ITO[:1] * len(target.classes)
    lines = [draw_roc(axes, scored.ranking(n), color=palette[n], ls=DASHES[order % 4]) for order, n in enumerate(shown)]
    legend(axes, lines, [short(target.classes[n]) for n in shown], loc="lower right", fontsize=8)
    return figure


def draw_roc(axes: Axes, ranking: Ranking, **style: Any) -> Line2D:
    grid = np.linspace(0, 1, 401)
    return axes.plot(np.r_[0, grid], [0, *map(ranking.sensitivity, grid)], lw=1.6, **style)[0]


def confusion(scored: Scored, target: Target, cell: Callable[[int], int | str]) -> Figure:
    """`cell` gives a count as it may be shown."""
    count = len(target.classes)
    counts = np.bincount(scored.labels * count + scored.predicted, minlength=count**2).reshape(count, count)
    shown = np.vectorize(lambda number: cell(number) == number)(counts)
    shares = shown * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Figure(SQUARE)
    axes = figure.subplots()
    few = count <= MOST_NAMED
    edges = np.arange(count + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.15, ec="white", lw=few, rasterized=not few)
    size = min(11, 55 / count)
    for (row, column), number in np.ndenumerate(counts) if few else ():
        colour = "white" if shares[row, column] > 0.65 else INK
        axes.text(column, row, cell_text(cell(int(number))), ha="center", va="center", color=colour, size=size)
    ticks = range(0, count, -(-count // MOST_NAMED))
    names = [short(target.classes[n], 16) for n in ticks]
    if len(names) * max(map(len, names)) <= 30:
        axes.set_xticks(ticks, names)
        axes.set_yticks(ticks, names, rotation=90, va="center")
    else:
        axes.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, names)
    axes.set(xlabel="Predicted", ylabel="True", ylim=(count - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def reliability(scored: Scored, target: Target, hides: Callable[[int], bool]) -> Figure | None:
    bins = reliability_bins(scored.labels, scored.probabilities, target.positive_number)
    if not any(shown := [not hides(count) for count in bins.counts]):
        return None
    bins = Bins(bins.stated[shown], bins.observed[shown], bins.counts[shown])
    asked = "the likeliest class" if target.positive is None else short(target.positive)
    figure, axes = unit_square(f"Probability of {asked}", "Observed share")
    limits = [(one.low, one.high) for one in map(exact_interval, bins.observed, bins.counts)]
    axes.vlines(bins.stated, *np.transpose(limits), color=OKABE_ITO[0], alpha=0.35, lw=1.2)
    axes.plot(bins.stated, bins.observed, color=OKABE_ITO[0], lw=1)
    axes.scatter(bins.stated, bins.observed, 8 + 52 * bins.counts / bins.counts.max(), OKABE_ITO[0], clip_on=False)
    return figure


def pca(embeddings: Embeddings, target: Target) -> Figure | None:
    """The first three components of the standardised features, pair by pair."""
    vectors = embeddings.vectors
    if min(vectors.shape) <= 3 or not np.isfinite(vectors).all() or not np.ptp(vectors, axis=0).any():
        return None
    fitted = PCA(3, svd_solver="randomized", iterated_power=3, random_state=0, copy=False)
    points = fitted.fit_transform(StandardScaler().fit_transform(vectors.astype(np.float32)))
    figure, present, palette = Figure(WIDE), np.unique(embeddings.labels), colours(len(target.classes))
    size = float(np.clip(70 / np.sqrt(len(points)), 2, 5))
    titles = [f"Component {n} ({share:.0%})" for n, share in enumerate(fitted.explained_variance_ratio_, start=1)]
    for axes, (across, up) in zip(figure.subplots(1, 3), [(0, 1), (0, 2), (1, 2)], strict=True):
        marks = []
        for n in present:
            own = points[embeddings.labels == n]
            shape = MARKERS[n % len(MARKERS)]
            marks += axes.plot(own[:, across], own[:, up], shape, color=palette[n], ms=size, mew=0, alpha=0.75)
        axes.set(xlabel=titles[across], ylabel=titles[up], xticks=[], yticks=[])
    names = [short(target.classes[n]) for n in present]
    legend(figure, marks, names, loc="outside upper center", ncols=4 + 2 * (len(names) < 7), markerscale=6 / size)
    return figure


def training_curves(folds: Sequence[FoldSummary]) -> Figure | None:
    histories = [one.history for one in folds if one.history and one.repeat == 0][-MOST_CURVES:]
    if not histories:
        return None
    figure = Figure(WIDE)
    kinds = {"train": (OKABE_ITO[0], "--"), "validation": (OKABE_ITO[1], "-")}
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for history in histories:
            epochs = [row["epoch"] for row in history]
            for kind, (colour, dashes) in kinds.items():
                values = np.array([row.get(f"{kind}_{measure}") for row in history], dtype=float)
                marker = "o" if len(history) < 6 else ""
                axes.plot(epochs, values, color=colour, ls=dashes, lw=1.1, alpha=0.75, marker=marker, ms=3)
        axes.set(xlabel="Epoch", ylabel=measure.capitalize(), ylim=(0, 1.02 if measure == "accuracy" else None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lines = [Line2D([], [], color=colour, ls=dashes) for colour, dashes in kinds.values()]
    legend(figure, lines, ["Training", "Validation"], loc="outside upper center", ncols=2)
    return figure


def unit_square(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(SQUARE)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls=":")
    ticks = [0, 0.25, 0.5, 0.75, 1]
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    return figure, axes
