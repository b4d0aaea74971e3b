"""A feature store and batch job system for colposcopy images.

Each command of `colpo` is a function here. They are imported on first use, so `colpo --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from colpo_core.environment import NO_TELEMETRY, assign
from colpo_core.errors import UserError as UserError

assign(NO_TELEMETRY)

if TYPE_CHECKING:
    from colpo_core.pipeline.audit import audit as audit
    from colpo_core.pipeline.cluster import session as session
    from colpo_core.pipeline.compare import compare as compare
    from colpo_core.pipeline.download import download as download
    from colpo_core.pipeline.extract import extract as extract
    from colpo_core.pipeline.ingest import ingest as ingest
    from colpo_core.pipeline.predict import predict as predict
    from colpo_core.pipeline.repeat import repeat as repeat
    from colpo_core.pipeline.run import demo as demo
    from colpo_core.pipeline.run import run as run
    from colpo_core.pipeline.sql import sql as sql
    from colpo_core.pipeline.train import train as train
    from colpo_core.pipeline.ui import ui as ui

_MODULES = {
    "audit": "audit",
    "compare": "compare",
    "demo": "run",
    "download": "download",
    "extract": "extract",
    "ingest": "ingest",
    "predict": "predict",
    "repeat": "repeat",
    "run": "run",
    "session": "cluster",
    "sql": "sql",
    "train": "train",
    "ui": "ui",
    "explain": "explain",
    "explain_run": "explain_run",
    "list_datasets": "listing",
    "list_feature_sets": "listing",
    "export": "export",
    "feature_matrix": "export",
    "compact": "upkeep",
    "repair": "upkeep",
    "delete": "delete",
    "list_models": "versions",
    "promote": "versions",
    "predict_dataset": "predict_dataset",
    "submit": "submit",
    "doctor": "doctor",
    "gather_weights": "gather_weights",
    "server": "server",
    "evaluate": "evaluate",
    "reserve": "reserve",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.pipeline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["UserError", *_MODULES]
