"""The entry point that MLflow calls in a registered model's own copy of this code."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from colpo_core.models.cases import Answer, Cases
from colpo_core.models.classifier import Classifier
from colpo_core.models.saving import load_classifier


class Served:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        images = (bytes(image) if isinstance(image, bytes | bytearray) else b"" for image in rows["image"])
        clinical = rows[[column.name for column in self.classifier.clinical]] if self.classifier.clinical else None
        answers = self.classifier.predict(images, Cases.asked(len(rows), rows.get("case"), rows.get("view"), clinical))
        # As objects, so that a missing label stays None and reaches JSON as null.
        columns = [field.name for field in fields(Answer)]
        return pd.DataFrame(map(vars, answers), columns=columns, index=rows.index, dtype=object)


def _load_pyfunc(path: str) -> Served:
    return Served(load_classifier(Path(path)))
