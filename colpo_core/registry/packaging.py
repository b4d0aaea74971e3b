"""A classifier as an MLflow model that needs nothing of colpo's."""

import hashlib
import re
import warnings
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType, Map

from colpo_core.models.classifier import Classifier
from colpo_core.models.kinds import KINDS
from colpo_core.models.saving import save_classifier

DATA = "data/classifier"  # where MLflow puts the classifier's folder
ANSWER = Schema(
    [
        ColSpec(DataType.string, "label", required=False),
        ColSpec(Map(DataType.double), "probabilities", required=False),
        ColSpec(DataType.string, "reason", required=False),
        ColSpec(DataType.string, "view", required=False),
        ColSpec(DataType.string, "case_label", required=False),
        ColSpec(Map(DataType.double), "case_probabilities", required=False),
        ColSpec(DataType.string, "case_reason", required=False),
        ColSpec(DataType.double, "threshold", required=False),
    ]
)
# The small build of MLflow, with what its server needs, and then what the model's own code imports.
REQUIREMENTS = (
    *("mlflow-skinny", "fastapi", "uvicorn"),
    *("joblib", "numpy", "opencv-python-headless", "pandas", "pi-heif", "pillow", "platformdirs", "psutil"),
    *("pydicom", "pyjpegls", "safetensors"),
)
_PACKAGE = Path(__file__).parents[1]
_ENTRY = "models.pyfunc"


def package(classifier: Classifier, folder: Path, run_id: str) -> None:
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # an example would be somebody's photo
        code = _copy_code(Path(scratch), classifier.kind)
        save_classifier(classifier, Path(scratch) / "classifier")
        mlflow.pyfunc.save_model(
            folder,
            loader_module=f"{code.name}.{_ENTRY}",
            data_path=Path(scratch) / "classifier",
            code_paths=[str(code)],
            mlflow_model=Model(run_id=run_id),
            signature=signature(classifier),
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}"
                for name in sorted({*REQUIREMENTS, *classifier.requirements})
            ],
            uv_project_path=scratch,  # or MLflow adds the lock file of whatever project the user is in
        )


def signature(classifier: Classifier) -> ModelSignature:
    """Clinical columns are required, so that forgetting one is an error. A value may be "unknown"."""
    clinical = [ColSpec(DataType.string, column.name) for column in classifier.clinical]
    optional = [ColSpec(AnyType(), name, required=False) for name in ("case", "view")]  # a case may be a number
    return ModelSignature(Schema([ColSpec(DataType.binary, "image"), *clinical, *optional]), ANSWER)


def inference_code(kind: str) -> dict[str, str]:
    """The source of the entry point, of this kind, and of all that they import from this package, by module."""
    sources: dict[str, str] = {}
    waiting = [_ENTRY, f"models.{KINDS[kind].module}"]
    while waiting:
        if (module := waiting.pop()) not in sources:
            sources[module] = (_PACKAGE / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
            waiting += re.findall(rf"^\s*from {_PACKAGE.name}\.([\w.]+) import", sources[module], re.MULTILINE)
    return sources


def _copy_code(folder: Path, kind: str) -> Path:
    """Under a name made from its content, so that any colpo and any other model can share a process with it."""
    sources = inference_code(kind)
    code = folder / f"colpo_model_{hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]}"
    for module, source in sources.items():
        file = code / f"{module.replace('.', '/')}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        (file.parent / "__init__.py").touch()
        file.write_text(source.replace(_PACKAGE.name, code.name), encoding="utf-8")
    (code / "__init__.py").touch()
    return code
