"""Any classifier with scikit-learn's interface, on the pooled blocks of frozen backbones."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import packages_distributions
from typing import TYPE_CHECKING, Any

import numpy as np

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.heads.linear import Linear
from colpo_core.models.classifier import State
from colpo_core.models.pooled import PooledClassifier

if TYPE_CHECKING:
    from colpo_core.heads.inner_folds import Examples, HeldOut, InnerFolds, Scorer

_LEAST_PROBABILITY = 0.02  # a vote of none in a few neighbours or trees is no certainty
_PLAIN = ("builtins", "numpy", "scipy", "sklearn")  # packages whose objects are stored without pickle


@dataclass(frozen=True)
class EstimatorClassifier(PooledClassifier):
    """A linear estimator is stored as its weights alone. Another is stored whole, with a layer to calibrate it."""

    kind = "estimator"
    fit_cost = 100

    def fit(
        self, features: np.ndarray, examples: Examples, recipe: Any, inner: InnerFolds, memory: float
    ) -> tuple[State, HeldOut, dict[str, Any]]:
        from colpo_core.heads.inner_folds import cross_fit
        from colpo_core.heads.scaling import scale_in_place

        scaler, classes = scale_in_place(features, recipe.scaling), len(self.target.classes)
        fitted = partial(_fitted, recipe.new_estimator(), features, examples, inner.seed)

        def scorers(rows: np.ndarray, _: Sequence[Any]) -> list[Scorer]:
            return [partial(_class_scores, fitted(rows))]

        _, held_out = cross_fit(scorers, features, examples, [None], inner)
        estimator = fitted(np.arange(len(features)))
        if linear := _as_linear(estimator, features):
            return vars(scaler.on_raw_features(linear)), held_out, {}
        parts = _parts(estimator)
        stored = {"centre": scaler.centre, "scale": scaler.scale, "holds_vectors": _holds_vectors(parts, features)}
        state = {f"estimator.{name}": np.asarray(value) for name, value in (stored | _dumped(estimator, parts)).items()}
        return state | {"weight": np.eye(classes), "bias": np.zeros(classes)}, held_out, {}

    @classmethod
    def method(cls, recipe: Any, target: Target) -> Iterator[str]:
        yield f"The classifier was {recipe.estimator_in_words}, with each patient weighted equally if it takes weights."

    def score_features(self, features: np.ndarray) -> np.ndarray:
        if self.is_linear:
            return self.head(features)
        scaled = (features - self.state["estimator.centre"]) / self.state["estimator.scale"]
        return self.head(_class_scores(self.estimator, scaled) if len(scaled) else scaled[:, : len(self.head.bias)])

    @property
    def is_linear(self) -> bool:
        return "estimator.centre" not in self.state

    @cached_property
    def estimator(self) -> Any:
        if "estimator.skops" in self.state:
            from skops import io as skops

            data = self.state["estimator.skops"].tobytes()
            ours = [name for name in skops.get_untrusted_types(data=data) if name.startswith("sklearn.")]
            return skops.loads(data, trusted=ours)
        if os.environ.get("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "true").lower() in ("false", "0"):
            raise UserError("The model holds pickled code, which MLFLOW_ALLOW_PICKLE_DESERIALIZATION forbids to load.")
        import cloudpickle

        return cloudpickle.loads(self.state["estimator.pickle"].tobytes())

    @property
    def requirements(self) -> tuple[str, ...]:
        if self.is_linear:
            return super().requirements
        installed = packages_distributions()
        needed = {name for module in _modules(_parts(self.estimator)) for name in installed.get(_package(module), ())}
        needed |= {*super().requirements, "scikit-learn", "skops" if "estimator.skops" in self.state else "cloudpickle"}
        return tuple(needed - {"colpo"})

    @property
    def notices(self) -> tuple[tuple[str, str], ...]:
        vectors = (
            "The model stores training vectors.",
            "Its estimator keeps features of its training photos, by which a patient could be recognised. Share it as "
            "you would share the data, and train it again after deleting a patient.",
        )
        code = "The model holds pickled code.", "Loading it runs that code, so take it only from someone you trust."
        return (vectors,) * bool(self.state.get("estimator.holds_vectors")) + (code,) * (
            "estimator.pickle" in self.state
        )


def _fitted(template: Any, features: np.ndarray, examples: Examples, seed: int, rows: np.ndarray) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    from colpo_core.heads.ridge import case_weights

    estimator, labels = clone(template, safe=False), examples.labels[rows]
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    if unseeded := [name for name, value in settings.items() if name.endswith("random_state") and value is None]:
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    weights = case_weights(labels, examples.cases[rows], equal_classes=False)
    more = {"sample_weight": weights / weights.mean()} if has_fit_parameter(estimator, "sample_weight") else {}
    try:
        estimator.fit(features[rows], labels, **more)
        _class_scores(estimator, features[rows[:1]])
    except (ValueError, TypeError) as error:
        raise UserError(f"{type(estimator).__name__} cannot be fitted to the features: {error}") from None
    return estimator


def _class_scores(estimator: Any, features: np.ndarray) -> np.ndarray:
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(features))
        return np.outer(margins, [-0.5, 0.5]) if margins.ndim == 1 else margins
    return np.log(np.asarray(estimator.predict_proba(features)) + _LEAST_PROBABILITY)


def _as_linear(estimator: Any, features: np.ndarray) -> Linear | None:
    """The estimator as a linear map, if its coefficients give its scores."""
    weight, scores = getattr(estimator, "coef_", None), _class_scores(estimator, features[:64])
    if not isinstance(weight, np.ndarray) or weight.shape[-1] != features.shape[1]:
        return None
    weight = np.outer([-0.5, 0.5], weight) if weight.size == features.shape[1] else weight
    if len(weight) != scores.shape[1]:
        return None
    rest = scores - features[:64] @ weight.T
    return Linear(weight, rest.mean(0)) if np.ptp(rest, axis=0).max() <= 1e-3 * np.ptp(scores) else None


def _parts(estimator: Any) -> list[Any]:
    """Every object that the estimator is made of."""
    import cloudpickle

    found: list[Any] = []

    class Listing(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            found.append(part)
            return 0 if isinstance(part, np.ndarray) and part.dtype != object else None

    Listing(io.BytesIO()).dump(estimator)
    return found


def _holds_vectors(parts: Sequence[Any], features: np.ndarray) -> bool:
    """Whether it has support vectors, a matrix with a row for each example, or a row of the features."""
    rows = {row.tobytes() for row in features[:, :16].astype(np.float32)}
    matrices = [
        one for one in parts if isinstance(one, np.ndarray) and one.ndim == 2 and one.dtype.kind == "f" and one.size
    ]
    return any(isinstance(part, str) and part == "support_vectors_" for part in parts) or any(
        len(one) == len(features) or one[0, :16].astype(np.float32).tobytes() in rows for one in matrices
    )


def _dumped(estimator: Any, parts: Sequence[Any]) -> State:
    """By skops, which runs no code, where all is scikit-learn's. Classes that no package provides are pickled whole."""
    import cloudpickle
    from skops import io as skops

    foreign = [module for module in _modules(parts) if _package(module) not in (*_PLAIN, *sys.stdlib_module_names)]
    if not foreign:
        data = skops.dumps(estimator)
        if all(name.startswith("sklearn.") for name in skops.get_untrusted_types(data=data)):
            return {"skops": np.frombuffer(data, np.uint8)}
    installed = packages_distributions()
    local = [sys.modules[name] for name in foreign if name in sys.modules and _package(name) not in installed]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        return {"pickle": np.frombuffer(cloudpickle.dumps(estimator), np.uint8)}
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)


def _modules(parts: Sequence[Any]) -> set[str]:
    return {getattr(part if callable(part) else type(part), "__module__", None) or "builtins" for part in parts}


def _package(module: str) -> str:
    return module.partition(".")[0]
