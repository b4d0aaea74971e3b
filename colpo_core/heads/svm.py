"""Linear SVMs for several values of C on subsets of one matrix."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC

from colpo_core.heads.linear import Linear

BYTES_PER_GRAM_ENTRY = 16  # the matrix in fp32, and the part in use in fp32 and in libsvm's fp64


class GramSvm:
    """`SVC(kernel="linear")`, with every dot product computed once for all inner folds and values of C."""

    name = "gram"

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.labels = features, labels
        self.pairs = list(combinations(range(labels.max() + 1), 2))
        self.gram = features @ features.T

    def fit_pairs(self, rows: np.ndarray, costs: Sequence[float]) -> list[Linear]:
        """For each C, one hyperplane for each pair of classes, positive on the side of the later class."""
        weight = np.empty((len(costs), len(self.pairs), self.features.shape[1]), np.float32)
        bias = np.empty(weight.shape[:2])
        for p, pair in enumerate(self.pairs):
            used = rows[np.isin(self.labels[rows], pair)]
            gram = self.gram[used][:, used].astype(np.float64, order="C")
            duals = np.zeros((len(costs), len(self.features)), np.float32)
            for c, cost in enumerate(costs):
                svc = SVC(kernel="precomputed", C=cost).fit(gram, self.labels[used])
                duals[c, used[svc.support_]], bias[c, p] = svc.dual_coef_[0], svc.intercept_[0]
            weight[:, p] = duals @ self.features
        return list(map(Linear, weight, bias))

    def fit(self, rows: np.ndarray, costs: Sequence[float]) -> list[Linear]:
        """For each C, a score for each class: the sum of its margins over the other classes."""
        classes = np.eye(self.labels.max() + 1, dtype=np.float32)
        sides = np.stack([classes[later] - classes[earlier] for earlier, later in self.pairs], axis=1)
        return [Linear(sides @ planes.weight, sides @ planes.bias) for planes in self.fit_pairs(rows, costs)]


class PrimalSvm:
    """The same loss by averaged gradient descent, one class against the rest, in linear time and memory."""

    name = "primal"

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.labels = features, labels

    def fit(self, rows: np.ndarray, costs: Sequence[float]) -> list[Linear]:
        features, heads = self.features[rows], []
        step = len(rows) / max(float(np.einsum("ij,ij", features, features)), 1e-12) / 4
        for cost in costs:
            solver = SGDClassifier(
                alpha=1 / (cost * len(rows)),
                learning_rate="constant",
                eta0=step,
                average=True,
                max_iter=10,
                tol=None,
                random_state=0,
            ).fit(features, self.labels[rows])
            sides = np.array([[-1], [1]]) if len(solver.classes_) == 2 else np.eye(len(solver.classes_))
            heads.append(Linear((sides @ solver.coef_).astype(np.float32), sides @ solver.intercept_))
        return heads


def svm_for(features: np.ndarray, labels: np.ndarray, memory: float) -> GramSvm | PrimalSvm:
    """The exact solver while its matrix fits in `memory` bytes."""
    fits = BYTES_PER_GRAM_ENTRY * len(features) ** 2 <= memory
    return (GramSvm if fits else PrimalSvm)(features, labels)
