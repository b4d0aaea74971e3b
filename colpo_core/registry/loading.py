"""Opening a registered model, with what it keeps of its training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from colpo_core.errors import UserError
from colpo_core.models.classifier import Classifier
from colpo_core.models.kinds import KINDS
from colpo_core.models.saving import load_classifier
from colpo_core.recipes.schema import RECIPE, Recipe
from colpo_core.registry.packaging import DATA
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import locate
from colpo_core.store.workspace import Workspace

RECIPE_FILE = "recipe.json"


@dataclass(frozen=True)
class Loaded:
    classifier: Classifier
    uri: str
    folder: Path  # the MLflow model, on this machine

    @property
    def run_id(self) -> str:
        """The run that trained it."""
        return yaml.safe_load((self.folder / "MLmodel").read_bytes())["run_id"]

    def class_recipe(self) -> Recipe:
        """The recipe of a model that predicts classes."""
        if KINDS[self.classifier.kind].learns != "classes":
            raise UserError("This model draws masks and has no classes to score. Its report has its held-out scores.")
        return RECIPE.validate_json((self.folder / RECIPE_FILE).read_text())


@contextmanager
def open_model(workspace: Workspace, model: str) -> Iterator[Loaded]:
    """The model's files stay in place until the block ends."""
    with locate(Tracking(workspace), model) as found:
        if not (found.folder / DATA).is_dir():
            raise UserError(f"{found.folder} holds no model of colpo's. Name one that `colpo models` lists.")
        yield Loaded(load_classifier(found.folder / DATA), found.uri, found.folder)
