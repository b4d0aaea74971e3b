"""The scikit-learn classifiers that a recipe may name, and their settings as a recipe writes them."""

import difflib
from contextlib import suppress
from typing import Any

FROM_PYTHON = "python:"  # starts the stored name of an estimator that was passed as an object
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def classifier_class(name: str) -> type:
    """Look a name up among scikit-learn's classifiers, so that a recipe can import nothing else."""
    from sklearn.utils import all_estimators

    known, (module, _, short) = dict(all_estimators("classifier")), name.rpartition(".")
    if short in known and (not module or f"{known[short].__module__}.".startswith(f"{module}.")):
        return known[short]
    near = "".join(f" such as {one}" for one in difflib.get_close_matches(short, known, 1))
    raise ValueError(f"name a classifier of sklearn{near}")


def typed(value: Any) -> Any:
    """A recipe's text as the number, truth value or None that it spells."""
    if isinstance(value, dict):
        return {typed(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    for number in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return number(value)
    return _WORDS.get(value.lower(), value) if isinstance(value, str) else value
