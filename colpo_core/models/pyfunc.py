"""The entry point that MLflow calls in a registered model's own copy of this code."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd

from colpo_core.models.classifier import Answer, Classifier
from colpo_core.models.saving import load_classifier


class Served:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        images = (image if isinstance(image, bytes | bytearray) else b"" for image in rows["image"])
        values = rows.to_dict("records") if self.classifier.clinical else None
        answers = [asdict(answer) for answer in self.classifier.predict(map(bytes, images), values)]
        # As objects, so that a missing label stays None and reaches JSON as null.
        return pd.DataFrame(answers, columns=[field.name for field in fields(Answer)], index=rows.index, dtype=object)


def _load_pyfunc(path: str) -> Served:
    return Served(load_classifier(Path(path)))
