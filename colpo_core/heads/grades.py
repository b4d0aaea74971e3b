"""Putting the grades of several datasets on one scale, within a training fold."""

import numpy as np
import pandas as pd

from colpo_core.heads.inner_folds import NO_CLASS
from colpo_core.heads.ridge import case_weights


def standard_grades(grades: np.ndarray, labels: np.ndarray, datasets: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Standardise each dataset's grades over its cases, so that neither its scale nor its camera tells the grade.

    A dataset of one class has no mean to be centred on, and takes that class's mean in the others.
    """
    weights, standard = case_weights(labels, cases, equal_classes=False), np.full(len(grades), np.nan)
    for rows in pd.DataFrame({"set": datasets, "own": labels != NO_CLASS}).groupby(["set", "own"]).indices.values():
        if labels[rows[0]] == NO_CLASS:
            standard[rows] = _z_scores(grades[rows], weights[rows])
        elif np.ptp(labels[rows]):
            found = _z_scores(_filled(grades[rows], labels[rows]), weights[rows])
            standard[rows] = found if found @ (weights[rows] * labels[rows]) >= 0 else -found  # a scale may run down
    own = labels != NO_CLASS
    if np.isnan(filled := _class_means_for_blanks(standard[own], labels[own])).any():
        filled = _z_scores(labels[own], weights[own])
    standard[own] = filled
    return standard


def _filled(grades: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Grades with no blanks. Where they do not cover every class, the classes' ranks stand in for them."""
    filled = _class_means_for_blanks(grades, labels)
    return labels if np.isnan(filled).any() or not np.ptp(filled) else filled


def _class_means_for_blanks(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), pd.Series(values).groupby(labels).transform("mean"), values)


def _z_scores(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = values - np.average(values, weights=weights)
    return centred / max(np.sqrt(np.average(centred**2, weights=weights)), 1e-9)
