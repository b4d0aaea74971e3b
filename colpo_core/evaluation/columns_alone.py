"""What label columns predict without the images: the baseline that a model has to beat.

A weak baseline would flatter the images. So a blank is a value of its own, equal rows get equal answers, and curves
and interactions are tried beside a straight line.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from colpo_core.evaluation.splits import inner_splits

INNER_FOLDS = 4
MOST_TRAINING = 5000  # patients; plenty for a few columns
MOST_LEVELS = 20  # numbers with no more values than this are also tried as categories
MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Predicted:
    probabilities: np.ndarray  # of the testing rows
    inner: np.ndarray  # of `learned_from`, each held out on an inner fold
    learned_from: np.ndarray


def predict_from_columns(
    columns: pd.DataFrame, labels: np.ndarray, groups: np.ndarray, training: np.ndarray, testing: np.ndarray
) -> Predicted:
    """Fit on the `training` rows and answer the `testing` rows. Columns are numbers or categories, NaN where blank.

    The candidates are a logistic regression, the same with a curve for each number, and for several columns a random
    forest. The simplest wins whose log loss on inner folds is within a standard error of the best.
    """
    classes = labels.max() + 1
    if len(training) > MOST_TRAINING:
        training = np.random.default_rng(0).choice(training, MOST_TRAINING, replace=False)
    straight, curved = _designs(columns.iloc[np.r_[training, testing]], len(training))
    candidates = [(LogisticRegression(C=10, max_iter=500), straight)]
    if curved.shape != straight.shape:
        candidates.append((LogisticRegression(C=3, max_iter=500), curved))
    if columns.shape[1] > 1:
        candidates.append((RandomForestClassifier(50, min_samples_leaf=4, max_features=0.6, random_state=0), straight))

    known = labels[training]
    inner = np.tile(_shares(known, classes), (len(candidates), len(known), 1))
    for learning, held in inner_splits(known, groups[training], INNER_FOLDS, seed=0) if len(known) else ():
        for answers, (model, design) in zip(inner, candidates, strict=True):
            answers[held] = _answers(model, design[learning], known[learning], design[held], classes)
    chosen = _simplest_good(-np.log(inner[:, np.arange(len(known)), known].clip(0.01)))
    model, design = candidates[chosen]
    found = _answers(model, design[: len(known)], known, design[len(known) :], classes)
    return Predicted(found, inner[chosen], training)


def _designs(columns: pd.DataFrame, training: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of the straight and of the curved model, scaled on the first `training` rows."""
    straight, curves = [np.zeros((len(columns), 1))], []
    for _, values in columns.items():
        straight.append(values.isna().to_numpy()[:, None])
        seen = values.iloc[:training].dropna()
        levels = seen.value_counts().index[:MOST_CATEGORIES]
        indicators = pd.Index(levels).get_indexer(values)[:, None] == np.arange(len(levels))
        if not pd.api.types.is_float_dtype(values):
            straight.append(indicators)
        elif len(levels) > 1:
            straight.append(np.nan_to_num((values.to_numpy()[:, None] - seen.mean()) / seen.std()))
            # Curves go by rank, so that a skewed measurement or a code such as 999 does not flatten the rest.
            ranks = seen.rank(pct=True).groupby(seen).first()
            place = np.nan_to_num(np.interp(values, ranks.index, ranks), nan=0.5)[:, None]
            if len(levels) > MOST_LEVELS:
                splines = SplineTransformer(knots=np.linspace(0, 1, 7)[:, None]).fit_transform(place)
                curves += [3 * (place - 0.5), 2 * splines * values.notna().to_numpy()[:, None]]
            elif len(levels) > 2:
                curves += [3 * (place - 0.5), indicators]
    return np.hstack(straight), np.hstack(straight + curves)


def _answers(
    model: ClassifierMixin, inputs: np.ndarray, labels: np.ndarray, asked: np.ndarray, classes: int
) -> np.ndarray:
    if len(np.unique(labels)) < 2 or not len(asked):
        return np.tile(_shares(labels, classes), (len(asked), 1))
    distinct, row = np.unique(asked, axis=0, return_inverse=True)  # rounding must not break a tie
    found = np.zeros((len(distinct), classes))
    found[:, np.unique(labels)] = model.fit(inputs, labels).predict_proba(distinct)
    return found[row.ravel()]


def _shares(labels: np.ndarray, classes: int) -> np.ndarray:
    return (np.bincount(labels, minlength=classes) + 1) / (len(labels) + classes)


def _simplest_good(losses: np.ndarray) -> int:
    """`losses` is [candidates, rows], the simplest candidate first."""
    if not losses.size:
        return 0
    excess = losses - losses[losses.mean(1).argmin()]
    return int(np.argmax(excess.mean(1) <= excess.std(1) / np.sqrt(losses.shape[1])))
