"""Whether a model could score by recognising the clinic: features tell the site, and the site tells the label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from colpo_core.evaluation.metrics import auroc
from colpo_core.evaluation.splits import assign_folds

FOLDS = 3
MOST_IMAGES = 600  # plenty to recognise a camera
TELLS_SITES = 0.7  # AUROCs from which each half counts
TELLS_LABEL = 0.6


@dataclass(frozen=True)
class SiteCheck:
    """Each AUROC is held out by patient, and NaN where it cannot be measured."""

    site_from_features: float
    label_from_site: float
    p_value: float  # of "the label does not depend on the site"

    @property
    def site_predicts_label(self) -> bool:
        return self.label_from_site >= TELLS_LABEL and self.p_value < 0.05

    @property
    def confounded(self) -> bool:
        return self.site_predicts_label and self.site_from_features >= TELLS_SITES


def site_from_features(vectors: np.ndarray, sites: np.ndarray, groups: np.ndarray) -> float:
    """The AUROC of a ridge probe for the site. Sites with fewer patients than folds take no part."""
    images = pd.DataFrame({"site": sites, "group": groups}).dropna()
    images = images.sample(min(len(images), MOST_IMAGES), random_state=0)
    images = images[images.groupby("site").group.transform("nunique") >= FOLDS]
    numbers, names = pd.factorize(images.site)
    if len(names) < 2:
        return np.nan
    features, wanted = vectors[images.index].astype(np.float32), np.eye(len(names))[numbers]
    probe = make_pipeline(StandardScaler(), Ridge(alpha=features.shape[1] / 10))
    return _mean(
        [
            auroc(numbers[held], probe.fit(features[~held], wanted[~held]).predict(features[held]))
            for held in _held_out(numbers, images.group.to_numpy())
        ]
    )


def label_from_site(labels: np.ndarray, sites: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The AUROC of answering with the class shares of the patient's site, and the chi-squared test's p-value.

    There is one row for each patient.
    """
    site, label = pd.factorize(sites, use_na_sentinel=False)[0], pd.factorize(labels)[0]

    def counts(rows: np.ndarray | slice) -> np.ndarray:
        table = np.zeros((site.max() + 1, label.max() + 1))
        np.add.at(table, (site[rows], label[rows]), 1)
        return table

    areas = []
    for held in _held_out(label, groups):
        seen = counts(~held)
        shares = (seen + seen.sum(0) / seen.sum()) / (seen.sum(1, keepdims=True) + 1)  # a new site gets everyone's
        areas.append(auroc(label[held], shares[site[held]]))
    return _mean(areas), float(chi2_contingency(counts(slice(None))).pvalue)


def _held_out(labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    folds = assign_folds(labels, groups, FOLDS, seed=0)
    masks = [folds == fold for fold in range(FOLDS)]
    return [held for held in masks if len(np.unique(labels[held])) > 1 and not held.all()]


def _mean(areas: list[float]) -> float:
    return float(np.mean(areas)) if areas else np.nan
