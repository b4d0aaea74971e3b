"""Which stored variants of which images a training fold uses."""

import numpy as np

from colpo_core.imaging.augment import ORIENTATIONS


def pick_variants(labels: np.ndarray, balance: bool, variations: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers and variant numbers of the training examples. Every row's variant 0 is among them.

    Balancing turns and flips the images of each class until it matches the largest, or until the
    orientations run out. Each example then stands `variations` times: as it is, and randomly varied.
    """
    rows, orientations = [], []
    sizes = np.bincount(labels)
    for label in np.flatnonzero(sizes):
        members = np.flatnonzero(labels == label)
        wanted = np.arange(min(sizes.max(), ORIENTATIONS * len(members)) if balance else len(members))
        rows.append(members[wanted % len(members)])
        orientations.append(wanted // len(members))
    variants = np.concatenate(orientations)[:, None] + ORIENTATIONS * np.arange(variations)
    return np.concatenate(rows).repeat(variations), variants.ravel()
