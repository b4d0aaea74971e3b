"""The score of a linear head on pooled features, split exactly by block and position."""

from collections import defaultdict
from typing import cast

import numpy as np

from colpo_core.explanations.maps import blended
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.models.pooled import PooledClassifier, Term

_RIM = 0.03  # of the side


def evidence(subject: Subject) -> Attribution:
    """A map that sums to the score. What has no position, the bias and any class token, is spread as the pooling is.

    The bias takes back what each block gives the average photo. Spread otherwise, it would leave the pooling's shape.
    """
    classifier = cast(PooledClassifier, subject.classifier)
    bias = float(classifier.head.bias @ subject.contrast)
    terms = classifier.terms(subject.pixels[None])
    grids = [_by_position(term, subject.contrast) for term in terms]
    shares: dict[str, float] = defaultdict(float)
    for term, grid in zip(terms, grids, strict=True):
        shares[f"{term.backbone} block {term.block}"] += float(grid.sum())
    each = (sum(shares.values()) + bias) / len(terms)
    levelled = [grid + term.cells[0] * (each - grid.sum()) for term, grid in zip(terms, grids, strict=True)]
    return Attribution(blended(levelled, subject.size), shares={**shares, "bias": bias})


def _by_position(term: Term, contrast: np.ndarray) -> np.ndarray:
    weight = contrast @ term.weight
    channels, height, width = term.activations.shape[1:]
    activations = term.activations[0].reshape(channels, -1)
    if term.pooling != "gmp":
        return (weight @ activations).reshape(height, width) * term.cells[0]
    # Cells that tie for a channel's maximum share its contribution.
    most = activations.max(axis=1)
    winners = activations == most[:, None]
    grid = ((weight * most / winners.sum(axis=1)) @ winners).reshape(height, width)
    # Many channels peak at the rim of every image, where they answer to the network's padding and not to a place.
    rim = int(_RIM * height) + 1
    inner = np.zeros_like(grid)
    inner[rim:-rim, rim:-rim] = grid[rim:-rim, rim:-rim]
    return inner + (grid.sum() - inner.sum()) / grid.size
