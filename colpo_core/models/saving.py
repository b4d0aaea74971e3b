"""A classifier as a folder of JSON and tensors."""

import json
import shutil
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.imaging.preprocess import VERSION, Preprocessing
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.clinical import Column
from colpo_core.models.kinds import KINDS
from colpo_core.models.views import ALL
from colpo_core.networks.weights import Weights

FORMAT = 2


def encode_state(state: State) -> bytes:
    return safetensors.save({name: np.asarray(value, order="C") for name, value in state.items()})


def decode_state(data: bytes) -> State:
    return safetensors.load(data)


def save_classifier(classifier: Classifier, folder: Path) -> None:
    from colpo_core.networks.graphs import graph_folder

    folder.mkdir(parents=True)
    described: dict[str, Any] = asdict(replace(classifier, state={})) | {
        "format": FORMAT,
        "kind": classifier.kind,
        "preprocessing_version": VERSION,
    }
    del described["state"]
    for weights, saved in zip(classifier.weights, described["weights"], strict=True):
        saved["file"] = f"{weights.sha256[:16]}{weights.file.suffix}"
        shutil.copyfile(weights.file, folder / saved["file"])
        if graph := graph_folder(weights, classifier.preprocessing.size):
            shutil.copytree(graph, folder / graph.name, copy_function=shutil.copyfile)
    (folder / "classifier.json").write_text(json.dumps(described, indent=1))
    (folder / "state.safetensors").write_bytes(encode_state(classifier.state))


def load_classifier(folder: Path) -> Classifier:
    described = json.loads((folder / "classifier.json").read_text())
    described = _from_format_1(described, folder) if described["format"] == 1 else described
    if described["format"] != FORMAT or described["kind"] not in KINDS:
        raise UserError(
            f"The model has format {described['format']} and the kind {described['kind']}, "
            f"and this colpo reads formats up to {FORMAT} and the kinds {', '.join(KINDS)}. Upgrade colpo."
        )
    if described["preprocessing_version"] != VERSION:
        raise UserError(
            f"The model was trained on photos prepared by version {described['preprocessing_version']} of colpo's "
            f"preprocessing, and this colpo has version {VERSION}. Load it with `mlflow.pyfunc.load_model`, which "
            "runs the model's own code, or train it again."
        )
    described |= {
        "target": Target.from_json(described["target"]),
        "preprocessing": Preprocessing(**described["preprocessing"]),
        "state": decode_state((folder / "state.safetensors").read_bytes()),
        "weights": tuple(Weights.from_json(one, folder / one["file"]) for one in described["weights"]),
        "clinical": tuple(Column(**one | {"levels": tuple(one["levels"])}) for one in described["clinical"]),
        "views": tuple(described["views"]),
    }
    kind = KINDS[described["kind"]].classifier
    return kind(**{field.name: described[field.name] for field in fields(kind)})


def _from_format_1(described: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 kept a model's views in the recipe at the top of the MLflow model, and recognised none.

    Its int8 ranges were for other kernels. Without them, a network runs in the floating point that they approximated.
    """
    recipe = folder.parents[1] / "recipe.json"
    views = json.loads(recipe.read_text())["views"] if recipe.is_file() else [ALL]
    added = {"format": 2, "preprocessing_version": 1, "views": views, "recognises_views": False}
    return described | added | {"weights": [one | {"ranges": []} for one in described.get("weights", ())]}
