"""A feature store and batch job system for colposcopy images.

Each command of `colpo` is a function here. They are imported on first use, so `colpo --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from colpo_core.environment import NO_TELEMETRY, assign
from colpo_core.errors import UserError as UserError

assign(NO_TELEMETRY)

if TYPE_CHECKING:
    from colpo_core.pipeline.cohorts.reserve import reserve as reserve
    from colpo_core.pipeline.compute.cluster import session as session
    from colpo_core.pipeline.explaining.explain import explain as explain
    from colpo_core.pipeline.explaining.explain_run import explain_run as explain_run
    from colpo_core.pipeline.extraction.extract import extract as extract
    from colpo_core.pipeline.inference.evaluate import evaluate as evaluate
    from colpo_core.pipeline.inference.predict import predict as predict
    from colpo_core.pipeline.inference.predict_dataset import predict_dataset as predict_dataset
    from colpo_core.pipeline.ingestion.download import download as download
    from colpo_core.pipeline.ingestion.ingest import ingest as ingest
    from colpo_core.pipeline.team.doctor import doctor as doctor
    from colpo_core.pipeline.team.gather_weights import gather_weights as gather_weights
    from colpo_core.pipeline.team.server import server as server
    from colpo_core.pipeline.team.submit import submit as submit
    from colpo_core.pipeline.team.ui import ui as ui
    from colpo_core.pipeline.team.versions import list_models as list_models
    from colpo_core.pipeline.team.versions import promote as promote
    from colpo_core.pipeline.training.audit import audit as audit
    from colpo_core.pipeline.training.compare import compare as compare
    from colpo_core.pipeline.training.repeat import repeat as repeat
    from colpo_core.pipeline.training.run import demo as demo
    from colpo_core.pipeline.training.run import run as run
    from colpo_core.pipeline.training.train import train as train
    from colpo_core.pipeline.upkeep.delete import delete as delete
    from colpo_core.pipeline.upkeep.export import export as export
    from colpo_core.pipeline.upkeep.export import feature_matrix as feature_matrix
    from colpo_core.pipeline.upkeep.listing import list_datasets as list_datasets
    from colpo_core.pipeline.upkeep.listing import list_feature_sets as list_feature_sets
    from colpo_core.pipeline.upkeep.mend import compact as compact
    from colpo_core.pipeline.upkeep.mend import repair as repair
    from colpo_core.pipeline.upkeep.sql import sql as sql

_MODULES = {
    "audit": "training.audit",
    "compact": "upkeep.mend",
    "compare": "training.compare",
    "delete": "upkeep.delete",
    "demo": "training.run",
    "doctor": "team.doctor",
    "download": "ingestion.download",
    "evaluate": "inference.evaluate",
    "explain": "explaining.explain",
    "explain_run": "explaining.explain_run",
    "export": "upkeep.export",
    "extract": "extraction.extract",
    "feature_matrix": "upkeep.export",
    "gather_weights": "team.gather_weights",
    "ingest": "ingestion.ingest",
    "list_datasets": "upkeep.listing",
    "list_feature_sets": "upkeep.listing",
    "list_models": "team.versions",
    "predict": "inference.predict",
    "predict_dataset": "inference.predict_dataset",
    "promote": "team.versions",
    "repair": "upkeep.mend",
    "repeat": "training.repeat",
    "reserve": "cohorts.reserve",
    "run": "training.run",
    "server": "team.server",
    "session": "compute.cluster",
    "sql": "upkeep.sql",
    "submit": "team.submit",
    "train": "training.train",
    "ui": "team.ui",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.pipeline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["UserError", *_MODULES]
