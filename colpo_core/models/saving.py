"""A classifier as a folder of JSON and tensors. Nothing in it is pickled."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.clinical import Column
from colpo_core.models.end_to_end import NetworkClassifier
from colpo_core.models.pooled import PooledClassifier
from colpo_core.models.segmentation import SegmentationModel

FORMAT = 1
KINDS: dict[str, type[Classifier]] = {
    kind.kind: kind for kind in (PooledClassifier, NetworkClassifier, SegmentationModel)
}


def encode_state(state: State) -> bytes:
    return safetensors.save({name: np.asarray(value, order="C") for name, value in state.items()})


def decode_state(data: bytes) -> State:
    return safetensors.load(data)


def save_classifier(classifier: Classifier, folder: Path) -> None:
    folder.mkdir(parents=True)
    described = {
        "format": FORMAT,
        "kind": classifier.kind,
        "target": asdict(classifier.target),
        "preprocessing": asdict(classifier.preprocessing),
        "precision": classifier.precision,
        "clinical": [asdict(column) for column in classifier.clinical],
        **classifier.describe(folder),
    }
    (folder / "classifier.json").write_text(json.dumps(described, indent=1))
    (folder / "state.safetensors").write_bytes(encode_state(classifier.state))


def load_classifier(folder: Path) -> Classifier:
    described = json.loads((folder / "classifier.json").read_text())
    if described["format"] != FORMAT:
        raise UserError(f"The model has format {described['format']}, and this colpo reads {FORMAT}. Upgrade colpo.")
    kind = KINDS[described["kind"]]
    return kind(
        Target.from_json(described["target"]),
        Preprocessing(**described["preprocessing"]),
        described["precision"],
        decode_state((folder / "state.safetensors").read_bytes()),
        clinical=tuple(Column(column["name"], tuple(column["levels"])) for column in described["clinical"]),
        **kind.fields_from(described, folder),
    )
